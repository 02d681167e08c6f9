"""`Gpu.explain`: what a call would do, line by line."""

import linecache
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .. import ir
from ..backend import Region, deep_stack
from ..data.arrays import Array, Place
from ..errors import Location
from ..frontend.compiler import Naming
from ..frontend.failures import Misuse, Site, overflow_error
from ..frontend.merging import options_of
from ..frontend.totals import Total
from ..frontend.values import UNBOUND, Deferred, Static, Tuple, Val
from ..passes.gathers import find_gathers
from ..runtime.engine import Engine, check_body
from ..runtime.loops import Loop, Variant, race_error
from ..runtime.tracing import trace
from ..runtime.transfers import Footprint, host_bytes
from ..spaces import axes_of, extents_of
from .tables import Report, Table


@dataclass
class Line:
    """What one line of source became, in all the places where it was inlined."""

    file: str
    number: int
    types: dict[str, list[str]] = field(default_factory=dict)  # of the variables that it sets
    checks: list[str] = field(default_factory=list)  # that could not be proved needless
    gathers: list[str] = field(default_factory=list)  # data reached at an index that was itself loaded
    shared_updates: list[str] = field(default_factory=list)  # data that is updated atomically
    doubles: int = 0  # operations in float64

    def notes(self) -> Iterator[str]:
        yield from (f"{name}: {' | '.join(kinds)}" for name, kinds in self.types.items())
        for title, items in (("checks", self.checks), ("gathers", self.gathers), ("shared", self.shared_updates)):
            if items:
                yield f"{title} {', '.join(x if n == 1 else f'{x} x{n}' for x, n in Counter(items).items())}"
        if self.doubles:
            yield f"{self.doubles} float64 operation{'s' * (self.doubles > 1)}"


class Transfer(NamedTuple):
    """The counts are bytes."""

    name: str
    type: str
    access: str
    uploaded: int
    downloaded: int
    saved: int  # at most, in case the loop has to be undone


@dataclass(repr=False)
class Explanation(Report):
    lines: list[Line]  # those with something to tell
    transfers: list[Transfer]
    scalars: dict[str, str]  # the types of the numbers that are passed at each launch
    remarks: list[str]  # about the loop as a whole
    ir: str
    code: str

    def sections(self) -> Iterator[tuple[str, Table | str]]:
        if self.remarks:
            yield "Remarks", Table((), [[remark] for remark in self.remarks])
        for file, lines in groupby(self.lines, lambda line: line.file):
            rows = [(x.number, linecache.getline(file, x.number).rstrip(), "; ".join(x.notes())) for x in lines]
            yield file, Table(("line", "source", "notes"), rows)
        yield "Data", Table(("name", "type", "access", "bytes up", "bytes down", "bytes saved"), self.transfers)
        yield "Scalars", Table(("name", "type"), list(self.scalars.items()))
        yield from (("IR", self.ir), ("Generated code", self.code))


def explain(engine: Engine, space: Any, body: Any) -> Explanation:
    axes, namings = axes_of(space), dict[Any, Naming]()
    check_body(body)
    if not all(extents_of(axes)):
        return Explanation([], [], {}, ["The space is empty, so nothing is compiled or run."], "", "")
    device = engine.device
    traced, bindings = trace(body, axes, engine.registry, engine.options, engine, namings)
    family, values, regions = Loop(traced, device, engine.options).arrange(bindings)
    variant, (extents, scalars) = family.variant(values, device)
    specialised, kernel, remarks = variant.specialised, variant.specialised.kernel, list[str]()
    if specialised.find_race and (race := specialised.find_race(values)):
        remarks.append(f"RaceError: {race_error(race, axes)}")
    if kernel.ordered:
        remarks.append("The iterations run one after another. To avoid that, start each total in its final class.")
    elif specialised.in_order:
        remarks.append("The iterations run one after another, as a shared update could not be made atomic.")
    if len(extents) > len(axes):
        remarks.append(f"The passes of its inner loops are independent, so the space becomes {tuple(extents)}.")
    if variant.merges:
        remarks.append("Some arrays overlap, and are treated as one.")
    source = getattr(variant.program, "source", None)
    with deep_stack():
        return Explanation(
            _lines(family.specialise(values, device, guessing=False).kernel, traced.sites, namings.values()),
            list(_transfers(variant, bindings[1], regions, specialised.footprints(values), device.shares_host_memory)),
            {param.name: str(param.type.dtype) for param in kernel.params},
            remarks,
            ir.show(kernel),
            source(extents, scalars) if source else "",
        )


def _lines(kernel: ir.Kernel, sites: Sequence[Site], namings: Iterable[Naming]) -> list[Line]:
    files = defaultdict[str, dict[int, Line]](dict)

    def line(location: Location | None) -> Line:
        file, number, *_ = location or ("<parallelgpu>", 0)
        return files[file].setdefault(number, Line(file, number))

    for location, name, value in namings:
        if kinds := [_type_of(each) for each in options_of(value) if each != UNBOUND and not isinstance(each, Total)]:
            types = line(location).types
            types[name] = list(dict.fromkeys([*types.get(name, ()), *kinds]))
    gathers = find_gathers(kernel)
    for statement in ir.walk(kernel.body):
        match statement:
            case ir.Fail() if (site := _site_of(statement)) is not None:
                line(sites[site].location).checks.append(_check_of(sites[site].error))
            case ir.Atomic():
                line(statement.location).shared_updates.append(statement.storage.name)
            case ir.Load() | ir.Store() if statement in gathers:
                line(statement.location).gathers.append(statement.storage.name)
            case ir.Op() if ir.F64 in (statement.type, statement.args[-1].type):
                line(statement.location).doubles += 1
    return [lines[number] for lines in files.values() for number in sorted(lines)]


def _site_of(failure: ir.Fail) -> int | None:
    choices = site.args if isinstance(site := failure.args[1], ir.Op) else (site,)
    return next((each.value for each in choices if isinstance(each, ir.Const)), None)


def _type_of(value: Val) -> str:
    match value:
        case Array():
            return _array_type(value.dtype, len(value.shape))
        case Tuple() if value.cls is tuple:
            return f"({', '.join(' | '.join(map(_type_of, options_of(item))) for item in value.items)})"
        case Static(object=None):
            return "None"
        case Deferred():
            return "object"
    return value.python_type.__name__


def _array_type(dtype: np.dtype[Any], rank: int) -> str:
    return f"{dtype}[{', '.join(':' * rank)}]"


def _check_of(error: Val) -> str:
    """The operation that may fail, or else what may be raised."""
    match error:
        case Deferred(Static(function)) if function is overflow_error:
            return "int overflow"
        case Deferred(Static(function)) | Static(function) if isinstance(error, Misuse) or isinstance(function, type):
            name = getattr(function, "__name__", "a call").strip("_")
            return "IndexError" if name in ("getitem", "setitem") else name
    return "raise"


def _transfers(
    variant: Variant, places: Sequence[Place], regions: list[Region], footprints: Sequence[Footprint], in_place: bool
) -> Iterator[Transfer]:
    kernel = variant.specialised.kernel
    written = kernel.written()
    read = {each.storage for each in ir.walk(kernel.body) if isinstance(each, ir.Load | ir.Atomic)}
    for at, (storage, position) in enumerate(zip(kernel.storages, variant.storages, strict=True)):
        place, region = places[position], regions[position]
        start, end, written_start, written_end, overwritten = footprints[at]
        touched, changed = (len(host_bytes(region, *ends)) for ends in ((start, end), (written_start, written_end)))
        if region.memory:
            moved = 0, 0, 0
        else:
            moved = (0, 0, changed * (at in variant.at_risk)) if in_place else (touched * (not overwritten), changed, 0)
        access = ", ".join(word for word, group in (("read", read), ("write", written)) if storage in group)
        yield Transfer(storage.name, _array_type(place.layout.form[0], len(place.layout.shape)), access, *moved)
