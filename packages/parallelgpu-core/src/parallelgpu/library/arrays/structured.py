"""The elements of structured arrays, which are views."""

from typing import Any

import numpy as np

from ...data.arrays import Array, Element
from ...errors import unsupported
from ...frontend.compiler import Compiler
from ...frontend.failures import constant_of
from ...frontend.rules import implements, lowers
from ...frontend.values import Val
from ..primitives import refuse
from ..sequences.indexes import position_in


def field_of(c: Compiler, array: Array, name: Val) -> Array:
    if not name.is_constant:
        unsupported("choose a field by a name that varies")
    if constant_of(name) not in (array.dtype.names or ()):
        c.fail_like(np.zeros(1, array.dtype).__getitem__, name)
    return array.field(c, constant_of(name))


def _on_field(c: Compiler, element: Element, key: Val, use: Any) -> Val:
    if issubclass(key.python_type, str):
        return use(field_of(c, element.array, key))  # type: ignore[no-any-return]
    position = position_in(c, key, element.length(c), "invalid index ({}) of {} fields")
    return c.switch(position, len(element.names), lambda at: use(element.array.field(c, element.names[at])))


@lowers((np.void, "__getitem__"))
def _get_field(c: Compiler, element: Element, key: Val) -> Val:
    return _on_field(c, element, key, lambda view: view.or_element(c))


@lowers((np.void, "__setitem__"), unions=True, low_bits=True)
def _set_field(c: Compiler, element: Element, key: Val, value: Val) -> Val:
    def store(view: Array) -> Val:
        return c.apply(np.ndarray.__setitem__, view, c.constant(()), value)

    return c.split(key, lambda option: _on_field(c, element, option, store))


@implements((np.record, "__setattr__"))
def _set_attribute(element: Any, name: str, value: Any) -> None:
    element[name] = value


@implements((np.void, "item"), (np.void, "tolist"))
def _item(element: Any) -> Any:
    return tuple(field if isinstance(field, np.ndarray) else field.item() for field in element)


def _detached(field: Any) -> Any:
    if isinstance(field, np.void):
        return tuple(_detached(each) for each in field)  # type: ignore[attr-defined]
    return field.copy() if isinstance(field, np.ndarray) else field


@implements((np.void, "__eq__"))
def _equal(a: Any, b: Any) -> Any:
    if not isinstance(b, np.void):
        return NotImplemented
    return np.bool_(all(np.all(left == right) for left, right in zip(a, b, strict=True)))  # type: ignore[call-overload]


implements((np.void, "copy"))(lambda element: refuse("copy a record", "Take its item(), which is a tuple."))
implements((np.void, "__ne__"))(lambda a, b: ~(a == b))


def _assign_fields(element: Any, value: Any) -> None:
    fields = _detached(value) if isinstance(value, (tuple, np.void)) else tuple(value for _ in element)
    if len(fields) != len(element):
        raise ValueError(f"could not assign {len(fields)} values to a structure with {len(element)} fields")
    for position, field in enumerate(fields):
        element[position] = field


def assign_records(c: Compiler, view: Array, value: Val) -> Val:
    if view.shape:
        unsupported("assign to several records at once", "Assign to each in a loop.")
    with c.build.one_item():
        return c.apply(_assign_fields, view.load(c), value)
