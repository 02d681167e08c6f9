"""Checks the rules that `nodes` and `operations` state. A complaint is a compiler bug, never a user's mistake."""

from collections.abc import Sequence

from .nodes import (
    ENDINGS,
    Access,
    Atomic,
    Barrier,
    Block,
    Body,
    Const,
    Fail,
    If,
    Jump,
    Kernel,
    Loop,
    Op,
    Repeat,
    Statement,
    Store,
    Value,
    walk,
)
from .operations import OPERATIONS
from .printer import show
from .types import BOOL, I32, I64, U64, Type


class MalformedKernel(Exception):
    pass


def verify(kernel: Kernel, has_narrow_atomics: bool = False) -> None:
    try:
        _verify_body(kernel, kernel.body, {*kernel.indices, *kernel.lanes, *kernel.params}, set(), None)
        for each in () if has_narrow_atomics else walk(kernel.body):
            if isinstance(each, Atomic) and each.name != "cas" and each.type.size < 4:
                raise MalformedKernel(f"{each.name} does not take {_types(each.args)} on this device")
    except MalformedKernel as error:
        error.add_note(show(kernel))
        raise


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _verify_body(kernel: Kernel, body: Body, visible: set[Value], labels: set[Block], owner: Statement | None) -> None:
    visible = set(visible)
    if owner and not (body and isinstance(body[-1], Repeat if isinstance(owner, Loop) else ENDINGS)):
        raise MalformedKernel(f"the body of {type(owner).__name__} lacks its ending")
    for statement in body:
        what = getattr(statement, "name", type(statement).__name__)
        if not all(isinstance(arg, Const) or arg in visible for arg in statement.args):
            raise MalformedKernel(f"{what} uses a value that it cannot see")
        if isinstance(statement, ENDINGS) and statement is not body[-1]:
            raise MalformedKernel(f"statements follow {what}")
        if not _well_formed(kernel, statement, labels, owner):
            raise MalformedKernel(f"{what} does not take {_types(statement.args)} here")
        match statement:
            case If():
                _verify_body(kernel, statement.body, visible, labels, statement)
            case Loop():
                _verify_body(kernel, statement.body, visible | set(statement.params), labels, statement)
            case Block():
                _verify_body(kernel, statement.body, visible, labels | {statement}, statement)
                visible.update(statement.params)
            case Value():
                visible.add(statement)


def _well_formed(kernel: Kernel, statement: Statement, labels: set[Block], owner: Statement | None) -> bool:
    types = _types(statement.args)
    match statement:
        case Op():
            return _valid_op(statement, types)
        case If():
            return types == [BOOL]
        case Jump():
            return statement.target in labels and types == _types(statement.target.params)
        case Loop():
            return types == _types(statement.params)
        case Repeat():
            return isinstance(owner, Loop) and types == _types(owner.params)
        case Fail():
            return set(types) == {U64}
        case Block():
            return not types
        case Barrier():
            return bool(kernel.lanes)
    return _valid_access(kernel, statement, types)


def _valid_op(op: Op, types: list[Type]) -> bool:
    row, common = OPERATIONS[op.name], types[-1]
    operands = [BOOL, common, common] if op.name == "select" else [common] * row.arity
    if types != operands or common.kind not in row.kinds:
        return False
    if op.name == "cast":
        return op.type not in (BOOL, common)
    if op.name == "bitcast":
        return op.type.bits == common.bits and (op.type.kind == "f") != (common.kind == "f")
    return op.type is (BOOL if row.predicate else common)


def _valid_access(kernel: Kernel, access: Access, types: list[Type]) -> bool:
    element = types[-1] if isinstance(access, Store) else access.type
    if isinstance(access, Atomic):
        adds_floats = access.name == "add" and element.kind == "f" and element.size >= 4
        if not (element.kind in "iu" or adds_floats) or types[1:] != [element] * (1 + (access.name == "cas")):
            return False
    if access.storage.space == "group" and access.storage.type:
        return bool(kernel.lanes) and access.storage.type.size == element.size and types[0] in (I32, I64)
    known = access.storage in kernel.storages if access.storage.space == "global" else access.storage.type is element
    return known and types[0] in (I32, I64)
