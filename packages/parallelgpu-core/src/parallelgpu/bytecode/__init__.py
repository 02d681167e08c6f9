"""Reads a function's bytecode: `decoder`, then `blocks`, `stack`, `liveness` and `structure`, to give `syntax`."""

import contextlib
import weakref
from collections import Counter
from types import CodeType

from . import syntax
from .blocks import TangledLoopError, bypass_empty_blocks, bypass_idle_instructions, merge_copies, split_into_blocks
from .decoder import decode, names_read, names_used_whole
from .liveness import find_live_registers
from .stack import assign_registers
from .structure import structure

__all__ = ["names_read", "names_used_whole", "parse", "syntax"]

MAX_CODE_BYTES = 400_000  # of one function: some 6,000 lines, which would take a minute to compile

# Keyed by identity, because code objects from different files can compare equal.
_parsed: dict[int, tuple[weakref.ref[CodeType], syntax.Function]] = {}


def parse(code: CodeType) -> syntax.Function:
    """The statements of `code`. What has no translation becomes an `Unsupported` statement on its own path."""
    key = id(code)
    if key not in _parsed:
        forget = _parsed.pop
        _parsed[key] = weakref.ref(code, lambda _: forget(key, None)), _summarised(_translate(code))
    return _parsed[key][1]


def _summarised(body: syntax.Body) -> syntax.Function:
    assignments = [each for each in syntax.walk(body) if isinstance(each, syntax.Assign)]
    targets = frozenset(each.target for each in assignments if not isinstance(each.target, str))
    reads = Counter(each.source for each in assignments if isinstance(each.source, syntax.Global | syntax.Cell))
    return syntax.Function(body, targets, reads)


def _translate(code: CodeType) -> syntax.Body:
    if len(code.co_code) > MAX_CODE_BYTES:
        construct = f"a function with more than {MAX_CODE_BYTES} bytes of bytecode"
        return [syntax.Unsupported(code.co_firstlineno, construct, "Split the work over several parallel loops.")]
    # Copies that CPython optimised differently would merge only in part. The flow as compiled then serves instead.
    for merging in (True, False):
        instructions = decode(code)
        bypass_idle_instructions(instructions)
        if merging:
            merge_copies(instructions)
        blocks = split_into_blocks(instructions[0])
        with contextlib.suppress(TangledLoopError):
            assign_registers(blocks, code)
            bypass_empty_blocks(blocks)
            find_live_registers(blocks)
            return structure(blocks[0])
    return [syntax.Unsupported(code.co_firstlineno, "a jump into the middle of a loop", "Simplify the loop.")]
