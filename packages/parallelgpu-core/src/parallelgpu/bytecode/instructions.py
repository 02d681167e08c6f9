"""The small stack machine that every Python version's bytecode is decoded into."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any


class Op(IntEnum):
    """Each comment gives the argument. A variable is a local's name, a `Cell` or a `Global`."""

    NOTHING = auto()
    PUSH = auto()  # a Literal or a Marker
    POP = auto()
    COPY = auto()  # depth; the top is 1
    SWAP = auto()  # depth
    LOAD = auto()  # variable
    STORE = auto()  # variable
    DELETE = auto()  # variable
    HIDE = auto()  # name: an inlined comprehension takes the name, until the value pushed here is stored back
    APPLY = auto()  # function, how many values it pops, and its arguments: indices into those values, or Literals
    CALL = auto()  # how many arguments, and the names of the last ones; beneath them are two slots for the callee
    CALL_STARRED = auto()  # whether keywords follow the arguments
    TO_BOOL = auto()
    UNPACK = auto()  # targets before the star, and after it (None without a star)
    ADD_TO = auto()  # method, how many values it pops, and the depth of the collection after that
    MERGE = auto()  # depth of the dict that the top one is merged into
    LIST_TO_TUPLE = auto()
    MAKE_FUNCTION = auto()
    SET_FUNCTION_PART = auto()  # a FunctionPart; its value is beneath the function
    YIELD = auto()
    BRANCH = auto()  # goes to `next` if the popped value is true, or else to `other`
    FOR = auto()  # the offset of its end. Pushes an item and goes to `next`, or goes to `other`; the iterator stays
    RETURN = auto()
    RAISE = auto()
    REFUSE = auto()  # construct, advice


class Marker(Enum):
    """What a stack slot holds when it holds no value."""

    EMPTY = auto()
    ITERATOR = auto()


class FunctionPart(Enum):
    DEFAULTS = auto()
    KEYWORD_DEFAULTS = auto()
    ANNOTATIONS = auto()
    CLOSURE = auto()


@dataclass(eq=False, slots=True)
class Instruction:
    """A node of the control-flow graph. Unconditional jumps are only edges."""

    op: Op
    arg: Any
    offset: int  # orders instructions as the source does
    line: int
    position: tuple[int | None, ...]  # the span of source that it came from
    next: "Instruction | None" = None
    other: "Instruction | None" = None
