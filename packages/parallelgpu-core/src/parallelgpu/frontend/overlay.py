"""Bounds the private memory of an iteration, once the whole body is compiled.

Storages that are never in use together become one. If that is not enough, lists and arrays get less room each.
"""

from collections.abc import Iterable
from itertools import count

from .. import ir
from ..errors import CapacityError
from .compiler import Compiler
from .scratch import Shelf, shelves_in_use

MAX_RESERVED = 8  # times `scratch_bytes`


def affordable_room(c: Compiler) -> int:
    """`c.room_bytes` if the body now keeps to the bound, or else a smaller one to compile it again with."""
    shelves = {each.leader for each in c.choices() if isinstance(each, Shelf)}
    owners = {storage: shelf for shelf in shelves for storage in shelf.storages()}
    if _size(owners) <= 2 * c.scratch_bytes:
        return c.room_bytes
    spans, shared = _spans(c, owners), dict[ir.Storage, ir.Storage]()
    fixed, elastic = (
        _overlay({each: span for each, span in spans.items() if owners[each].is_elastic == is_elastic}, shared)
        for is_elastic in (False, True)
    )
    budget = MAX_RESERVED * c.scratch_bytes
    if fixed + elastic <= budget:
        for statement in ir.walk(c.build.body):
            if isinstance(statement, ir.Access):
                statement.storage = shared.get(statement.storage, statement.storage)
        return c.room_bytes
    if 2 * fixed > budget or not c.room_bytes:
        raise CapacityError(
            f"the local lists and arrays of an iteration need {fixed} bytes or more, and scratch_bytes is "
            f"{c.scratch_bytes}: open the Gpu with a larger scratch_bytes"
        )
    return c.room_bytes * (budget - fixed) // elastic


def _size(storages: Iterable[ir.Storage]) -> int:
    return sum(each.count * each.type.size for each in storages if each.type)


def _spans(c: Compiler, owners: dict[ir.Storage, Shelf]) -> dict[ir.Storage, tuple[int, int]]:
    """From the first to the last moment at which each storage's contents matter, in the order of the program."""
    spans, clock = dict[ir.Storage, tuple[int, int]](), count()

    def visit(body: ir.Body) -> None:
        for statement in body:
            now = next(clock)
            if isinstance(statement, ir.Access) and statement.storage in owners:
                spans[statement.storage] = spans.get(statement.storage, (now,))[0], now
            elif isinstance(statement, ir.NESTING):
                visit(statement.body)
            if isinstance(statement, ir.Loop):
                carried, end = shelves_in_use(c, c.headers[statement].values()), next(clock)
                for storage, (first, last) in spans.items():
                    if last > now and (first < now or owners[storage] in carried):
                        spans[storage] = min(first, now), end

    visit(c.build.body)
    return spans


def _overlay(spans: dict[ir.Storage, tuple[int, int]], shared: dict[ir.Storage, ir.Storage]) -> int:
    """Notes in `shared` what takes the place of each storage. Gives the bytes of all those."""
    busy_until: dict[ir.Storage, int] = {}
    for storage, (first, last) in sorted(spans.items(), key=lambda pair: pair[1]):
        free = (each for each, end in busy_until.items() if end < first and each.type is storage.type)
        host = shared[storage] = min(free, key=lambda each: abs(each.count - storage.count), default=storage)
        host.count, busy_until[host] = max(host.count, storage.count), last
    return _size(busy_until)
