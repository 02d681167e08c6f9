"""Makes faulty formatting fail where it stands, although the host formats only the text that is shown.

Whether a format suits a value depends on its class and on little else, so samples are formatted when compiling.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...data.heap import on_host
from ...frontend.compiler import Compiler
from ...frontend.failures import Misuse, constant_of
from ...frontend.numbers import Complex, Number
from ...frontend.values import Deferred, Mapping, Static, Tuple, Union, Val
from .forms import Formatted

_MAX_COMBINATIONS = 16  # of the classes that the values of one call may have
_NESTED_FIELD = re.compile(r"\{[^{}]*:[^{}]*\{")  # as in "{:,{}}"
# With a test for their like: "%d" takes no infinity, "c" only a code point, and a precision is not negative.
_ODDITIES: dict[str, dict[float, Callable[[Any], Any]]] = {
    "f": {math.inf: lambda x: not math.isfinite(x)},
    "iu": {-1: lambda n: n < 0, sys.maxunicode + 1: lambda n: n > sys.maxunicode},
}


class _AnyText(str):
    """Long enough for "{0[9]}", and short enough for "%c"."""

    def __getitem__(self, key: object) -> str:
        return self


class _StandIn:
    """For a list, an array or an instance. Its attributes and items suit any format."""

    def __getattr__(self, name: object) -> Any:
        return _stand_in("", {*_PROTOCOLS})


def _stand_in(name: str, protocols: set[str]) -> Any:
    return type(name, (_StandIn,), {method: _PROTOCOLS[method] for method in protocols})()


_PROTOCOLS: dict[str, Callable[..., Any]] = {
    "__getitem__": _StandIn.__getattr__,
    "__format__": lambda self, spec: "",
    "__index__": lambda self: 1,
    "__int__": lambda self: 1,
    "__float__": lambda self: 1.0,
}


def require_valid(c: Compiler, text: Formatted) -> None:
    unions = [each for each in _inputs(text) if isinstance(each, Union)]
    if not unions:
        _rehearse(c, text)
    elif math.prod(len(each.options) for each in unions) <= _MAX_COMBINATIONS:
        c.split(unions[0], lambda option: require_valid(c, _replaced(text, {unions[0]: option})))


def _rehearse(c: Compiler, text: Formatted) -> None:
    samples: dict[Val, Any] = {each: _sample(c, text, each, in_pattern) for each, in_pattern in _inputs(text).items()}
    if not all(samples.values()):
        return
    if constant_of(text.function) is str.format and _may_take_a_spec(text, samples):
        return
    shown = _replaced(text, {each: sample for each, sample in samples.items() if isinstance(sample.object, _StandIn)})
    fail = partial(c.fail, Misuse(shown.function, shown.args, shown.keywords))
    if _raises(text, samples):
        fail()
    for number in samples:
        for kinds, oddities in _ODDITIES.items():
            for oddity, is_alike in oddities.items() if isinstance(number, Number) and number.kind in kinds else ():
                if _raises(text, samples | {number: Static(oddity)}):
                    c.check(c.truth(c.apply(is_alike, number)), fail)


def _may_take_a_spec(text: Formatted, samples: dict[Val, Val]) -> bool:
    """Whether text or an object that varies may become part of a format, where no sample can stand for it."""
    template = constant_of(_replaced(text.args[0], samples))
    takes_text = any(isinstance(constant_of(each), _AnyText | _StandIn) for each in samples.values())
    return takes_text and isinstance(template, str) and bool(_NESTED_FIELD.search(template))


def _is_frame(value: Val) -> bool:
    """Whether it only holds the arguments together, and has no methods of the user's."""
    return isinstance(value, Formatted | Mapping) or (isinstance(value, Tuple) and value.cls is tuple)


def _inputs(text: Formatted) -> dict[Val, bool]:
    """All that varies in a call, and whether each is part of its template or spec."""
    is_field = constant_of(text.function) is format
    pattern, rest = (text.args[1:], text.args[:1]) if is_field else (text.args[:1], text.args[1:])
    operands = dict.fromkeys(_varying(Tuple((*rest, text.keywords)), is_spec=False), False)
    return operands | dict.fromkeys(_varying(Tuple(pattern), is_spec=is_field), True)


def _varying(value: Any, is_spec: bool) -> Iterator[Val]:
    """Only in a spec does one number make much the same text as another."""
    if _is_frame(value) and (is_spec or not isinstance(value, Formatted)):
        for part in value.anatomy()[1]:
            yield from _varying(part, is_spec)
    elif not value.is_constant:
        yield value


def _sample(c: Compiler, text: Formatted, value: Val, is_pattern: bool) -> Val | None:
    if isinstance(value, Number | Complex):
        return Static(value.python_type(1))
    if type(value) is Deferred:
        return None
    if value.python_type is not str:
        return None if is_pattern else _sample_object(text, value)
    if not is_pattern:
        return Static(_AnyText("1"))
    source = on_host(c, value)
    return source and Static(c.sources.pin(source))


def _sample_object(text: Formatted, value: Any) -> Val | None:
    """One that lacks the special methods that the value lacks, and runs none of the user's."""
    cls = value.python_type
    if constant_of(text.function) is str.__mod__ and issubclass(cls, tuple | int | str):
        return None  # `%` looks into these
    protocols = {method for method in _PROTOCOLS if getattr(cls, method, None) is not getattr(object, method, None)}
    if cls is np.ndarray and getattr(value, "shape", None):
        protocols.remove("__format__")  # only an array with no axes takes a spec
    return Static(_stand_in(cls.__name__, protocols))


def _replaced(value: Any, replacements: dict[Val, Val]) -> Any:
    if _is_frame(value) and value not in replacements:
        return value.map_parts(lambda part: _replaced(part, replacements))
    return replacements.get(value, value)


def _raises(text: Formatted, samples: dict[Val, Val]) -> bool:
    try:
        constant_of(_replaced(text, samples))
    except Exception:
        return True
    return False
