"""What differs between the dialects of C."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...ir import Type


class Axis(NamedTuple):
    """Unsigned expressions for where a thread lies along one axis of the grid."""

    thread: str  # in the whole grid
    lane: str  # in its group
    group: str
    group_size: str


@dataclass(frozen=True)
class Dialect:
    """Templates are for `str.format`, and get names or literals, so they may repeat an argument."""

    prelude: str  # defines i8 to u64, f32 and, if the device has it, f64
    entry: str  # what comes before a kernel's name
    helper: str  # what comes before a helper's result type
    global_space: str  # qualifies what a pointer to device memory points to
    restrict: str
    axes: tuple[Axis, Axis]  # adjacent threads lie along the first
    fence: str  # orders a thread's atomics for the whole device
    float_suffix: str  # of the math functions on f32
    bitcasts: Mapping[Type, str]  # to f32, f64, u32 and u64
    truncations: Mapping[tuple[Type, Type], str]  # from a float to a 32- or 64-bit integer, even out of range
    functions: Mapping[tuple[str, Type], str]  # clz, popcount and mulhi on u32 and u64, and mulhi on i32 and i64
    # Of a pointer and the operands: min and max on every 32- and 64-bit integer, the others on u32 and u64. For
    # floats "add" may be left out, or may call add_f32(pointer, operand) or add_f64 if both spaces are
    # unqualified. Those loop over "cas".
    atomics: Mapping[tuple[str, Type], str]
    overhangs: bool = True  # whether a grid is rounded up to whole groups, so that its last threads have no work
    wide_offsets: bool = False  # whether to compute offsets in 64 bits, without which a CPU's vectoriser gathers
    expect: str = ""  # says that the condition {0} is usually {1}, for a vectoriser that skips code only if told
    keeps_order: str = ""  # starts a loop, for a compiler that would regroup its floats; {0} is some global pointer
    # A device without a `barrier` needs none of these, and core runs each of its groups on one thread.
    group_space: str = ""  # as `global_space`, for a group's memory
    group_variable: str = ""  # declares such memory: {0}, which is {1} words of u64
    group_shape: str = ""  # what comes after `entry` in a kernel whose groups are {0} by {1} threads
    barrier: str = ""  # orders the accesses of a group to both kinds of memory
