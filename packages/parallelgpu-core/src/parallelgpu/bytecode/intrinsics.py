"""Plain functions for what Python's syntax does without a call. The front end knows each by identity."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

_MATCH_THEMSELVES = bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def make_set(*items: Any) -> set[Any]:
    return set(items)


def make_dict(*keys_and_values: Any) -> dict[Any, Any]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))


def make_text(*parts: str) -> str:
    return "".join(parts)


def unpack(items: Iterable[Any], count: int) -> tuple[Any, ...]:
    """`a, b = items`; each target then takes its element of the result."""
    found = tuple(items)
    if len(found) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(found) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(found)})")
    return found


def unpack_starred(items: Iterable[Any], before: int, after: int) -> tuple[Any, ...]:
    """`a, *rest, b = items`."""
    found = tuple(items)
    if len(found) < before + after:
        raise ValueError(f"not enough values to unpack (expected at least {before + after}, got {len(found)})")
    return (*found[:before], list(found[before : len(found) - after]), *found[len(found) - after :])


def call_starred(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any] | None) -> Any:
    return function(*args, **(keywords or {}))


def is_sequence(subject: Any) -> bool:
    """Whether a sequence pattern can match."""
    match subject:
        case [*_]:
            return True
    return False


def match_class(subject: Any, cls: type, count: int, names: tuple[str, ...]) -> tuple[Any, ...] | None:
    """The attributes that a class pattern with `count` positional parts looks at; None if it cannot match."""
    if not isinstance(subject, cls):
        return None
    is_own_part = count == 1 and not hasattr(cls, "__match_args__") and issubclass(cls, _MATCH_THEMSELVES)
    positional = () if is_own_part or not count else getattr(cls, "__match_args__", ())[:count]
    if len(positional) + is_own_part < count:
        raise TypeError(f"{cls.__name__}() accepts {len(positional)} positional sub-patterns ({count} given)")
    if not all(hasattr(subject, name) for name in positional + names):
        return None
    return (subject,) * is_own_part + tuple(getattr(subject, name) for name in positional + names)
