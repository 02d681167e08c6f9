"""Room for the compiler's recursion, and for the many objects that it makes."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import CompileError

_STACK_FRAMES = 6000  # the compiler's own, for the deepest nesting that it accepts
_YOUNG_OBJECTS = 200_000  # between collections; at Python's default, these take a quarter of a long compilation


class _Limit:
    """All threads share these limits, so the first to come raises them and the last to leave puts them back."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.users = self.usual = self.raised = self.young = 0

    def enter(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.usual = sys.getrecursionlimit()
                self.raised = min(self.usual + _STACK_FRAMES, 2**31 - 1)
                sys.setrecursionlimit(self.raised)
                self.young = gc.get_threshold()[0]
                gc.set_threshold(self.young and _YOUNG_OBJECTS)

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users and sys.getrecursionlimit() == self.raised:
                sys.setrecursionlimit(self.usual)
            if not self.users and gc.get_threshold()[0] == _YOUNG_OBJECTS:
                gc.set_threshold(self.young)


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.RLock()))


@contextmanager
def deep_stack() -> Iterator[None]:
    """Python frames take no room on the C stack, so the limit can safely rise."""
    _limit.enter()
    try:
        yield
    except RecursionError:
        raise CompileError("the loop body nests too deeply", "Split it over several loops.") from None
    finally:
        _limit.leave()
