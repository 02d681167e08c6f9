"""Arrays for what a user's function returns, whose types are known only once it has been compiled."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import ir
from ..data.arrays import Array
from ..errors import CompileError
from ..frontend.compiler import Compiler
from ..frontend.merging import options_of
from ..frontend.numbers import canonical
from ..frontend.rules import Rule
from ..frontend.sources import Source
from ..frontend.values import Host, Static, Tuple, Val
from ..library.scalars.conversions import cast, is_numeric
from ..runtime.engine import Engine
from .dtypes import Dtype, Typing, classes_taken, typing_of
from .frozen import Frozen, as_scalar, freeze
from .sweeps import Scratch, scratch


class Cell(NamedTuple):
    """A number, or nested sequences of numbers that become one array."""

    typing: Typing
    shape: tuple[int, ...] = ()


class Compound(NamedTuple):
    """A tuple whose items keep their own types, or a record."""

    kind: Any  # the tuple's class, or the record's dtype, or its fields' names
    parts: tuple["Form", ...]


Form: TypeAlias = Cell | Compound


def cells_of(form: Form) -> list[Cell]:
    return [form] if isinstance(form, Cell) else [cell for part in form.parts for cell in cells_of(part)]


class Results:
    """Given to a loop body, whose compiled form fills it in as each call is bound."""

    form: Any = None  # stays None if the function never returns a value
    classes: Any = None  # for each cell, those that occurred
    _kinds: Any = None

    def __init__(self, engine: Engine, shape: tuple[int, ...]) -> None:
        self.engine, self.shape = engine, shape
        self.columns: list[Any] = []

    def resize(self, shape: tuple[int, ...]) -> None:
        """For a further loop, which adds to the classes so far."""
        self.shape, self._kinds = shape, None

    def watch(self, count: int) -> Scratch:
        if self.classes is None or len(self.classes) != count:
            self.classes = np.zeros(count, np.uint32).view(Scratch)
        return self.classes  # type: ignore[no-any-return]

    def allocate(self, kinds: Sequence[tuple[tuple[int, ...], Dtype]]) -> list[Any]:
        if kinds != self._kinds:
            self._kinds, self.columns = kinds, []
            for shape, dtype in kinds:
                self.columns.append(scratch(self.engine, self.shape + shape, dtype))
        return self.columns

    def plain_dtype(self) -> Dtype | None:
        """For the usual form, which is one cell with nothing to decide."""
        typing = getattr(self.form, "typing", None)
        return typing.usual if typing and len(typing.outcomes) == 1 else None

    def decisions(self) -> Iterator[tuple[Dtype, int]]:
        """Each cell's dtype, and the position of its column among all those of the form."""
        first = 0
        for position, cell in enumerate(cells_of(self.form)):
            dtype, column = cell.typing.decide(int(self.classes[position]) if cell.typing.varies else 0)
            yield dtype, first + column
            first += len(cell.typing.columns)

    def to_array(self, columns: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        """As `np.array` of the values, with records in a structured array."""
        if self.form is None:
            return np.empty(shape)
        if len(shape) == len(self.shape) and self.plain_dtype() is not None:
            return np.asarray(columns[0])
        arrays = (np.asarray(columns[column]).astype(dtype, copy=False) for dtype, column in self.decisions())
        array = _assembled(self.form, arrays, len(self.shape))
        return array.reshape(shape + array.shape[len(self.shape) :])


def _assembled(form: Form, arrays: Iterator[np.ndarray[Any, Any]], rank: int) -> np.ndarray[Any, Any]:
    if isinstance(form, Cell):
        return next(arrays)
    fields, dtype = [_assembled(part, arrays, rank) for part in form.parts], form.kind
    if not isinstance(dtype, np.dtype):
        dtype = np.dtype([(name, each.dtype, each.shape[rank:]) for name, each in zip(dtype, fields, strict=True)])
    records = np.zeros(fields[0].shape[:rank], dtype)
    for name, field in zip(dtype.names, fields, strict=True):
        records[name] = field
    return records


def as_element(c: Compiler, value: Val) -> tuple[Form, list[list[Val]]]:
    """The form of a frozen value as an array's element, and the numbers in each of its cells."""
    if isinstance(value, Frozen) and value.names:
        return _compound(
            value.names if value.dtype is None else value.dtype, [as_element(c, field) for field in value.items]
        )
    shape, numbers = _flattened(c, value)
    return Cell(typing_of(c, numbers), shape), [numbers]


def as_terms(c: Compiler, value: Val) -> tuple[Form, list[list[Val]]]:
    """Likewise for a number, or a tuple whose items are reduced apart."""
    if isinstance(value, Tuple):
        return _compound(value.cls, [as_terms(c, item) for item in value.items])
    number = _number(c, value, "a number or a tuple of them", "For other values, use gpu.reduce().")
    return Cell(typing_of(c, [number])), [[number]]


def _compound(kind: Any, parts: list[tuple[Form, list[list[Val]]]]) -> tuple[Form, list[list[Val]]]:
    return Compound(kind, tuple(form for form, _ in parts)), [cell for _, cells in parts for cell in cells]


def _flattened(c: Compiler, value: Val) -> tuple[tuple[int, ...], list[Val]]:
    if not isinstance(value, Tuple | Frozen):
        advice = "To leave results out, use gpu.collect(). For none at all, use gpu.parallel_for()."
        return (), [_number(c, value, "numbers, records or sequences of one length", advice)]
    rows = [_flattened(c, item) for item in value.items]
    shape, *others = {shape for shape, _ in rows} or {()}
    if others:
        raise CompileError("the items of a result must all have one shape", "Return a dataclass instead.")
    return (len(rows), *shape), [number for _, numbers in rows for number in numbers]


def _number(c: Compiler, value: Val, wanted: str, advice: str) -> Val:
    if not all(map(is_numeric, options_of(value))):
        value = c.split(value, partial(as_scalar, c))
    for option in options_of(value):
        if not (is_numeric(option) or issubclass(option.python_type, int)):
            raise CompileError(f"the function must return {wanted}, not {option.python_type.__name__}", advice)
    if not all(map(is_numeric, options_of(value))):  # an IntEnum
        value = c.split(value, lambda option: option if is_numeric(option) else c.apply(int, option))
    return c.settled(value)  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def _interned(form: Form) -> Form:
    """A statement may be compiled several times, but each call should be bound once."""
    return form


def describe(c: Compiler, results: Source, form: Any) -> None:
    c.sources.read("setattr({}, 'form', {})", results, form)


def in_columns(c: Compiler, results: Source, form: Form, cells: list[list[Val]]) -> list[list[Val]]:
    """Tells `results` of a value, and gives the numbers for each of its columns."""
    describe(c, results, _interned(form))
    columns = []
    for position, (cell, numbers) in enumerate(zip(cells_of(form), cells, strict=True)):
        for number in numbers if cell.typing.varies else ():
            classes: Any = c.capture(c.sources.read("{}.watch({})", results, len(cells)))
            c.build.atomic("or", classes.storage, ir.const(ir.I64, position), classes_taken(c, number))
        casts = [partial(cast, c, cls=canonical(dtype)) for dtype in cell.typing.columns]
        columns += [[c.split(number, convert) for number in numbers] for convert in casts]
    return columns


def column(c: Compiler, columns: Source, position: int, at: Val) -> Any:
    """Of a list of arrays, one's element or row at a point that is in range."""
    view: Any = c.capture(c.sources.read("{}[{}]", columns, position, label="the results"))
    for index in at.items if isinstance(at, Tuple) else (at,):
        view = view.at(c, 0, index.bits)  # type: ignore[attr-defined]
    return view


def store_numbers(c: Compiler, results: Source, at: Val, numbers: Sequence[Any]) -> None:
    """Each NumPy scalar goes to a column of its own."""
    columns = c.sources.read("{}.allocate({})", results, tuple(((), np.dtype(each.python_type)) for each in numbers))
    for position, number in enumerate(numbers):
        column(c, columns, position, at).store(c, number)


def _store_result(c: Compiler, results: Host, at: Val, value: Val) -> None:
    form, cells = as_element(c, c.call(Static(freeze), value))
    contents = in_columns(c, results.source, form, cells)
    kinds = tuple((cell.shape, dtype) for cell in cells_of(form) for dtype in cell.typing.columns)
    columns = c.sources.read("{}.allocate({})", results.source, kinds)
    for position, ((shape, _), numbers) in enumerate(zip(kinds, contents, strict=True)):
        for place, number in zip(np.ndindex(shape), numbers, strict=True):
            view: Array = column(c, columns, position, at)
            for index in place:
                view = view.at(c, 0, ir.const(ir.I64, index))
            view.store(c, number)


store_result = Rule(_store_result, "store_result", unions=True)
