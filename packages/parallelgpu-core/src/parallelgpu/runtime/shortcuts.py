"""Records all that `Loop.run` does for one variant, so that a back end can repeat it without Python."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import ir
from ..backend import Region
from ..backend.shortcuts import Recorder, Shortcut, Slot
from ..data.arrays import Place, locate
from ..frontend.sources import MISMATCHES, Binder, Step
from ..passes.footprints import Footprint
from ..passes.symbols import Bound
from ..spaces import axes_of, extents_of
from .loops import Family, Loop, Variant
from .recording import Bounds, Variables
from .rollback import Precaution, Rollback, restore
from .tracing import Bindings, Trace, commit_all
from .transfers import host_bytes

MAX_STEPS = 2000  # the slots lie on the C stack
MAX_STORAGES = 64  # each pair is tested for overlap
MAX_SAVED = 1 << 19  # bytes of one storage, past which a rehearsal or a copy on all threads may be quicker


class _Span(NamedTuple):
    start: Slot
    size: Slot
    restorable: Slot  # the size, or 0 for a buffer


def record(loop: Loop, variant: Variant, bindings: Bindings, precaution: Precaution) -> Shortcut | None:
    """`bindings` are those of a call that ran the variant, with that precaution. None if the loop gets no shortcut."""
    trace, specialised, places = loop.trace, variant.specialised, bindings[1]
    if trace.prints or len(trace.binder.steps) > MAX_STEPS or len(places) > MAX_STORAGES:
        return None
    recorder: Recorder | None = getattr(variant.program, "recorder", lambda: None)()
    if recorder is None:
        return None
    body = Slot(0)
    axes = recorder.do("axes", Slot(1), recorder.constant(axes_of))
    variables = Variables(recorder, trace.binder, {"body": body, "space": axes})
    spans = _bind(recorder, variables, trace, places)
    params = {
        param: recorder.do("real", variables.object(variable)) if param.type.kind == "f" else variables.word(variable)
        for param, variable in zip(trace.kernel.params, trace.values, strict=True)
    }
    extents = [params[extent] for extent in trace.extents]
    if len(extents) > 1:
        recorder.recall(lambda *counts: () if extents_of(counts) else None, extents, 0)

    if variant.merges:
        family = loop.arrange(bindings)[0]
        starts, spans = _merge(recorder, loop, family, spans)
        params |= zip(family.params[len(params) :], starts, strict=True)
    else:
        for a, b in combinations(range(len(spans)), 2):
            if a in loop.written or b in loop.written:
                recorder.do("apart", *spans[a][:2], *spans[b][:2])
    bounds = Bounds(recorder, params)
    for condition in specialised.precondition:
        bounds.require(*condition)
    for param, limits in specialised.float_limits.items():  # the bits of doubles of one sign are in order
        recorder.do("within", params[param], *map(recorder.word, sorted(np.array(limits).view(np.int64).tolist())))
    if specialised.find_race and loop.options.check_races:
        _refuse_races(recorder, specialised.find_race, params, {*specialised.kernel.params, *trace.extents})

    used = [spans[position] for position in variant.storages]
    space, scalars = (
        [params[x] if isinstance(x, ir.Param) else bounds.slot(x) for x in part]
        for part in (specialised.extents, specialised.scalars)
    )
    arguments = [*scalars, *(word for span in used for word in span[:2])]
    added = space[len(extents) :]
    points = recorder.do("box", reduce(partial(recorder.do, "mul"), added)) if added else recorder.constant(1)
    extras = [body, axes, points]
    at_risk = [_written(recorder, used[at], bounds, specialised.bounds[at]) for at in variant.at_risk]
    commits = list(map(variables.object, trace.commits))
    extras += _take_precaution(recorder, variant.rollback, precaution, at_risk, space)
    if precaution.checks:
        space_of_checks = variant.rollback.space_of_checks(space)
        recorder.launch(precaution.checks, [*space_of_checks, *arguments], partial(_fail, loop), *extras)
    recorder.launch(variant.program, [*space, *arguments], partial(_fail, loop), *extras)
    if len(commits) > 1:
        recorder.do("call", recorder.constant(commit_all), *commits)
    elif commits:
        recorder.do("call", *commits)
    return recorder.finish(MISMATCHES)


def _bind(recorder: Recorder, variables: Variables, trace: Trace, places: Sequence[Place]) -> list[_Span]:
    """Takes the binder's steps. Those that follow from an array's layout are repeated only when that changes."""
    binder, spans = trace.binder, dict[str, _Span]()
    ranks = {variable: len(place.layout.shape) for variable, place in zip(trace.places, places, strict=True)}
    counts = {trace.values[trace.kernel.params.index(extent)] for extent in trace.extents}
    taken = set[Step]()
    for step in binder.steps:
        if step in taken:
            continue
        if step.target in ranks and step.template == "{}({})" and binder.constants.get(step.operands[0]) is locate:
            taken.update(following := _from_layout(binder, step.target))
            wanted = [each.target for each in following if each.target and each.target in trace.values]
            function = _layout_reader(binder, step.target, following, wanted)
            array = variables.object(step.operands[1])
            address, before, size, *words = recorder.inspect(function, array, ranks[step.target], 2 + len(wanted))
            variables.words |= zip(wanted, words, strict=True)
            start = recorder.do("linear", recorder.word(0), address, recorder.word(1), before, recorder.word(-1))
            spans[step.target] = _Span(start, size, size)
            continue
        variables.take(step)
        if step.target in counts:
            recorder.do("within", variables.word(step.target), recorder.word(1), recorder.word(ir.I64.high))
    pairs = zip(trace.places, places, strict=True)
    return [spans.get(variable) or _span_of(recorder, variables.object(variable), place) for variable, place in pairs]


def _from_layout(binder: Binder, place: str) -> list[Step]:
    """The steps that read a Place, other than its address, and call nothing."""
    steps, known = [], set[str | None]()
    for step in binder.steps:
        if step.operands[:1] == (place,):
            follows = step.template in ("{}.layout", "{}.read_only")
        else:
            follows = not known.isdisjoint(step.operands[:1]) and "(" not in step.template
        if follows and all(operand in binder.constants for operand in step.operands[1:]):
            steps.append(step)
            known.add(step.target)
    return steps


def _layout_reader(binder: Binder, place: str, steps: list[Step], wanted: list[str]) -> Callable[[Any], Any]:
    result = ", ".join([f"{place}.layout.before", f"{place}.layout.size", *wanted])
    read = Binder([Step(place, "{}", ("body",)), *steps], binder.constants).function(result)
    return lambda array: read(locate(array), None)


def _span_of(recorder: Recorder, place: Slot, example: Place) -> _Span:
    """For a Place that some Python code has made. It must lie in a `Memory` if and only if the example does."""

    def get(owner: Slot, name: str) -> Slot:
        return recorder.do("attribute", owner, recorder.constant(name))

    start, memory = recorder.do("integer", get(place, "address")), get(place, "memory")
    size = recorder.do("integer", get(get(place, "layout"), "size"))
    if example.memory is None:
        recorder.do("is", memory, recorder.constant(None))
        return _Span(start, size, size)
    base, (zero, one) = recorder.do("integer", get(memory, "address")), map(recorder.word, (0, 1))
    return _Span(recorder.do("linear", zero, base, one, start, one), size, zero)


def _merge(recorder: Recorder, loop: Loop, family: Family, spans: list[_Span]) -> tuple[list[Slot], list[_Span]]:
    """The values of a family's own parameters, and the spans once those that overlap are merged."""

    def arrange(*words: int) -> tuple[int, ...] | None:
        starts, sizes, restorable = (words[k::3] for k in range(3))
        regions = [Region(None, *span) for span in zip(starts, sizes, strict=True)]
        found, values, regions = loop.merge(regions, family.is_undone)
        merged = [(start, size, size if own else 0) for (_, start, size), own in zip(regions, restorable, strict=True)]
        return (*values, *chain(*merged)) if found is family else None

    count = len(family.twins)
    words = recorder.recall(arrange, list(chain(*spans)), count + 3 * len(spans))
    return words[:count], [_Span(*words[at : at + 3]) for at in range(count, len(words), 3)]


def _refuse_races(
    recorder: Recorder, find_race: Callable[[Sequence[Any]], Any], params: dict[ir.Param, Slot], used: set[ir.Param]
) -> None:
    integers = [param for param in params if param in used and param.type.kind != "f"]

    def check(*words: int) -> tuple[()] | None:
        given = dict(zip(integers, words, strict=True))
        return None if find_race([given.get(param) for param in params]) else ()

    recorder.recall(check, [params[param] for param in integers], 0)


def _written(recorder: Recorder, span: _Span, bounds: Bounds, footprint: Footprint[Bound]) -> tuple[Slot, Slot]:
    """The address and the number of the bytes that a failure would have to restore."""
    do, (zero, one, minus_one) = recorder.do, map(recorder.word, (0, 1, -1))
    low = do("min", do("max", bounds.slot(footprint.written_start), zero), span.restorable)
    high = do("min", do("max", bounds.slot(footprint.written_end), low), span.restorable)
    return do("linear", zero, span.start, one, low, one), do("linear", zero, high, one, low, minus_one)


def _take_precaution(
    recorder: Recorder, rollback: Rollback, precaution: Precaution, at_risk: list[tuple[Slot, Slot]], space: list[Slot]
) -> list[Slot]:
    """Declines a call that another would suit. Gives the address and the copy of each part that it saves."""
    do, (checks, saves_much), saved = recorder.do, precaution, list[Slot]()
    if checks or saves_much:
        total = do("linear", recorder.word(0), *(x for _, size in at_risk for x in (size, recorder.word(1))))
        recorder.recall(lambda *key: () if rollback.suits_rehearsal(*key) != saves_much else None, [total, *space], 0)
    for start, size in [] if checks else at_risk:
        saved.append(address := do("box", start))
        if saves_much:
            saved.append(do("call", recorder.constant(partial(_saved, rollback)), address, do("box", size)))
        else:
            do("within", size, recorder.word(0), recorder.word(MAX_SAVED))
            saved.append(do("copy", start, size))
    return saved


def _bytes_at(address: int, size: int) -> NDArray[np.uint8]:
    return host_bytes(Region(None, address, size), 0, size)


def _saved(rollback: Rollback, address: int, size: int) -> Any:
    return rollback.copy(_bytes_at(address, size))


def _fail(loop: Loop, failure: Sequence[int], body: Any, axes: Any, points: int, *saved: Any) -> None:
    copies = [np.frombuffer(copy, np.uint8) for copy in saved[1::2]]
    views = [_bytes_at(start, len(x)) for start, x in zip(saved[::2], copies, strict=True)]
    outputs: list[Place] = []
    try:
        if bindings := loop.bind(body, axes):
            outputs = loop.outputs(bindings[1])
    finally:
        restore(views, copies, outputs)
    raise loop.failure(failure, body, axes, points)
