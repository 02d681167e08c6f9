"""Finds the kernels that Intel's CPU runtime gets wrong, as of 2026.2, or vectorises at a slow width.

Where both ways of a divergent branch pass through loops, its vectoriser takes a value that is uniform on each way to
be uniform where they meet, and gives every work-item the first one's. LLVM also makes such branches itself, when it
copies a loop for each value of a condition that the loop does not change.

Its optimiser may lose a store, give a variable its value of a later round, or crash, in nested loops of which one has a
small constant count. It also loses the sign of a zero in `max(float(x), 0.0)` of a float32.

For a work-item that runs alone, as the last few of a group do, it vectorises inner loops and regroups their sums.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

from parallelgpu.backend import Divergence
from parallelgpu.ir import (
    BOOL,
    F32,
    F64,
    OPERATIONS,
    Block,
    Body,
    Const,
    If,
    Jump,
    Kernel,
    Load,
    Loop,
    Op,
    Statement,
    Store,
    Value,
    walk,
)

KEEPS_ORDER = "__builtin_prefetch({0});"  # which costs little, and stops that where no pragma does
_SHORT = 8  # rounds
_OPERATIONS_A_GATHER = 8  # that vectors must speed up to pay for it


def precaution(kernel: Kernel) -> str:
    """An attribute for the kernel, or nothing."""
    loops = [each for each in walk(kernel.body) if isinstance(each, Loop)]
    if any(map(_defeats_optimiser, loops)) or any(map(_clamps_a_widened_float, walk(kernel.body))):
        return "__attribute__((optnone))"
    if not loops:
        return ""
    kernel = replace(kernel, lanes=kernel.lanes or dict.fromkeys(kernel.indices, 0))
    divergence = Divergence(kernel)
    scalar = _defeats_vectoriser(kernel, loops, divergence) or _walks_uneven_rows(kernel, loops, divergence)
    return "__attribute__((intel_vec_len_hint(1)))" if scalar else ""


def widening(kernel: Kernel, lanes: int) -> str:
    """An attribute that runs two vectors of `lanes` at once, where one would wait for its own results."""
    statements = list(walk(kernel.body))
    has_function = any(isinstance(each, Op) and OPERATIONS[each.name].approximate for each in statements)
    has_loop = any(isinstance(each, Loop) for each in statements)
    gains = not kernel.lanes and (has_function or (has_loop and not kernel.record_length()))
    return f"__attribute__((intel_reqd_sub_group_size({2 * lanes})))" if gains and lanes else ""


def _defeats_optimiser(loop: Loop) -> bool:
    def holds(outer: Loop, kind: type) -> bool:
        return any(isinstance(each, kind) for each in walk(outer.body))

    inner = [each for each in walk(loop.body) if isinstance(each, Loop)]
    for rounds, kind in ((_SHORT, Store), (1, Loop)):
        if _is_short(loop, rounds) and any(holds(each, kind) for each in inner):
            return True
    return any(_is_short(each) and len(each.params) > 1 and holds(each, Store) for each in inner)


def _clamps_a_widened_float(statement: Statement) -> bool:
    if not (isinstance(statement, Op) and statement.name == "select" and statement.type is F64):
        return False
    arms = statement.args[1:]
    is_widened = any(isinstance(arm, Op) and arm.name == "cast" and arm.args[0].type is F32 for arm in arms)
    return is_widened and any(isinstance(arm, Const) and not arm.value for arm in arms)


def _is_short(loop: Loop, rounds: int = _SHORT) -> bool:
    tests = [each.args for each in loop.body if isinstance(each, Op) and each.name == "le"]
    return any(isinstance(end, Const) and end.value <= rounds and counter in loop.params for end, counter in tests)


def _walks_uneven_rows(kernel: Kernel, loops: list[Loop], divergence: Divergence) -> bool:
    """Whether the inner loops differ in length between threads, and mostly gather from places that data decide."""
    from_data = _made_from({each for each in divergence.varying if isinstance(each, Load)}, kernel.body, loops)
    bodies = [body for loop in loops if (body := set(walk(loop.body))).isdisjoint(loops)]
    if not all(any(jump in body and jump.target not in body for jump in divergence.forks) for body in bodies):
        return False
    inside = set[Statement]().union(*bodies)
    inside -= {each for check in inside if isinstance(check, If) and check.is_check for each in walk(check.body)}
    gathers = sum(isinstance(each, Load) and each.args[0] in from_data for each in inside)
    work = [OPERATIONS[each.name] for each in inside if isinstance(each, Op) and each.name != "cast"]
    return gathers > 1 and len(work) <= _OPERATIONS_A_GATHER * gathers and not any(each.slow for each in work)


def _defeats_vectoriser(kernel: Kernel, loops: list[Loop], divergence: Divergence) -> bool:
    ways = defaultdict[Block, list[set[Loop]]](list)
    _find_ways(kernel.body, set(), ways)
    for block in {jump.target for jump in divergence.forks}:
        if any(one - other and other - one for one, other in combinations(ways[block], 2)):
            return True
    by_choice = divergence.varying - _made_from(set(kernel.lanes), kernel.body, loops)
    return any(_gives_any(loop, by_choice) and _may_be_copied(loop, divergence.varying) for loop in loops)


def _find_ways(body: Body, passed: set[Loop], ways: dict[Block, list[set[Loop]]]) -> None:
    """The loops that lie on each way to the end of each block."""
    for statement in body:
        match statement:
            case Jump():
                ways[statement.target].append(passed)
            case Loop():
                _find_ways(statement.body, passed | {statement}, ways)
            case If() | Block():
                _find_ways(statement.body, passed, ways)
                if isinstance(statement, Block):
                    passed = passed.union(*ways[statement])


def _made_from(found: set[Value], body: Body, loops: list[Loop]) -> set[Value]:
    """What follows from some numbers by arithmetic, and not only by way of a condition."""
    flows: list[tuple[Value, Value]] = [(x, arg) for x in walk(body) if isinstance(x, Value) for arg in x.args]
    flows += [pair for x in walk(body) if isinstance(x, Jump) for pair in zip(x.target.params, x.args, strict=True)]
    flows += [pair for x in loops for args in (x.args, x.body[-1].args) for pair in zip(x.params, args, strict=True)]
    users = defaultdict[Value, list[Value]](list)
    for user, arg in flows:
        users[arg] += [user] * (arg.type is not BOOL)
    pending = list(found)
    while pending:
        pending += (new := set(users[pending.pop()]) - found)
        found |= new
    return found


def _gives_any(loop: Loop, values: set[Value]) -> bool:
    inside = set(walk(loop.body))
    return any(isinstance(x, Jump) and x.target not in inside and not values.isdisjoint(x.args) for x in inside)


def _may_be_copied(loop: Loop, varying: set[Value]) -> bool:
    """Whether what changes in it depends on a condition that varies between threads but not between rounds."""
    changing = set(loop.params)
    for each in walk(loop.body):
        if isinstance(each, Loop):  # whose first test LLVM moves in front of it
            changing.update(param for param, arg in zip(each.params, each.args, strict=True) if arg in changing)
        elif isinstance(each, Block):
            changing.update(each.params)
        elif isinstance(each, Value) and not (isinstance(each, Op | Load) and changing.isdisjoint(each.args)):
            changing.add(each)
        branches = each in changing or (isinstance(each, If) and not each.is_check) or isinstance(each, Jump)
        if branches and any(arg.type is BOOL and arg in varying and arg not in changing for arg in each.args):
            return True
    return False
