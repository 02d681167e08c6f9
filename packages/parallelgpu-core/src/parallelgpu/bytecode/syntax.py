"""A function's bytecode as a tree of register statements, the same on every Python version.

A register is a local variable's name, or a stack slot's, which starts with "$". An inlined comprehension's own
variable has a suffix, as in "x.1". Operators, subscripts, attributes, displays and formatting are all calls: of
`operator`'s functions, builtins or `intrinsics`.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeAlias


@dataclass(frozen=True, eq=False, slots=True)
class Literal:
    value: Any


@dataclass(frozen=True, slots=True)
class Global:
    name: str


@dataclass(frozen=True, slots=True)
class Cell:
    """The contents of a cell or free variable. An argument that is a cell starts out in it."""

    name: str


Operand: TypeAlias = str | Literal  # a register or a constant


@dataclass(eq=False, slots=True)
class Assign:
    """The only statement that touches a global or a cell. Any operand, here or elsewhere, may be an unbound local."""

    line: int
    target: str | Global | Cell
    source: Operand | Global | Cell | None  # None unbinds the target
    dying: tuple[str, ...] = ()  # registers that it names, and that nothing reads after it


@dataclass(eq=False, slots=True)
class Call:
    line: int
    target: str
    function: Operand
    args: tuple[Operand, ...]
    keywords: tuple[str, ...] = ()  # the names of the last arguments
    dying: tuple[str, ...] = ()  # as in Assign


@dataclass(eq=False, slots=True)
class MakeFunction:
    """Its free variables are the cells of the same names in the function that makes it."""

    line: int
    target: str
    code: CodeType
    defaults: Operand  # a tuple, or None
    keyword_defaults: Operand  # a dict, or None


@dataclass(eq=False, slots=True)
class Yield:
    line: int
    value: Operand
    each: bool = False  # `yield from`


@dataclass(eq=False, slots=True)
class Unsupported:
    """Ends a body: reaching it is a CompileError."""

    line: int
    construct: str  # as a user knows it, such as "a `try` statement"
    advice: str


@dataclass(eq=False, slots=True)
class Return:
    line: int
    value: Operand


@dataclass(eq=False, slots=True)
class Raise:
    line: int
    exception: Operand


@dataclass(eq=False, slots=True)
class Label:
    """The end of a Block, or the start of a loop's next round."""

    live: frozenset[str] = frozenset()  # registers that may be read from there on, before they are written


@dataclass(eq=False, slots=True)
class Jump:
    line: int
    label: Label  # of an enclosing statement


@dataclass(eq=False, slots=True)
class If:
    """Runs `body`, which never falls through, if the condition's truth equals `when`."""

    line: int
    condition: Operand
    when: bool
    body: "Body"
    dying: tuple[str, ...] = ()  # as in Assign, on both ways


@dataclass(eq=False, slots=True)
class Block:
    """`body` never falls through; a Jump to the label goes on after the block."""

    line: int
    label: Label
    body: "Body"


@dataclass(eq=False, slots=True)
class While:
    """Ends a body. `body` never falls through; a Jump to the label runs it again."""

    line: int
    label: Label
    body: "Body"
    assigned: frozenset[str] = frozenset()  # registers written anywhere in the body


@dataclass(eq=False, slots=True)
class For:
    """Runs `body` with each item in `target`, and goes on after the loop when there are no more.

    `body` never falls through; a Jump to the label takes the next item. `iterable` is read once, on entry.
    """

    line: int
    label: Label
    target: str
    iterable: Operand  # GET_ITER is dropped: this is the collection itself
    body: "Body"
    assigned: frozenset[str] = frozenset()


@dataclass(eq=False, slots=True)
class Doomed:
    """Ends a body. Every path through `body` ends in a Raise, with no loop, and no Jump out of it."""

    line: int
    body: "Body"
    live: frozenset[str] = frozenset()  # as in Label, at its start


Statement: TypeAlias = (
    Assign | Call | MakeFunction | Yield | Unsupported | Return | Raise | Jump | If | Block | While | For | Doomed
)
Body: TypeAlias = list[Statement]


def walk(body: Body) -> Iterator[Statement]:
    """Every statement, nested ones too, in no particular order."""
    pending = list(body)
    while pending:
        yield (statement := pending.pop())
        pending += getattr(statement, "body", ())


@dataclass(eq=False, slots=True)
class Function:
    """Holds no reference to its own code object, so that a weak cache can keep it."""

    body: Body  # never falls through
    outer_targets: frozenset[Global | Cell]  # the globals and cells that it assigns to
    outer_reads: Counter[Global | Cell]  # how many statements read each
