"""Turns the opcodes of CPython 3.11 to 3.14 into `instructions`. No other module knows an opcode or a version."""

import dis
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from ..errors import CompileError
from . import intrinsics
from .instructions import FunctionPart, Instruction, Marker, Op
from .syntax import Cell, Global, Literal

VERSION = sys.version_info[:2]
_SUPPORTED = ((3, 11), (3, 12), (3, 13), (3, 14))

Step: TypeAlias = tuple[Op, Any]


class _Opcode(NamedTuple):
    name: str
    arg: int
    offset: int  # in code units, of its first EXTENDED_ARG if it has any


def _apply(function: Callable[..., Any], count: int, order: Sequence[int | Literal] | None = None) -> Step:
    return Op.APPLY, (function, count, range(count) if order is None else order)


def _refuse(construct: str, advice: str) -> list[Step]:
    return [(Op.REFUSE, (construct, advice))]


_POP: Step = Op.POP, None
_COPY_TOP: Step = Op.COPY, 1
_SWAP_TOP: Step = Op.SWAP, 2
_EMPTY: Step = Op.PUSH, Marker.EMPTY
_NONE: Step = Op.PUSH, Literal(None)
_NOT = _apply(operator.not_, 1)
_SET_ITEM = [_apply(operator.setitem, 3, (1, 2, 0)), _POP]

_TRY = _refuse("a `try` statement", "Test for the condition with `if`, or catch the exception around the whole loop.")
_WITH = _refuse("a `with` statement", "Put the `with` around the whole loop.")
_IMPORT = _refuse("an `import` statement", "Import it outside the function.")
_ASYNC = _refuse("`async` or `await`", "Use a plain function.")
_CLASS = _refuse("a class definition", "Define the class outside the function.")
_TYPE_SYNTAX = _refuse("a `type` statement or type parameter", "Declare it outside the function.")
_TEMPLATE = _refuse("a template string", "Use an f-string.")

_BINARY = (
    *("add", "and_", "floordiv", "lshift", "matmul", "mul", "mod", "or_", "pow", "rshift", "sub", "truediv", "xor"),
    *("iadd", "iand", "ifloordiv", "ilshift", "imatmul", "imul", "imod", "ior", "ipow", "irshift", "isub", "itruediv"),
    *("ixor", "getitem"),
)
_BINARY_STEPS = [[_apply(getattr(operator, name), 2)] for name in _BINARY]
_COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge
_CONVERSIONS = {1: str, 2: repr, 3: ascii}
_COMMON_CONSTANTS = [Literal(value) for value in (AssertionError, NotImplementedError, tuple, all, any)]
_FUNCTION_PARTS = {
    16: FunctionPart.ANNOTATIONS,
    8: FunctionPart.CLOSURE,
    4: FunctionPart.ANNOTATIONS,
    2: FunctionPart.KEYWORD_DEFAULTS,
    1: FunctionPart.DEFAULTS,
}
_DISPLAYS: dict[str, Callable[..., Any]] = {
    "BUILD_TUPLE": intrinsics.make_tuple,
    "BUILD_LIST": intrinsics.make_list,
    "BUILD_SET": intrinsics.make_set,
    "BUILD_STRING": intrinsics.make_text,
    "BUILD_SLICE": slice,
}
_ADDITIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "LIST_APPEND": (list.append, 1),
    "LIST_EXTEND": (list.extend, 1),
    "SET_ADD": (set.add, 1),
    "SET_UPDATE": (set.update, 1),
    "MAP_ADD": (operator.setitem, 2),
}
_ON_LOCALS = {
    "LOAD_FAST": Op.LOAD,
    "LOAD_FAST_CHECK": Op.LOAD,
    "LOAD_FAST_BORROW": Op.LOAD,
    "LOAD_CLOSURE": Op.LOAD,
    "LOAD_FAST_AND_CLEAR": Op.HIDE,
    "STORE_FAST": Op.STORE,
    "DELETE_FAST": Op.DELETE,
}
_ON_TWO_LOCALS = {
    "LOAD_FAST_LOAD_FAST": (Op.LOAD, Op.LOAD),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": (Op.LOAD, Op.LOAD),
    "STORE_FAST_LOAD_FAST": (Op.STORE, Op.LOAD),
    "STORE_FAST_STORE_FAST": (Op.STORE, Op.STORE),
}
_ON_CELLS = {"LOAD_DEREF": Op.LOAD, "STORE_DEREF": Op.STORE, "DELETE_DEREF": Op.DELETE}
# `yield from` is one step here, so its SEND only skips the loop that CPython makes of it.
_JUMPS = frozenset({"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "SEND"})
_NO_EFFECT = ("NOP", "RESUME", "PRECALL", "KW_NAMES", "NOT_TAKEN", "MAKE_CELL", "COPY_FREE_VARS", "GET_ITER", "END_FOR")

# Opcodes whose meaning does not depend on their argument.
_FIXED: dict[str, list[Step]] = {
    **{name: [] for name in (*_NO_EFFECT, *_JUMPS)},
    "POP_TOP": [_POP],
    "POP_ITER": [_POP],
    "PUSH_NULL": [_EMPTY],
    "LOAD_ASSERTION_ERROR": [(Op.PUSH, _COMMON_CONSTANTS[0])],
    "TO_BOOL": [(Op.TO_BOOL, None)],
    "UNARY_NOT": [_NOT],
    "UNARY_NEGATIVE": [_apply(operator.neg, 1)],
    "UNARY_POSITIVE": [_apply(operator.pos, 1)],
    "UNARY_INVERT": [_apply(operator.invert, 1)],
    "BINARY_SUBSCR": [_apply(operator.getitem, 2)],
    "BINARY_SLICE": [_apply(slice, 2), _apply(operator.getitem, 2)],
    "STORE_SUBSCR": _SET_ITEM,
    "STORE_SLICE": [_apply(slice, 2), *_SET_ITEM],
    "DELETE_SUBSCR": [_apply(operator.delitem, 2), _POP],
    "LIST_TO_TUPLE": [(Op.LIST_TO_TUPLE, None)],
    "FORMAT_SIMPLE": [_apply(format, 1)],
    "FORMAT_WITH_SPEC": [_apply(format, 2)],
    "GET_LEN": [_COPY_TOP, _apply(len, 1)],
    "MATCH_SEQUENCE": [_COPY_TOP, _apply(intrinsics.is_sequence, 1)],
    "FOR_ITER": [(Op.FOR, None)],
    "RETURN_VALUE": [(Op.RETURN, None)],
    "MATCH_MAPPING": _refuse("a mapping pattern", "Test with `if` and `in`."),
    "BEFORE_WITH": _WITH,
    "LOAD_SPECIAL": _WITH,
    "IMPORT_NAME": _IMPORT,
    "LOAD_BUILD_CLASS": _CLASS,
    "END_SEND": [],
    "BUILD_TEMPLATE": _TEMPLATE,
    "BUILD_INTERPOLATION": _TEMPLATE,
    "CALL_INTRINSIC_2": _TYPE_SYNTAX,
}
_INTRINSICS = {5: _FIXED["UNARY_POSITIVE"], 6: _FIXED["LIST_TO_TUPLE"]}

# Each conditional jump: the steps that leave its condition on the stack, and the truth on which it jumps.
_IS_NONE = [_NONE, _apply(operator.is_, 2)]
_BRANCHES: dict[str, tuple[list[Step], bool]] = {
    "JUMP_IF_TRUE_OR_POP": ([_COPY_TOP], True),
    "JUMP_IF_FALSE_OR_POP": ([_COPY_TOP], False),
    **{
        f"POP_JUMP_{direction}IF_{test}": meaning
        for direction in ("", "FORWARD_", "BACKWARD_")
        for test, meaning in {
            "TRUE": ([], True),
            "FALSE": ([], False),
            "NONE": (_IS_NONE, True),
            "NOT_NONE": (_IS_NONE, False),
        }.items()
    },
}
_FIXED.update({name: [*steps, (Op.BRANCH, None)] for name, (steps, _) in _BRANCHES.items()})
_ENDINGS = frozenset({Op.RETURN, Op.RAISE, Op.REFUSE})


def decode(code: CodeType) -> list[Instruction]:
    """The instructions of `code`, linked to their successors. The first is the entry."""
    if VERSION not in _SUPPORTED or sys.implementation.name != "cpython":
        running = f"{sys.implementation.name} {VERSION[0]}.{VERSION[1]}"
        raise CompileError(f"the bytecode of {running} is not supported", "Use CPython 3.11 to 3.14.")
    return _Decoder(code).decode()


def names_read(code: CodeType) -> list[str]:
    """The globals and attributes that `code` does not merely set."""
    return [x.argval for x in dis.get_instructions(code) if x.opcode in dis.hasname and x.opname != "STORE_ATTR"]


def names_used_whole(code: CodeType) -> Iterator[str]:
    """The variables and attributes whose value `code` uses other than to reach an attribute of it."""
    cells = code.co_cellvars + code.co_freevars
    for load, use in pairwise(dis.get_instructions(code)):
        is_for_closure = load.opname in _ON_LOCALS and load.argval in cells
        if "LOAD" in load.opname and load.opname != "LOAD_CONST" and not is_for_closure:
            names = load.argval if load.opname in _ON_TWO_LOCALS else (load.argval,)
            yield from names[:-1] if use.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") else names


def _read_opcodes(code: CodeType) -> list[_Opcode]:
    """Several times faster than `dis.get_instructions`, which also formats every argument."""
    opcodes = []
    data, prefix, start = code.co_code, 0, None
    for offset, number in enumerate(data[::2]):
        if not number:  # an inline cache
            continue
        arg = prefix | data[2 * offset + 1]
        start = offset if start is None else start
        if number == dis.EXTENDED_ARG:
            prefix = arg << 8
        else:
            opcodes.append(_Opcode(dis.opname[number], arg, start))
            prefix, start = 0, None
    return opcodes


def _offsets_under_try(code: CodeType) -> set[int]:
    """Generators and inlined comprehensions have handlers too, but only a `try` or `with` looks at the exception."""
    if not code.co_exceptiontable:
        return set()
    return {
        offset
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        if dis.opname[code.co_code[entry.target]] == "PUSH_EXC_INFO"
        for offset in range(entry.start // 2, entry.end // 2)
    }


class _Decoder:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.opcodes = _read_opcodes(code)
        self.constants = [Literal(value) for value in code.co_consts]
        self.names = [Literal(name) for name in code.co_names]
        self.integers: dict[int, Literal] = {}
        cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
        self.variables = code.co_varnames + cells + code.co_freevars

    def decode(self) -> list[Instruction]:
        positions = list(self.code.co_positions())
        under_try = _offsets_under_try(self.code)
        instructions: list[Instruction] = []
        first_at: dict[int, Instruction] = {}
        jumps: list[tuple[int, Instruction]] = []
        line = self.code.co_firstlineno
        previous = None
        for index, (name, arg, offset) in enumerate(self.opcodes):
            position = positions[offset]
            line = position[0] or line
            steps = _TRY if offset in under_try else _FIXED.get(name)
            if steps is None:
                steps = self._steps(name, arg, index)
            start = len(instructions)
            for op, argument in steps or [(Op.NOTHING, None)]:
                instruction = Instruction(op, argument, offset, line, position)
                if previous is not None:
                    previous.next = instruction
                previous = None if op in _ENDINGS else instruction
                instructions.append(instruction)
            first_at[offset] = instructions[start]
            if previous is not None and (name in _JUMPS or name in _BRANCHES or name == "FOR_ITER"):
                jumps.append((index, previous))
        for index, instruction in jumps:
            name, arg, _ = self.opcodes[index]
            # A jump counts from the end of its inline caches. Only a backward jump can be the last opcode.
            end = self.opcodes[index + 1].offset if index + 1 < len(self.opcodes) else len(positions)
            instructions += _link(instruction, name, first_at[end - arg if "BACKWARD" in name else end + arg])
        return instructions

    def _steps(self, name: str, arg: int, index: int) -> list[Step]:
        if name in _ON_LOCALS:
            return [(_ON_LOCALS[name], self.variables[arg])]
        if name in _ON_CELLS:
            return [(_ON_CELLS[name], Cell(self.variables[arg]))]
        if name in _ON_TWO_LOCALS:
            first, second = _ON_TWO_LOCALS[name]
            return [(first, self.variables[arg >> 4]), (second, self.variables[arg & 15])]
        if name in _DISPLAYS:
            return [_apply(_DISPLAYS[name], arg)]
        if name == "MATCH_CLASS":
            return [_apply(intrinsics.match_class, 3, (0, 1, Literal(arg), 2))]
        if name in _ADDITIONS:
            return [(Op.ADD_TO, (*_ADDITIONS[name], arg))]
        return (
            self._access(name, arg)
            or _operation(name, arg)
            or self._call_or_exit(name, arg, index)
            or _refuse(f"the operation {name}", "Compute this outside the loop.")
        )

    def _access(self, name: str, arg: int) -> list[Step] | None:
        match name:
            case "LOAD_CONST":
                return [(Op.PUSH, self.constants[arg])]
            case "LOAD_SMALL_INT":
                return [(Op.PUSH, self.integers.setdefault(arg, Literal(arg)))]
            case "LOAD_COMMON_CONSTANT":
                return [(Op.PUSH, _COMMON_CONSTANTS[arg])]
            case "LOAD_GLOBAL":
                return _as_callee([(Op.LOAD, Global(self.code.co_names[arg >> 1]))], arg & 1)
            case "STORE_GLOBAL":
                return [(Op.STORE, Global(self.code.co_names[arg]))]
            case "DELETE_GLOBAL":
                return [(Op.DELETE, Global(self.code.co_names[arg]))]
            case "LOAD_METHOD":
                return _as_callee([self._attribute(arg)], 1)
            case "LOAD_ATTR" if VERSION == (3, 11):
                return [self._attribute(arg)]
            case "LOAD_ATTR":
                return _as_callee([self._attribute(arg >> 1)], arg & 1)
            case "LOAD_SUPER_ATTR":
                return _as_callee([(Op.CALL, (1, ())), self._attribute(arg >> 2)], arg & 1)
            case "STORE_ATTR":
                return [_apply(setattr, 2, (1, self.names[arg], 0)), _POP]
            case "DELETE_ATTR":
                return [_apply(delattr, 1, (0, self.names[arg])), _POP]
        return None

    def _attribute(self, name_index: int) -> Step:
        return _apply(getattr, 1, (0, self.names[name_index]))

    def _call_or_exit(self, name: str, arg: int, index: int) -> list[Step] | None:
        match name:
            case "CALL":
                before = self.opcodes[index - (2 if VERSION == (3, 11) else 1)]  # 3.11 has a PRECALL in between
                return [(Op.CALL, (arg, self.code.co_consts[before.arg] if before.name == "KW_NAMES" else ()))]
            case "CALL_KW":
                return [_POP, (Op.CALL, (arg, self._constant_before(index)))]
            case "CALL_FUNCTION_EX":
                return [(Op.CALL_STARRED, VERSION >= (3, 14) or bool(arg & 1))]
            case "BUILD_CONST_KEY_MAP":
                keys = self._constant_before(index)
                order = tuple(part for slot, key in enumerate(keys) for part in (Literal(key), slot))
                return [_POP, _apply(intrinsics.make_dict, arg, order)]
            case "MAKE_FUNCTION":
                return [(Op.MAKE_FUNCTION, None), *(_function_parts(arg) if VERSION < (3, 13) else ())]
            case "SET_FUNCTION_ATTRIBUTE":
                return _function_parts(arg)
            case "RETURN_GENERATOR":
                return [_EMPTY] if self.code.co_flags & inspect.CO_GENERATOR else _ASYNC
            case "YIELD_VALUE" if self.opcodes[index + 2].name == "POP_TOP":  # after a RESUME
                return [(Op.YIELD, False), _EMPTY]
            case "GET_YIELD_FROM_ITER" if self._drops_what_is_sent(index):
                return [(Op.YIELD, True)]
            case "YIELD_VALUE" | "GET_YIELD_FROM_ITER":
                return _refuse("the value of a `yield` expression", "Make `yield` a statement of its own.")
            case "RETURN_CONST":
                return [(Op.PUSH, self.constants[arg]), (Op.RETURN, None)]
            case "RAISE_VARARGS" if arg:
                return [*[_POP] * (arg - 1), (Op.RAISE, None)]
            case "RAISE_VARARGS":
                return _refuse("a bare `raise`", "Name the exception to raise.")
        return None

    def _drops_what_is_sent(self, index: int) -> bool:
        loop = {"LOAD_CONST", "SEND", "YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "END_SEND"}
        return next(each.name for each in self.opcodes[index + 1 :] if each.name not in loop) == "POP_TOP"

    def _constant_before(self, index: int) -> Any:
        return self.code.co_consts[self.opcodes[index - 1].arg]


def _operation(name: str, arg: int) -> list[Step] | None:
    match name:
        case "BINARY_OP":
            return _BINARY_STEPS[arg]
        case "COMPARE_OP" if VERSION < (3, 13):
            return [_apply(_COMPARISONS[arg if VERSION == (3, 11) else arg >> 4], 2)]
        case "COMPARE_OP":
            return [_apply(_COMPARISONS[arg >> 5], 2), *(_FIXED["TO_BOOL"] if arg & 16 else ())]
        case "IS_OP":
            return [_apply(operator.is_not if arg else operator.is_, 2)]
        case "CONTAINS_OP":
            return [_apply(operator.contains, 2, (1, 0)), *[_NOT] * arg]
        case "COPY":
            return [(Op.COPY, arg)]
        case "SWAP":
            return [(Op.SWAP, arg)]
        case "UNPACK_SEQUENCE":
            return [(Op.UNPACK, (arg, None))]
        case "UNPACK_EX":
            return [(Op.UNPACK, (arg & 255, arg >> 8))]
        case "BUILD_MAP":
            return [_apply(intrinsics.make_dict, 2 * arg)]
        case "DICT_MERGE" | "DICT_UPDATE":
            return [(Op.MERGE, arg)]
        case "CONVERT_VALUE":
            return [_apply(_CONVERSIONS[arg], 1)]
        case "FORMAT_VALUE":
            convert = [_apply(_CONVERSIONS[arg & 3], 1)] if arg & 3 else []
            has_spec = arg & 4
            return [_SWAP_TOP, *convert, _SWAP_TOP, _apply(format, 2)] if has_spec else [*convert, _apply(format, 1)]
        case "CALL_INTRINSIC_1":
            return _INTRINSICS.get(arg, _TYPE_SYNTAX)
    return None


def _as_callee(steps: list[Step], is_callee: int) -> list[Step]:
    """A callee takes two slots. Methods are bound here, so one slot is always empty."""
    if not is_callee:
        return steps
    return [*steps, _EMPTY] if VERSION >= (3, 13) else [*steps, _EMPTY, _SWAP_TOP]


def _function_parts(flags: int) -> list[Step]:
    return [(Op.SET_FUNCTION_PART, part) for flag, part in _FUNCTION_PARTS.items() if flags & flag]


def _link(jump: Instruction, name: str, target: Instruction) -> list[Instruction]:
    """Points a jump at its target, and returns any instruction that had to be put on an edge."""
    if name in _JUMPS:
        jump.next = target
        return []
    added = []
    if name == "FOR_ITER":
        jump.arg = target.offset
        if VERSION < (3, 13):  # these versions drop the iterator as part of the jump
            target = Instruction(Op.POP, None, target.offset, jump.line, jump.position, target)
            added.append(target)
    elif name.endswith("_OR_POP"):
        jump.next = Instruction(Op.POP, None, jump.offset, jump.line, jump.position, jump.next)
        added.append(jump.next)
    jumps_if_true = name in _BRANCHES and _BRANCHES[name][1]
    jump.next, jump.other = (target, jump.next) if jumps_if_true else (jump.next, target)
    return added
