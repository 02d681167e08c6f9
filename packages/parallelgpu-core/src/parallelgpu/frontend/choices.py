"""Guesses that the compiler makes at a place in the code, and takes back when later code shows them wrong."""

from collections.abc import Callable
from typing import Any, NoReturn

from .. import ir


class Redo(Exception):
    """Caught by the latest statement that began before `born`, which calls `learn` and is compiled again."""

    def __init__(self, born: int, learn: Callable[[], Any]) -> None:
        self.born, self.learn = born, learn


class Choice:
    """Whether one place takes its second way: memory for registers, or an unrolled loop for a rolled one.

    Get it with `Compiler.choice`. It is taken at most once, so compiling ends.
    """

    def __init__(self) -> None:
        self.born = ir.next_serial()
        self.taken = False

    def take(self) -> NoReturn:
        raise Redo(self.born, lambda: setattr(self, "taken", True))
