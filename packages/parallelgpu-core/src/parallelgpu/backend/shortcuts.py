"""An optional part of the plugin contract, by which a warm call skips Python.

A `Program` that runs in the host's memory may have a method `recorder()`, which gives a `Recorder`, if the
device's `Memory` has an `address`. Core records what it does on every call of a loop: read the captures, check
them, launch. The back end replays that natively.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NewType, Protocol, TypeAlias

Slot = NewType("Slot", int)  # holds an object or a signed 64-bit word, for the length of one call
Shortcut: TypeAlias = Callable[[Any, Any], bool]  # of a body and a space; False if it declined, and ran nothing

Operation: TypeAlias = Literal[
    # These give an object.
    "attribute",  # object, name
    "item",  # object, key
    "call",  # function, *arguments
    "method",  # name, object, *arguments
    "axes",  # space, function: a tuple as it is, an int or a range in a tuple, or else what the function makes of it
    "box",  # word
    "copy",  # address, size: a bytes object
    # These give a word. Arithmetic is never asked to overflow.
    "integer",  # object; declines unless it is a bool, or an int that fits
    "real",  # object: the bits of a double
    "linear",  # offset, *(term, factor)
    "mul",  # a, b
    "min",  # a, b
    "max",  # a, b
    # These give nothing, and decline unless they hold.
    "is",  # object, object
    "is_a",  # object, its exact class
    "equal",  # object, object
    "true",  # object
    "within",  # word, low, high
    "apart",  # start, size, start, size
]


class Recorder(Protocol):
    """The first two slots are the body and the space. An exception leaves the call, unless it is one to decline on."""

    def constant(self, thing: Any) -> Slot: ...

    def word(self, value: int) -> Slot: ...

    def do(self, operation: Operation, *operands: Slot) -> Slot: ...

    def recall(self, function: Callable[..., tuple[int, ...] | None], key: Sequence[Slot], count: int) -> list[Slot]:
        """`count` words from a pure function of words, which need only be asked when they change. None declines."""

    def inspect(
        self, function: Callable[[Any], tuple[int, ...] | None], array: Slot, rank: int, count: int
    ) -> list[Slot]:
        """An ndarray's address, then as `recall`, for a function of its dtype, shape, strides, flags and alignment."""

    def launch(self, program: Any, arguments: Sequence[Slot], fail: Callable[..., None], *extras: Slot) -> None:
        """Of any program of this device. The arguments are extents, scalars, then each storage's address and size.

        A failure leads to `fail(record, *extras)`. From here on nothing declines.
        """

    def finish(self, declines_on: tuple[type[Exception], ...]) -> Shortcut: ...
