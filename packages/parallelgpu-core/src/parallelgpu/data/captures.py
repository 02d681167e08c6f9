"""Captures Python's own kinds of object: numbers, tuples, functions, classes, modules and plain instances."""

import enum
import functools
import types
from typing import Any, cast

import numpy as np

from .. import ir
from ..frontend.compiler import Compiler, is_fixed, unsupported
from ..frontend.numbers import MACHINE_TYPES, Complex, Number, canonical
from ..frontend.ranges import Range
from ..frontend.rules import Rule, rule_for
from ..frontend.sources import Source
from ..frontend.values import Bound, Function, Host, HostCell, Mapping, Static, Tuple, Val
from .arrays import capture_array
from .lists import Rows, capture_row
from .registry import Registry
from .scalars import Constant, Scalar

INDEXING = ("__getitem__", "__setitem__", "__iter__", "__len__", "__array_finalize__")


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
    return Number(cls, c.sources.param(MACHINE_TYPES[cls], c.sources.read("{}.item()", source)))


def _complex(c: Compiler, source: Source) -> Val:
    real, imag = (cast(Number, c.capture(c.sources.read(part, source))) for part in ("{}.real", "{}.imag"))
    return Complex(real, imag)


def _range(c: Compiler, source: Source) -> Val:
    start, stop, step = (c.sources.read(part, source) for part in ("{}.start", "{}.stop", "{}.step"))
    if not c.sources.pin(c.sources.read("max(abs({}), abs({}), abs({})) < 2**63", start, stop, step)):
        unsupported(f"use `{source.label}`, a range that does not fit in 64 bits")
    unit_step = c.sources.pin(c.sources.read("{} == 1", step))
    first, end = (c.sources.param(ir.I64, each) for each in (start, stop))
    return Range(first, end, ir.const(ir.I64, 1) if unit_step else c.sources.param(ir.I64, step))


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


def _array(c: Compiler, source: Source) -> Val:
    cls = type(c.sources[source])
    if cls is not np.memmap and any(getattr(cls, name) is not getattr(np.ndarray, name) for name in INDEXING):
        unsupported(
            f"use `{source.label}`, a {cls.__name__}, which is not indexed like a plain array",
            "Capture np.asarray() of it, if that has the values you mean.",
        )
    return capture_array(c, source)


def _instance(c: Compiler, source: Source) -> Val:
    thing = c.sources[source]
    if source.fixed or rule_for(thing):
        return by_identity(c, source)
    return Host(source, type(thing))


def register_builtins(registry: Registry) -> None:
    cls: type
    register = registry.register_capturer
    register(object, _instance)
    register(bool, lambda c, source: Number(bool, c.sources.param(ir.BOOL, source)), Scalar.sort)
    register(int, _int, Scalar.sort)
    register(float, lambda c, source: Number(float, c.sources.param(c.python_float, source)), Scalar.sort)
    for cls in (np.bool_, np.integer, np.floating):
        register(cls, _numpy_scalar, Scalar.sort)
    register(complex, _complex)
    register(np.complexfloating, _complex)
    register(range, _range)
    register(tuple, _tuple)
    register(list, capture_row, Rows.sort)
    register(np.ndarray, _array)
    register(types.FunctionType, _function)
    register(types.BuiltinFunctionType, _builtin)
    register(types.MethodType, _method)
    register(functools.partial, _partial)
    for cls in (str, bytes, np.dtype, slice):
        register(cls, by_value)
    for cls in (types.NoneType, types.EllipsisType, types.NotImplementedType, types.ModuleType, enum.Enum, type):
        register(cls, by_identity, Constant.sort)
    for cls in (np.ufunc, Rule):
        register(cls, by_identity)
