"""Captures Python's own kinds of object: numbers, tuples, functions, classes, modules and plain instances."""

import array
import enum
import functools
import types
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, cast

import numpy as np

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler, is_fixed
from ..frontend.numbers import MACHINE_TYPES, Complex, Number, canonical
from ..frontend.ranges import Range
from ..frontend.rules import Rule, rule_for
from ..frontend.sources import Source
from ..frontend.values import UNBOUND, Bound, Function, HostCell, Mapping, Static, Tuple, Val
from .arrays import ONE, Array, RecordArray, capture_array
from .composites import MAX_ITEMS, Complexes, PooledTuple, Tuples
from .dlpack import capture_foreign
from .heap import Heap
from .instances import Instances, capture_instance
from .lessons import Lessons
from .lists import Rows, capture_row
from .packing import Packing
from .pooled_arrays import Arrays
from .registry import Registry
from .scalars import Constant, Scalar, Single
from .schema import Column, Group
from .stdlib_buffers import capture_buffer
from .subclasses import is_plain_array
from .tables import Tables, capture_table
from .texts import Texts, capture_text


def by_identity(c: Compiler, source: Source) -> Val:
    c.sources.require("{} is {}", source, c.sources[source])
    return Static(c.sources[source])


def by_value(c: Compiler, source: Source) -> Val:
    return Static(c.sources.pin(source))


def _int(c: Compiler, source: Source) -> Val:
    value = c.sources[source]
    if ir.I64.low <= value <= ir.I64.high:
        c.sources.require(f"{ir.I64.low} <= {{}} <= {ir.I64.high}", source)
        return Number(int, c.sources.param(ir.I64, source))
    if not 0 <= value <= ir.U64.high:
        return by_value(c, source)
    c.sources.require(f"0 <= {{}} <= {ir.U64.high}", source)
    return Number(int, c.sources.param(ir.I64, c.sources.read("({} ^ 2**63) - 2**63", source)), unsigned=ir.TRUE)


def _numpy_scalar(c: Compiler, source: Source) -> Val:
    cls = canonical(c.sources[source].dtype)
    if cls not in MACHINE_TYPES:
        unsupported(f"use `{source.label}`, a {cls.__name__}")
    plain = type(cls().item())  # which converts ten times as quickly as `item`
    return Number(cls, c.sources.param(MACHINE_TYPES[cls], c.sources.read("{}({})", plain, source)))


def _complex(c: Compiler, source: Source) -> Val:
    real, imag = (cast(Number, c.capture(c.sources.read(part, source))) for part in ("{}.real", "{}.imag"))
    return Complex(real, imag)


def _range(c: Compiler, source: Source) -> Val:
    start, stop, step = (c.sources.read(part, source) for part in ("{}.start", "{}.stop", "{}.step"))
    for part in (start, stop, step):
        if abs(c.sources[part]) > ir.I64.high:
            unsupported(f"use `{source.label}`, a range that does not fit in 64 bits")
        c.sources.require(f"{-ir.I64.high} <= {{}} <= {ir.I64.high}", part)
    unit_step = c.sources.pin(c.sources.read("{} == 1", step))
    first, end = (c.sources.param(ir.I64, each) for each in (start, stop))
    return Range(first, end, ONE if unit_step else c.sources.param(ir.I64, step))


def _is_chain(items: tuple[Any, ...]) -> bool:
    return type(items) is not tuple and type(items) in map(type, items)


def _any_tuple(c: Compiler, source: Source) -> Val:
    """Tables and trees go into pools, where their size costs no code."""
    sources, cls = c.sources, type(c.sources[source])
    if source.fixed:
        return _tuple(c, source)
    if cls is tuple and len(sources[source]) > MAX_ITEMS and not c.service(Lessons).falls_back(tuple):
        return capture_row(c, source)
    if _is_chain(sources[source]) or (cls.__dictoffset__ and sources.pin(sources.read("bool(vars({}))", source))):
        kind = Tuples(cls, sources.pin(sources.read("len({})", source)))
        return PooledTuple(*c.service(Heap).enter(kind, source))
    return _tuple(c, source)


def _tuple(c: Compiler, source: Source) -> Val:
    sources = c.sources
    positions = range(sources.pin(sources.read("len({})", source)))
    items = [c.capture(sources.read("{}[{}]", source, at, label=f"{source.label}[{at}]")) for at in positions]
    return Tuple(tuple(items), type(sources[source]))


def _function(c: Compiler, source: Source) -> Val:
    function = c.sources[source]
    own = function.__module__ and function.__module__.startswith("parallelgpu.")
    if rule_for(function) or (is_fixed(function) and not own):
        return by_identity(c, source)
    if own and not function.__closure__:
        by_identity(c, source)
        source = c.sources.constant(function, source.label)
    c.sources.require("{}.__code__ is {}", source, function.__code__)
    cells = tuple(HostCell(source, position) for position in range(len(function.__code__.co_freevars)))
    return Function(function.__code__, source, cells)


def _builtin(c: Compiler, source: Source) -> Val:
    owner = c.sources[source].__self__
    if owner is None or isinstance(owner, types.ModuleType):
        return by_identity(c, source)
    # A method is a new object each time that it is looked up.
    name = c.sources.pin(c.sources.read("{}.__name__", source))
    if isinstance(owner, type):
        return Static(c.sources.pin(source))
    instance = c.capture(c.sources.read("{}.__self__", source))
    return c.method(instance, name) or unsupported(f"call `{source.label}`")


def _method(c: Compiler, source: Source) -> Val:
    function, instance = (c.capture(c.sources.read(part, source)) for part in ("{}.__func__", "{}.__self__"))
    return Bound(function, (instance,))


def _partial(c: Compiler, source: Source) -> Val:
    sources = c.sources
    names = sources.pin(sources.read("tuple({}.keywords)", source))
    named = tuple(c.capture(sources.read("{}.keywords[{}]", source, name, label=name)) for name in names)
    args: Any = _tuple(c, sources.read("{}.args", source))
    return Bound(c.capture(sources.read("{}.func", source)), args.items, Mapping(names, named))


def _record_array(c: Compiler, source: Source) -> Array:
    plain = capture_array(c, source)
    return RecordArray(**{each.name: getattr(plain, each.name) for each in fields(plain) if each.init})


def _array(c: Compiler, source: Source) -> Val:
    cls = type(c.sources[source])
    if cls is np.recarray:
        return _record_array(c, source)
    if not is_plain_array(cls):
        unsupported(
            f"use `{source.label}`, a {cls.__name__}, which may not behave like a plain array",
            "Capture np.asarray() of it, if that has the values you mean.",
        )
    return capture_array(c, source)


def _instance(c: Compiler, source: Source) -> Val:
    thing = c.sources[source]
    if source.fixed or rule_for(thing):
        return by_identity(c, source)
    return (capture_foreign if hasattr(type(thing), "__dlpack__") else capture_instance)(c, source)


def sort_instances(packing: Packing, column: Column, slots: Sequence[int], values: list[Any]) -> Iterator[Group]:
    is_special = rule_for(values[0]) or hasattr(type(values[0]), "__dlpack__")
    return (Single if is_special else Instances).sort(packing, column, slots, values)


def _structured_scalar(c: Compiler, source: Source) -> Val:
    """It is a view, and so is an array made of it."""
    capture = _record_array if isinstance(c.sources[source], np.record) else capture_array
    return capture(c, c.sources.read("{}({})", np.asarray, source)).load(c)


def _table(c: Compiler, source: Source) -> Val:
    return by_identity(c, source) if source.fixed else capture_table(c, source)


def register_builtins(registry: Registry) -> None:
    cls: type
    register = registry.register_capturer
    register(object, _instance, sort_instances)
    register(type(UNBOUND.object), by_identity, Constant.sort)
    register(bool, lambda c, source: Number(bool, c.sources.param(ir.BOOL, source)), Scalar.sort)
    register(int, _int, Scalar.sort)
    register(float, lambda c, source: Number(float, c.sources.param(c.python_float, source)), Scalar.sort)
    for cls in (np.bool_, np.integer, np.floating):
        register(cls, _numpy_scalar, Scalar.sort)
    register(complex, _complex, Complexes.sort)
    register(np.complexfloating, _complex, Complexes.sort)
    register(range, _range)
    register(tuple, _any_tuple, Tuples.sort)
    register(list, capture_row, Rows.sort)
    register(np.ndarray, _array, Arrays.sort)
    register(np.void, _structured_scalar)
    for cls in (bytearray, array.array, memoryview):
        register(cls, capture_buffer, Arrays.sort)
    for cls in (dict, set, frozenset):
        register(cls, _table, Tables.sort)
    register(types.FunctionType, _function)
    register(types.BuiltinFunctionType, _builtin)
    register(types.MethodType, _method)
    register(functools.partial, _partial)
    for cls in (str, bytes):
        register(cls, capture_text, Texts.sort)
    for cls in (np.dtype, slice, types.UnionType):
        register(cls, by_value)
    for cls in (types.NoneType, types.EllipsisType, types.NotImplementedType, types.ModuleType, enum.Enum, type):
        register(cls, by_identity, Constant.sort)
    for cls in (np.ufunc, Rule):
        register(cls, by_identity)
