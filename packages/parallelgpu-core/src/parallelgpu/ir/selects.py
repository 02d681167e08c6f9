"""Turns small branches without effects into selects. Where the arms agree, as a Union's often do, nothing is left."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from itertools import takewhile

from .builder import Builder
from .folding import FALSE, TRUE
from .nodes import Block, Body, Fail, If, Jump, Load, Op, Statement, Value, only_fails
from .operations import OPERATIONS
from .rewriter import Rewriter

BUDGET = 10  # cheap operations that may run although their results are not needed
_LARGEST = 200  # statements in a block that is worth a try


class Flattener(Rewriter):
    def close(self, block: Block, jumps: list[Jump]) -> Sequence[Value]:
        # What the first test needs, such as a load, runs on every path anyway.
        start = list(takewhile(lambda each: isinstance(each, Op | Load) or _is_check(each), block.body))
        if len(jumps) > 1 and _is_pure(rest := block.body[len(start) :], {block}, [_LARGEST]):
            build = self.build
            length, mark = len(build.body), build.mark()
            build.body += start
            flat = _Flat(build)
            results = flat.block(block, rest, TRUE)
            if flat.waste() <= (BUDGET if block.params else 0) and build.reachable:
                return results
            del build.body[length:]
            build.forget(mark)
        return super().close(block, jumps)


def _is_check(statement: Statement) -> bool:
    return isinstance(statement, If) and only_fails(statement.body)


def _is_pure(body: Body, labels: set[Block], room: list[int]) -> bool:
    room[0] -= len(body)
    for statement in body:
        match statement:
            case If() if not statement.rare and _is_pure(statement.body, labels, room):
                pass
            case Block() if _is_pure(statement.body, labels | {statement}, room):
                pass
            case Jump() if statement.target in labels:
                pass
            case Op() | Fail():
                pass
            case _:
                return False
    return room[0] >= 0


class _Flat:
    """Copies a block as straight code, with a condition for each path through it."""

    def __init__(self, build: Builder) -> None:
        self.build, self.values = build, dict[Value, Value]()
        self.arrivals: defaultdict[Block, list[tuple[Value, list[Value]]]] = defaultdict(list)
        self.speculated: Counter[Op] = Counter()
        self.start = len(build.body)
        self.checks: dict[tuple[Value, Value, tuple[Value, ...]], If | None] = {}  # by condition, other path and record

    def waste(self) -> int:
        """What several arms compute alike is not wasted."""
        new = {each for each in self.build.body[self.start :] if isinstance(each, Op)}
        alone = [op for op, count in self.speculated.items() if count == 1 and op in new]
        return sum(BUDGET + 1 if OPERATIONS[op.name].slow else 1 for op in alone)

    def block(self, block: Block, body: Body, path: Value) -> list[Value]:
        self._body(body, path)
        *others, (_, results) = self.arrivals[block] or [(FALSE, [])]
        for taken, args in reversed(others):
            results = [self.build.op("select", taken, *pair) for pair in zip(args, results, strict=True)]
        return results

    def _body(self, body: Body, path: Value) -> None:
        op = self.build.op
        if only_fails(body):
            self._check(body, path)
            return
        for position, statement in enumerate(body):
            args = [self.values.get(arg, arg) for arg in statement.args]
            match statement:
                case Op():
                    # `exact` may rest on the branch, so it does not survive speculation.
                    copy = op(statement.name, *args, to=statement.type, exact=statement.exact and path is TRUE)
                    self.values[statement] = copy
                    if path is not TRUE and isinstance(copy, Op):
                        self.speculated[copy] += 1
                case If(body=[Fail(is_final=True)]):
                    self._final_check(statement, args[0], path)
                case If():
                    self._body(statement.body, op("and", path, args[0]))
                    if not only_fails(statement.body):
                        path = op("and", path, op("not", args[0]))
                    if only_fails(body[position + 1 :]):
                        self._check(body[position + 1 :], path)
                        return
                case Block():
                    self.values.update(zip(statement.params, self.block(statement, statement.body, path), strict=True))
                    path = reduce(partial(op, "or"), [FALSE, *(taken for taken, _ in self.arrivals[statement])])
                case Jump():
                    self.arrivals[statement.target].append((path, args))
                case Fail():
                    self._check([statement], path)

    def _final_check(self, check: If, condition: Value, path: Value) -> None:
        """One that both sides of a branch make needs no branch."""
        op, record = self.build.op, check.body[0].args
        if twin := self.checks.get((condition, path, record)):
            twin.args = (condition,)
        else:
            self.checks[condition, op("not", path), record] = self._check(check.body, op("and", path, condition))

    def _check(self, body: Body, condition: Value) -> If | None:
        if condition is FALSE:
            return None
        copier = Rewriter(self.build)
        copier.values = self.values
        with self.build.nest(copy := If((condition,))):
            copier.body(body)
        return copy
