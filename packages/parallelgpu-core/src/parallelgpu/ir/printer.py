"""The IR as text, with names that are stable from run to run."""

from collections.abc import Iterable, Iterator

from .nodes import NESTING, Atomic, Block, Body, Const, Jump, Kernel, Load, Loop, Op, Statement, Storage, Store, Value


def show(kernel: Kernel) -> str:
    return "\n".join(_Printer().lines(kernel))


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value | Block | Storage, str] = {}

    def name(self, node: Value | Block | Storage) -> str:
        if isinstance(node, Const):
            return f"{node.value!r}:{node.type}"
        sigil = "%" if isinstance(node, Value) else "@" if isinstance(node, Storage) else "^"
        return self.names.setdefault(node, f"{sigil}{len(self.names)}")

    def uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def defines(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {value.type}" for value in values)

    def lines(self, kernel: Kernel) -> Iterator[str]:
        yield f"kernel {kernel.name!r} ({self.defines(kernel.indices)})"
        for lane, extent in kernel.lanes.items():
            yield f"  lane {self.defines([lane])} below {extent}"
        for param in kernel.params:
            yield f"  param {self.defines([param])}  # {param.name!r}"
        for storage in kernel.storages + kernel.private_storages() + kernel.group_storages():
            size = f" {storage.type}[{storage.count}]" if storage.type else ""
            own = " own updates" * (storage in kernel.own_updates)
            yield f"  {storage.space} {self.name(storage)}{size}{own}  # {storage.name!r}"
        yield from self.body(kernel.body, "  ")

    def body(self, body: Body, indent: str) -> Iterator[str]:
        for statement in body:
            result = f"{self.defines([statement])} = " if isinstance(statement, Value) else ""
            yield f"{indent}{result}{self.head(statement)} {self.uses(statement.args)}".rstrip()
            if isinstance(statement, NESTING):
                yield from self.body(statement.body, indent + "  ")

    def head(self, statement: Statement) -> str:
        word = type(statement).__name__.lower()
        match statement:
            case Op():
                return statement.name + " exact" * statement.exact
            case Atomic():
                return f"{word} {statement.name} {self.name(statement.storage)}"
            case Load() | Store():
                return f"{word} {self.name(statement.storage)}"
            case Block():
                return f"{word} {self.name(statement)} ({self.defines(statement.params)})"
            case Loop():
                return f"{word} ({self.defines(statement.params)})"
            case Jump():
                return f"{word} {self.name(statement.target)}"
        return word
