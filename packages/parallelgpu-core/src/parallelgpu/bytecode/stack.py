"""Runs each block on a stack of operands instead of values, which turns its instructions into statements."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from . import intrinsics
from .blocks import BasicBlock, Branch, NextItem, TangledLoopError
from .instructions import FunctionPart, Instruction, Marker, Op
from .syntax import Assign, Call, Cell, Global, Literal, MakeFunction, Operand, Raise, Return, Unsupported, Yield

_NONE = Literal(None)
_NEGATION = operator.not_, 1, range(1)


class _Hidden(NamedTuple):
    """While this is on the stack, `name` means a comprehension's own variable, whose register is `alias`."""

    name: str
    alias: str


_Definition: TypeAlias = Assign | Call | MakeFunction | NextItem
_Variable: TypeAlias = str | Cell | Global
_Stack: TypeAlias = list[Any]  # of Operand, Marker or _Hidden; CPython's compiler guarantees which is where


def assign_registers(blocks: list[BasicBlock], code: CodeType) -> None:
    """Fills in each block's statements and ending."""
    machine = _Machine(code)
    arrivals: dict[BasicBlock, list[tuple[BasicBlock, _Stack]]] = defaultdict(list)
    on_entry: dict[BasicBlock, _Stack] = {}
    for block in blocks:
        machine.enter(block, arrivals.pop(block, []))
        on_entry[block] = machine.stack.copy()
        machine.run()
        for index, successor in enumerate(block.successors):
            item = [block.ending.target] if isinstance(block.ending, NextItem) and index == 0 else []
            stack = machine.stack + item
            if successor not in on_entry:
                arrivals[successor].append((block, stack))
            elif stack != on_entry[successor]:
                raise TangledLoopError


def _is_local(slot: object) -> bool:
    return isinstance(slot, str) and not slot.startswith("$")


def _calls(statement: object, function: Callable[..., Any]) -> bool:
    return (
        isinstance(statement, Call) and isinstance(statement.function, Literal) and statement.function.value is function
    )


class _Machine:
    """Has a method for each Op, of the same name."""

    block: BasicBlock
    instruction: Instruction
    function: MakeFunction  # the latest

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.stack: _Stack = []
        self.line = code.co_firstlineno
        self.numbers = itertools.count(1)
        self.loop: NextItem | None = None  # the loop whose body this block starts
        self.has_hidden_names = False

    def enter(self, block: BasicBlock, arrivals: list[tuple[BasicBlock, _Stack]]) -> None:
        self.block, self.line = block, block.line
        self.stack = self._join(arrivals)
        before = arrivals[0][0].ending if len(arrivals) == 1 else None
        self.loop = before if isinstance(before, NextItem) else None
        if (first := block.instructions[0]).op is Op.FOR:
            block.ending = NextItem(self.line, self._temporary(), self.stack[-1], first.arg)
            self.stack[-1] = Marker.ITERATOR
        if block.starts_loop:
            self._protect_from_loop(arrivals)

    def run(self) -> None:
        for instruction in self.block.instructions:
            self.instruction, self.line = instruction, instruction.line
            _METHODS[instruction.op](self, instruction.arg)

    def _join(self, arrivals: list[tuple[BasicBlock, _Stack]]) -> _Stack:
        """A slot that differs between the ways in gets a register, which each of them sets."""
        if len(arrivals) == 1:
            return arrivals[0][1]
        columns = zip(*(stack for _, stack in arrivals), strict=False)
        return [
            column[0] if len(set(column)) == 1 else self._set_on_arrival(arrivals, depth)
            for depth, column in enumerate(columns)
        ]

    def _protect_from_loop(self, arrivals: list[tuple[BasicBlock, _Stack]]) -> None:
        """A comprehension's `:=` may overwrite a local that waits on the stack beneath its loop."""
        for depth, slot in enumerate(self.stack):
            if _is_local(slot):
                self.stack[depth] = self._set_on_arrival(arrivals, depth)

    def _set_on_arrival(self, arrivals: list[tuple[BasicBlock, _Stack]], depth: int) -> str:
        register = self._temporary()
        for source, stack in arrivals:
            source.statements.append(Assign(source.instructions[-1].line, register, stack[depth]))
        return register

    def _temporary(self) -> str:
        return f"${next(self.numbers)}"

    def _take(self, count: int) -> _Stack:
        start = len(self.stack) - count
        taken = self.stack[start:]
        del self.stack[start:]
        return taken

    def _read(self, source: Operand | Cell | Global) -> str:
        target = self._temporary()
        self.block.statements.append(Assign(self.line, target, source))
        return target

    def _result_of(self, function: Callable[..., Any], *args: Operand) -> str:
        target = self._temporary()
        self.block.statements.append(Call(self.line, target, Literal(function), args))
        return target

    def _resolve(self, variable: _Variable) -> _Variable:
        if self.has_hidden_names:
            for slot in reversed(self.stack):
                if isinstance(slot, _Hidden):
                    if variable == slot.name:
                        return slot.alias
                    if variable == Cell(slot.name):
                        return Cell(slot.alias)
        return variable

    def _save_before_writing(self, variable: _Variable) -> None:
        if isinstance(variable, str) and variable in self.stack:
            saved = self._read(variable)
            self.stack = [saved if slot == variable else slot for slot in self.stack]

    def _index_of_definition(self, operand: Operand) -> int | None:
        """Where this block computes a temporary, if it does."""
        if isinstance(operand, str) and not _is_local(operand):
            for index in reversed(range(len(self.block.statements))):
                if getattr(self.block.statements[index], "target", None) == operand:
                    return index
        return None

    def _retract(self, operand: Operand) -> tuple[Operand, ...]:
        """Removes the statements that compute a temporary. Returns the arguments of the last, if it is a call."""
        index = self._index_of_definition(operand)
        if index is None or not isinstance(statement := self.block.statements.pop(index), Call):
            return ()
        for used in (statement.function, *statement.args):
            self._retract(used)
        return statement.args

    def nothing(self, _: None) -> None:
        pass

    def push(self, slot: Literal | Marker) -> None:
        self.stack.append(slot)

    def pop(self, _: None) -> None:
        slot = self.stack.pop()
        if _is_local(slot) and self.instruction is not self.block.instructions[0]:
            self._read(slot)  # a name alone is a statement, which fails if the name is unbound

    def copy(self, depth: int) -> None:
        self.stack.append(self.stack[-depth])

    def swap(self, depth: int) -> None:
        self.stack[-1], self.stack[-depth] = self.stack[-depth], self.stack[-1]

    def load(self, variable: _Variable) -> None:
        variable = self._resolve(variable)
        self.stack.append(variable if isinstance(variable, str) else self._read(variable))

    def store(self, variable: _Variable) -> None:
        value = self.stack.pop()
        if isinstance(value, _Hidden):
            return
        variable = self._resolve(variable)
        self._save_before_writing(variable)
        latest = self.block.statements[-1] if self.block.statements else self.loop
        is_only_use = not _is_local(value) and value not in self.stack
        if isinstance(variable, str) and is_only_use and isinstance(latest, _Definition) and latest.target == value:
            latest.target = variable
        else:
            self.block.statements.append(Assign(self.line, variable, value))

    def delete(self, variable: _Variable) -> None:
        self._read(variable)  # deleting an unbound name fails
        self.block.statements.append(Assign(self.line, variable, None))

    def hide(self, name: str) -> None:
        self.has_hidden_names = True
        hidden = _Hidden(name, f"{name}.{next(self.numbers)}")
        self.stack.append(hidden)
        self.block.statements.append(Assign(self.line, hidden.alias, None))

    def apply(self, arg: tuple[Callable[..., Any], int, tuple[int | Literal, ...]]) -> None:
        function, count, order = arg
        taken = self._take(count)
        self.stack.append(
            self._result_of(function, *[taken[each] if isinstance(each, int) else each for each in order])
        )

    def call(self, arg: tuple[int, tuple[str, ...]]) -> None:
        count, keywords = arg
        function, *args = (slot for slot in self._take(count + 2) if slot is not Marker.EMPTY)
        if not args and self._is_super(function):
            first = self.code.co_varnames[0]
            args = [self._read(Cell("__class__")), self._read(Cell(first)) if first in self.code.co_cellvars else first]
        self.stack.append(self._temporary())
        self.block.statements.append(Call(self.line, self.stack[-1], function, tuple(args), keywords))

    def _is_super(self, function: Operand) -> bool:
        if "__class__" not in self.code.co_freevars or not self.code.co_argcount or not self.block.statements:
            return False
        latest = self.block.statements[-1]
        return isinstance(latest, Assign) and (latest.target, latest.source) == (function, Global("super"))

    def call_starred(self, has_keywords: bool) -> None:
        function, args, *keywords = (slot for slot in self._take(3 + has_keywords) if slot is not Marker.EMPTY)
        self.stack.append(self._result_of(intrinsics.call_starred, function, args, *(keywords or [_NONE])))

    def to_bool(self, _: None) -> None:
        user = self.instruction.next
        if user is None or not (user.op is Op.BRANCH or (user.op is Op.APPLY and user.arg == _NEGATION)):
            self.stack.append(self._result_of(bool, self.stack.pop()))

    def unpack(self, arg: tuple[int, int | None]) -> None:
        before, after = arg
        if after is None:
            count, items = before, self._result_of(intrinsics.unpack, self.stack.pop(), Literal(before))
        else:
            count = before + 1 + after
            items = self._result_of(intrinsics.unpack_starred, self.stack.pop(), Literal(before), Literal(after))
        self.stack += reversed([self._result_of(operator.getitem, items, Literal(index)) for index in range(count)])

    def add_to(self, arg: tuple[Callable[..., Any], int, int]) -> None:
        method, count, depth = arg
        values = self._take(count)
        collection = self.stack[-depth]
        latest = self.block.statements[-1] if self.block.statements else None
        if (
            method is list.extend
            and isinstance(values[0], Literal)
            and isinstance(values[0].value, tuple)
            and isinstance(latest, Call)
            and latest.target == collection
        ):  # CPython builds `[1, 2, 3]` from a constant tuple
            latest.args += tuple(map(Literal, values[0].value))
        else:
            self._result_of(method, collection, *values)

    def merge(self, depth: int) -> None:
        update = self.stack.pop()
        self.stack[-depth] = self._result_of(operator.or_, self.stack[-depth], update)

    def list_to_tuple(self, _: None) -> None:
        """`(a, *b)` is built as a list. Where that has no branches, it is built again from tuples."""
        items = self.stack.pop()
        start = self._index_of_definition(items)
        if start is None:
            self.stack.append(self._result_of(tuple, items))
            return
        statements = self.block.statements[start:]
        del self.block.statements[start:]
        joined = items
        for statement in statements:
            if isinstance(statement, Call) and statement.target == items:
                joined = self._result_of(intrinsics.make_tuple, *statement.args)
            elif isinstance(statement, Call) and statement.args[:1] == (items,):
                convert = tuple if _calls(statement, list.extend) else intrinsics.make_tuple
                joined = self._result_of(operator.add, joined, self._result_of(convert, statement.args[1]))
            else:
                self.block.statements.append(statement)
        self.stack.append(joined)

    def make_function(self, _: None) -> None:
        self.function = MakeFunction(self.line, self._temporary(), self.stack.pop().value, _NONE, _NONE)
        self.block.statements.append(self.function)
        self.stack.append(self.function.target)

    def set_function_part(self, part: FunctionPart) -> None:
        value = self.stack.pop(-2)
        if part is FunctionPart.DEFAULTS:
            self.function.defaults = value
        elif part is FunctionPart.KEYWORD_DEFAULTS:
            self.function.keyword_defaults = value
        elif part is FunctionPart.ANNOTATIONS:
            self._retract(value)
        elif (cells := tuple(map(str, self._retract(value)))) != self.function.code.co_freevars:
            self.function.code = self.function.code.replace(co_freevars=cells)  # some are a comprehension's aliases

    def yield_(self, each: bool) -> None:
        self.block.statements.append(Yield(self.line, self.stack.pop(), each))

    def branch(self, _: None) -> None:
        self.block.ending = Branch(self.line, self.stack.pop())

    def for_(self, _: int) -> None:
        """Was done on entering the block, so that the stack is the same in every round."""

    def return_(self, _: None) -> None:
        self.block.ending = Return(self.line, self.stack.pop())

    def raise_(self, _: None) -> None:
        self.block.ending = Raise(self.line, self.stack.pop())

    def refuse(self, arg: tuple[str, str]) -> None:
        self.block.ending = Unsupported(self.line, *arg)


_METHODS: dict[Op, Callable[[_Machine, Any], None]] = {
    op: getattr(_Machine, op.name.lower(), None) or getattr(_Machine, f"{op.name.lower()}_") for op in Op
}
