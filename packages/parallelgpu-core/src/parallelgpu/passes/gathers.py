"""Finds the accesses whose addresses depend on data that differs from one iteration to the next."""

from collections import defaultdict
from collections.abc import Iterable

from ..ir import Atomic, Jump, Kernel, Load, Loop, Op, Store, Value, walk


def find_gathers(kernel: Kernel) -> set[Load | Store]:
    users = defaultdict[Value, list[Value]](list)
    statements = list(walk(kernel.body))
    for each in statements:
        flows: Iterable[tuple[Value, Value]] = ()
        if isinstance(each, Op | Load):
            flows = [(arg, each) for arg in each.args]
        elif isinstance(each, Jump):
            flows = zip(each.args, each.target.params, strict=True)
        elif isinstance(each, Loop):
            flows = zip((*each.args, *each.body[-1].args), each.params * 2, strict=True)
        for source, user in flows:
            users[source].append(user)

    def reached_from(sources: Iterable[Value]) -> set[Value]:
        pending, reached = list(sources), set[Value]()
        while pending:
            if (value := pending.pop()) not in reached:
                reached.add(value)
                pending += users[value]
        return reached

    varying = reached_from([*kernel.indices, *(each for each in statements if isinstance(each, Atomic))])
    loaded = reached_from(each for each in varying if isinstance(each, Load | Atomic))
    return {each for each in statements if isinstance(each, Load | Store) and each.args[0] in loaded}
