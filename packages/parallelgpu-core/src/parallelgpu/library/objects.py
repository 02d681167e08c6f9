"""Attributes, types, and the instances that a loop body makes."""

import dataclasses
import functools
import inspect
import operator
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, get_args

import numpy as np

from ..bytecode import intrinsics
from ..data.births import next_birth
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.failures import constant_of
from ..frontend.merging import options_of
from ..frontend.numbers import boolean
from ..frontend.rules import implements, intrinsic, lowers, name_of
from ..frontend.scratch import Shelf, StoredRecord
from ..frontend.values import (
    NONE,
    UNBOUND,
    Bound,
    Function,
    Host,
    Identity,
    Mapping,
    Record,
    Static,
    Val,
    is_static,
    value_class,
)
from .special_methods import by_method, catching, is_in_python


def _name(name: Val) -> str:
    if not isinstance(name, Static):
        unsupported("choose an attribute by a name that varies")
    return str(name.object)


@lowers(getattr, low_bits=True)
def _get_attribute(c: Compiler, owner: Val, name: Val, default: Val | None = None) -> Val:
    if default:
        return catching(c, AttributeError, lambda: _get_attribute(c, owner, name), default)

    def find() -> Val:
        return c.attribute(owner, _name(name)) or UNBOUND

    def missing() -> Val:
        if method := c.method(owner, "__getattr__"):
            return c.call(method, name)
        c.fail_with(AttributeError, "{!r} object has no attribute {!r}", Static(owner.python_type.__name__), name)

    found = catching(c, AttributeError, find, UNBOUND) if is_in_python(owner.behaviour, "__getattr__") else find()
    if not any(is_static(option, UNBOUND.object) for option in options_of(found)):
        return found
    return c.split(found, lambda option: missing() if is_static(option, UNBOUND.object) else option)


@lowers(hasattr, low_bits=True)
def _has_attribute(c: Compiler, owner: Val, name: Val) -> Val:
    may_fail = isinstance(getattr(owner.behaviour, _name(name), None), property | MemberDescriptorType)
    if c.has_method(owner, _name(name)) and not may_fail:
        return boolean(True)
    return catching(c, AttributeError, lambda: _get_attribute(c, owner, name) and boolean(True), boolean(False))


@lowers(setattr, unions=True, low_bits=True)
def _set_attribute(c: Compiler, owner: Val, name: Val, value: Val) -> Val:
    return c.split(owner, lambda option: by_method(setattr, "__setattr__", c, option, name, value))


@lowers((object, "__setattr__"), (SimpleNamespace, "__setattr__"), unions=True, low_bits=True)
def _store_attribute(c: Compiler, owner: Val, name: Val, value: Val) -> Val | None:
    member = getattr(owner.python_type, _name(name), None)
    if isinstance(member, property):
        if member.fset is None:
            c.fail_like(setattr, owner, name, value)
        home = c.sources.constant(owner.python_type, fixed=False)
        return c.call(c.capture(c.sources.read("getattr({}, {}).fset", home, _name(name))), owner, value)
    if issubclass(owner.python_type, int | float | np.generic | tuple | None):
        c.fail_like(setattr, owner, name, value)
    if isinstance(owner, Record | StoredRecord) and not isinstance(member, MemberDescriptorType):
        if hasattr(member, "__set__"):
            unsupported(f"set `{_name(name)}` on a {owner.cls.__name__}, where it is a {type(member).__name__}")
        if not owner.cls.__dictoffset__:
            c.fail_like(setattr, owner, name, value)
    owner.assign(c, _name(name), value)
    return None


@lowers(type, low_bits=True)
def _type(c: Compiler, value: Val) -> Val:
    return Static(value.exact_type(c))


@lowers((object, "__class__"), is_property=True, low_bits=True)
def _class(c: Compiler, value: Val) -> Val:
    return _type(c, value)


@lowers(isinstance, low_bits=True)
def _is_instance(c: Compiler, value: Val, classes: Val) -> Val:
    if not classes.is_constant:
        unsupported("test for a class that varies")
    if _decides_by_instance(constant_of(classes)):
        unsupported("test for a class whose metaclass has an __instancecheck__")
    try:
        wanted = constant_of(classes)
        return boolean(issubclass(value.python_type, wanted) or issubclass(value.exact_type(c), wanted))
    except TypeError:
        unsupported("call isinstance() with anything but classes")


def _decides_by_instance(classes: Any) -> bool:
    if not isinstance(classes, type):
        return any(map(_decides_by_instance, classes if isinstance(classes, tuple) else get_args(classes)))
    check = type(classes).__instancecheck__
    return isinstance(check, FunctionType) and check.__module__ not in ("abc", "typing")


@lowers(callable, low_bits=True)
def _is_callable(c: Compiler, value: Val) -> Val:
    return boolean(c.has_method(value, "__call__"))


@lowers((type, "__call__"), unions=True, low_bits=True)
def _instantiate(c: Compiler, class_: Static, /, *args: Val, **keywords: Val) -> Val:
    cls = class_.object
    if type(cls).__call__ is not type.__call__ or not (
        cls.__new__ is object.__new__ or hasattr(cls.__new__, "__code__")
    ):
        unsupported(f"make a `{name_of(cls)}`")
    if cls.__new__ is object.__new__:
        instance = _new_object(c, class_)
    else:
        instance = c.call(c.apply(getattr, class_, Static("__new__")), class_, *args, **keywords)
    return c.split(instance, lambda option: _initialise(c, cls, option, args, keywords))


def _initialise(c: Compiler, cls: Any, instance: Val, args: tuple[Val, ...], keywords: dict[str, Val]) -> Val:
    if not issubclass(instance.python_type, cls):
        return instance
    with c.held(instance) as slot:
        if cls.__init__ is not object.__init__:
            result = by_method(cls, "__init__", c, instance, *args, **keywords)
            c.check(
                c.truth(c.apply(operator.is_not, result, NONE)),
                lambda: c.fail_with(TypeError, "__init__() should return None"),
            )
        elif cls.__new__ is object.__new__ and (args or keywords):
            c.fail_with(TypeError, "{}() takes no arguments", Static(cls.__name__))
        made = c.state[slot]
        if isinstance(made, Record) and isinstance(shelf := made.identity.choice, Shelf):
            if shelf.leader.taken:
                c.mutate(made.identity, StoredRecord.of(c, made, shelf.leader))
            elif c.loops and any(each.family() == made.family() for part in made.values for each in part.nested()):
                shelf.take()  # a chain that grows in each round
        return c.state[slot]


@lowers(object.__new__)
def _new_object(c: Compiler, cls: Static) -> Val:
    if not isinstance(cls.object, type) or inspect.isabstract(cls.object):
        c.fail_like(object.__new__, cls)
    if any({"__getattribute__", "__del__"} & vars(each).keys() for each in cls.object.__mro__[:-1]):
        unsupported(f"make a `{name_of(cls.object)}`, which has a __getattribute__ or a __del__")
    return Record(cls.object, (), (), Identity(c.choice(Shelf).leader), next_birth(c))


@lowers((object, "__init__"))
def _init_object(c: Compiler, instance: Val) -> None:
    """It does nothing."""


@value_class
class Super(Val):
    after: type
    instance: Val
    is_rigid = True

    @property
    def python_type(self) -> type:
        return Super

    def attribute(self, c: Compiler, name: str) -> Val | None:
        if not (isinstance(self.instance, Static) and isinstance(self.instance.object, type)):
            return c.method(self.instance, name, self.after)
        bases = c.sources.read("super({}, {})", self.after, c.sources.constant(self.instance.object, fixed=False))
        return c.captured_attribute(Host(bases, super), name)


@lowers(super)
def _super(c: Compiler, after: Static, instance: Val) -> Val:
    owner = instance.object if isinstance(instance, Static) and isinstance(instance.object, type) else None
    if after.object not in (owner or instance.python_type).__mro__:
        c.fail_with(TypeError, "super(type, obj): obj must be an instance or subtype of type")
    return Super(after.object, instance)


@lowers(functools.partial, unions=True, low_bits=True)
def _partial(c: Compiler, function: Val, /, *args: Val, **keywords: Val) -> Val:
    return Bound(function, args, Mapping.of(keywords))


@implements(dataclasses.replace)
def _replace(instance: Any, /, **changes: Any) -> Any:
    return type(instance)(**({name: getattr(instance, name) for name in _init_fields(type(instance))} | changes))


@intrinsic
def _init_fields(c: Compiler, cls: Static) -> Val:
    if not dataclasses.is_dataclass(cls.object):
        c.fail_like(dataclasses.fields, cls)
    return c.constant(tuple(each.name for each in dataclasses.fields(cls.object) if each.init))


@lowers(intrinsics.match_class)
def _match_class(c: Compiler, *args: Val) -> Val:
    return c.call(Function(intrinsics.match_class.__code__, c.sources.constant(intrinsics.match_class), ()), *args)
