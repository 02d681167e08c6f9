"""Shared updates of an element that spans several storages, as the tag and the number of a list's item do."""

from collections import defaultdict
from collections.abc import Collection

from ..ir import NESTING, Block, Body, Const, If, Jump, Kernel, Load, Loop, Op, Storage, Store, Value, walk
from .updates import Updates


def settle_compound_updates(kernel: Kernel, shared: Collection[Storage], updates: Updates) -> set[Storage]:
    """Makes the iterations take turns, unless each storage can be updated alone. Gives the storages concerned."""
    elements = defaultdict[tuple[Storage, Value], list[Load | Store]](list)
    for each in walk(kernel.body):
        if isinstance(each, Load | Store) and each.storage in shared:
            elements[each.storage.whole or each.storage, each.args[0]].append(each)
    concerned = set[Storage]()
    for (whole, _), accesses in elements.items():
        storages, stores = {each.storage for each in accesses}, {each for each in accesses if isinstance(each, Store)}
        if any(store in updates.found for store in stores):
            concerned |= storages - {whole}  # an update reads the tag, if only to check it
        for storage in storages if len(storages) > 1 else ():
            loads = {each for each in accesses if isinstance(each, Load) and each.storage is storage}
            for store in _influenced(kernel.body, set(loads), False) & stores if loads else ():
                if store.storage is not storage:
                    concerned |= storages
                    updates.needs_order |= storage is not whole or not _only_marks(store, updates)
    return concerned


def _only_marks(store: Store, updates: Updates) -> bool:
    """Whether it stores one constant or changes nothing, so that the order of such stores cannot matter."""
    value = store.args[1]
    while isinstance(value, Op) and value.name == "cast":
        value = value.args[0]
    if isinstance(value, Op) and value.name == "select" and store in updates.found:
        return any(isinstance(each, Const) for each in value.args[1:])
    return isinstance(value, Const)


def _influenced(body: Body, tainted: set[Value], is_guarded: bool) -> set[Store]:
    """The stores that depend on tainted values, or on a branch that does."""
    found = set[Store]()
    for statement in body:
        depends = not tainted.isdisjoint(statement.args)
        match statement:
            case Store() if depends or is_guarded:
                found.add(statement)
            case Jump() if depends or is_guarded:
                tainted.update(statement.target.params)
            case Value() if depends:
                tainted.add(statement)
            case If() if depends and not statement.is_check:
                is_guarded = True
        if isinstance(statement, NESTING):
            found |= _influenced(statement.body, tainted, is_guarded)
            is_guarded = is_guarded or _may_leave(statement, tainted)
    return found


def _may_leave(statement: If | Block | Loop, tainted: set[Value]) -> bool:
    """Whether tainted values may decide that control does not go on to the next statement."""
    inside = [statement, *walk(statement.body)]
    branches = any(isinstance(each, If) and not each.is_check and each.args[0] in tainted for each in inside)
    labels = {each for each in inside if isinstance(each, Block)}
    return branches and any(isinstance(each, Jump) and each.target not in labels for each in inside)
