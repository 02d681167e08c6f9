"""Where every branch ends by storing to one place, one store after them all takes the place of several masked ones."""

from collections import defaultdict

from parallelgpu.ir import NESTING, Block, Body, Builder, Jump, Store, Value

from .counting import add_up, defined_in, terms_of


def join_stores(body: Body) -> None:
    """Changes the body in place."""
    ways: dict[Block, list[Body]] = defaultdict(list)  # the bodies that end with a jump to each block

    def visit(body: Body) -> None:
        statements, body[:] = body[:], []
        for statement in statements:
            body.append(statement)
            if isinstance(statement, NESTING):
                visit(statement.body)
            if isinstance(statement, Jump):
                ways[statement.target].append(body)
            elif isinstance(statement, Block):
                body += _joined(statement, ways.pop(statement, []))

    visit(body)


def _joined(block: Block, ways: list[Body]) -> Body:
    """What now has to follow the block."""
    stores = [way[-2] for way in ways if len(way) > 1 and isinstance(way[-2], Store)]
    places = {(each.storage, each.type, frozenset(terms_of((each.args[0], 1)).items())) for each in stores}
    if not (len(stores) == len(ways) > 1 and len(places) == 1):
        return []
    build, (offset, _), inside = Builder(), stores[0].args, defined_in(block.body)
    if not inside.isdisjoint(terms := terms_of((offset, 1))):
        return []
    for way, store in zip(ways, stores, strict=True):
        way.remove(store)
        way[-1].args += store.args[1:]
    block.params.append(value := Value(stores[0].type))
    if any(each.args[0] in inside for each in stores):
        offset = build.cast(add_up(build, terms, {}), offset.type, exact=True)
    store = Store(stores[0].storage, (offset, value))
    return [*_joined(block, ways), *build.body, store]
