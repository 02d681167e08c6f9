"""pandas and PyArrow, neither of which is imported."""

import operator
from dataclasses import replace
from functools import partial
from types import NoneType
from typing import Any, NoReturn, cast

import numpy as np

from .. import ir
from ..data.adapters import Snapshot, capture_collection
from ..data.arrays import ZERO, Array, capture_array
from ..data.lessons import Lessons, Recompile
from ..data.registry import Registry
from ..data.stdlib_buffers import Unboxed
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.numbers import Number
from ..frontend.rules import implements, intrinsic
from ..frontend.sources import Source
from ..frontend.values import NONE, Sequence, Val, value_class
from .primitives import refuse
from .sequences.buffers import unwrap


class Series:
    """What a loop can do with a Series whose labels are not its positions."""

    @property
    def iloc(self) -> Any:
        return unwrap(self)

    iat = values = iloc

    @property
    def size(self) -> int:
        return len(self)

    def to_numpy(self) -> Any:
        return unwrap(self)

    def __len__(self) -> int:
        return len(unwrap(self))

    def __getitem__(self, label: Any, *value: Any) -> Any:
        refuse("look up a label in a Series whose index is not 0, 1, 2, ...", "Use .iloc, or capture its to_numpy().")

    __setitem__ = __contains__ = __getitem__

    def __getattr__(self, name: Any) -> Any:
        refuse("do that with a Series", "Capture its to_numpy().")

    __eq__ = __ne__ = __bool__ = __getattr__


class NumberedSeries(Series):
    def __contains__(self, label: Any) -> bool:
        return label in range(len(self))

    def __getitem__(self, label: Any) -> Any:
        if not 0 <= operator.index(label) < len(self):
            raise KeyError(label)
        return unwrap(self)[label]

    def __setitem__(self, label: Any, value: Any) -> None:
        if not 0 <= operator.index(label) < len(self):
            raise KeyError(f"a parallel loop cannot add the label {label} to a Series")
        values = _writable(self)
        if not np.issubdtype(values.dtype, np.inexact) and values.dtype.type(value) != value:
            raise TypeError(f"Invalid value '{value}' for dtype '{values.dtype}'")
        values[label] = value


@intrinsic
def _writable(c: Compiler, series: Unboxed) -> Val:
    """A Series may share its data until it is written, so from now on loops work on copies."""
    if not series.array.writable:
        c.service(Lessons)[Series] = True
        raise Recompile
    return series.array


def _snapshot(is_written: bool, series: Any) -> Snapshot:
    commit = partial(operator.setitem, series.iloc, slice(None))
    return Snapshot(series.to_numpy(copy=is_written), not is_written, series, commit)


def _is_numbered(series: Any) -> bool:
    index = series.index
    if type(index).__name__ == "RangeIndex":
        return range(index.start, index.stop, index.step) == range(len(index))
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _capture_series(c: Compiler, source: Source) -> Val:
    sources = c.sources
    if not sources.pin(sources.read("isinstance({}.dtype, {})", source, np.dtype)):
        unsupported(f"use `{source.label}`, a Series of {sources[source].dtype}", "Capture its to_numpy() or tolist().")
    array = capture_collection(partial(_snapshot, Series in c.service(Lessons)), c, source)
    return Unboxed(NumberedSeries if sources.pin(sources.read("{}({})", _is_numbered, source)) else Series, array)


def _refuse_table(c: Compiler, source: Source) -> NoReturn:
    unsupported(f"use `{source.label}`, a whole table", "Give each column that it needs a name before the loop.")


@value_class
class ArrowArray(Sequence):
    """A stretch of one level of an Arrow array. Its items are as `as_py()` gives them."""

    validity: Array | None
    offsets: Array | None  # of each item's stretch in `values`, if the items are lists
    values: Sequence
    start: ir.Value
    count: ir.Value

    @property
    def python_type(self) -> type:
        return list

    def length(self, c: Compiler) -> ir.Value:
        return self.count

    def item(self, c: Compiler, position: ir.Value) -> Val:
        op = c.build.op
        at = op("add", self.start, position)

        def element(array: Array, at: ir.Value) -> ir.Value:
            return cast(Number, array.item(c, at)).bits

        def present() -> Val:
            if self.offsets is None:
                return self.values.item(c, at)
            start, end = (c.build.cast(element(self.offsets, each), ir.I64) for each in (at, op("add", at, 1)))
            return replace(cast(ArrowArray, self.values), start=start, count=op("max", op("sub", end, start), 0))

        return c.choose(element(self.validity, at), present, lambda: NONE) if self.validity else present()

    def set_item(self, c: Compiler, position: ir.Value, value: Val) -> NoReturn:
        c.fail_with(TypeError, "an Arrow array does not support item assignment")


implements(*((cls, "as_py") for cls in (int, float, list, NoneType)))(lambda item: item)


def _whole(array: Any) -> Any:
    if hasattr(array, "chunks"):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def _offsets(lists: Any) -> Any:
    if hasattr(lists, "offsets"):
        return lists.offsets.to_numpy() if len(lists) else np.zeros(1, np.int32)
    return (np.arange(len(lists) + 1) + lists.offset) * lists.type.list_size


def _numbers(array: Any) -> Any:
    filler = False if array.type == "bool" else 0
    return (array.fill_null(filler) if array.null_count else array).to_numpy(zero_copy_only=False)


def _capture_arrow(c: Compiler, source: Source) -> ArrowArray:
    sources = c.sources
    whole = sources.read("{}({})", _whole, source)
    name = sources.pin(sources.read("str({}.type)", whole))

    def capture(template: str, *operands: Any) -> Array:
        return capture_array(c, sources.read(template, *operands), temporary=True)

    validity = offsets = None
    values: Sequence
    if sources.pin(sources.read("{}.null_count > 0", whole)):
        validity = capture("{}.is_valid().to_numpy(zero_copy_only=False)", whole)
    if name.startswith(("list<", "large_list<", "fixed_size_list<")):
        offsets, values = capture("{}({})", _offsets, whole), _capture_arrow(c, sources.read("{}.values", whole))
    elif name.startswith(("bool", "int", "uint", "halffloat", "float", "double")):
        values = Unboxed(list, capture("{}({})", _numbers, whole))
    else:
        unsupported(f"use `{source.label}`, an Arrow array of {name}", "Capture its to_pylist().")
    count = sources.param(ir.I64, sources.read("len({})", whole, label=f"len({source.label})"))
    return ArrowArray(validity, offsets, values, ZERO, count)


def register_interop(registry: Registry) -> None:
    registry.register_capturer("pandas.Series", _capture_series)
    for name in ("pyarrow.Array", "pyarrow.ChunkedArray"):
        registry.register_capturer(name, _capture_arrow)
    for name in ("pandas.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"):
        registry.register_capturer(name, _refuse_table)
