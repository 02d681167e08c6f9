"""Addresses as linear forms, and the proof that two iterations never meet at one."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations_with_replacement, product
from typing import NamedTuple

from ..ir import Access, Const, Kernel, Load, Loop, Op, Storage, Value, walk
from .induction import Count, count_of
from .intervals import ZERO, Interval
from .ranges import Ranges
from .symbols import Bound, floor_divide, value_of

_MAX_PAIRS = 4096  # of different addresses in one storage that are worth comparing


class Term(NamedTuple):
    variable: Value
    factor: Bound
    span: Interval  # of the variable


class Form(NamedTuple):
    terms: tuple[Term, ...]
    constant: Bound

    def scaled(self, by: Bound) -> "Form":
        return Form(tuple(term._replace(factor=term.factor * by) for term in self.terms), self.constant * by)

    def plus(self, other: "Form") -> "Form":
        terms = {term.variable: term for term in self.terms}
        for term in other.terms:
            twin = terms.get(term.variable)
            terms[term.variable] = term._replace(factor=term.factor + twin.factor) if twin else term
        return Form(tuple(term for term in terms.values() if term.factor != 0), self.constant + other.constant)


class Address(NamedTuple):
    """The bytes of one access."""

    form: Form
    size: int
    span: Interval  # from the first byte that it may touch to the last


def _hulls(addresses: list[Address]) -> list[Address]:
    """One wide address for each set that differs only by constants."""
    hulls: dict[Form, Address] = {}
    for address in sorted(addresses, key=lambda each: value_of(each.form.constant)):
        start = value_of(address.form.constant)
        hull = hulls.setdefault(key := address.form.plus(Form((), -start)), address)
        size = max(hull.size, start + address.size - value_of(hull.form.constant))
        hulls[key] = Address(hull.form, size, hull.span.join(address.span).simple())
    return list(hulls.values())


def _row_of(access: Access) -> Load | None:
    """The load of the start of the row in which an access lies, whose own address then tells the rows apart."""
    pending = [access.args[0]]
    while pending:
        if isinstance(term := pending.pop(), Load) and term.storage.holds_starts:
            return term
        pending += term.args if isinstance(term, Op) and term.name == "add" else ()
    return None


class Addresses:
    def __init__(self, kernel: Kernel, ranges: Ranges) -> None:
        self.ranges, self.indices = ranges, [*kernel.indices, *kernel.lanes]
        self.accesses: dict[Storage, list[Access]] = {storage: [] for storage in kernel.storages}
        self.counts: dict[Value, Count] = {}  # by cursor
        self._forms: dict[Value, Form] = {}
        for statement in walk(kernel.body):
            if isinstance(statement, Access) and statement in ranges.operands and statement.storage in self.accesses:
                self.accesses[statement.storage].append(statement)
            elif isinstance(statement, Loop) and (count := count_of(statement)):
                step = ranges.induction.steps.get(count.cursor)
                if step and ranges.assumptions.holds(0, step.low):
                    self.counts[count.cursor] = count

    def span(self, access: Access) -> Interval:
        size = access.type.size
        return self.ranges.operands[access][0].times(size).plus(Interval(0, size - 1))

    def of(self, access: Access) -> Address:
        size = access.type.size
        return Address(
            self._form(access.args[0], self.ranges.operands[access][0]).scaled(size), size, self.span(access)
        )

    def distance(self, start: Value, stop: Value) -> Bound | None:
        """From one integer to another, if that is the same in every iteration."""
        first, last = (self._form(each, self.ranges.of(each)) for each in (start, stop))
        gap = last.plus(first.scaled(-1))
        return None if gap.terms else gap.constant

    def never_meet(
        self, writes: Sequence[Access], reads: Sequence[Access] | None = None, axes: Collection[Value] = ()
    ) -> bool:
        """Whether no iteration touches, through `reads` or else `writes`, what another may write.

        With `axes`, only iterations that differ along one of those count.
        """
        axes = axes or self.indices
        rows = [list(map(_row_of, each or ())) for each in (writes, reads)]
        if len({row and row.storage for row in rows[0] + rows[1]}) == 1 and all(rows[0] + rows[1]) and rows[0]:
            return self.never_meet(rows[0], reads and rows[1])  # type: ignore[arg-type]
        written, read = (list(dict.fromkeys(map(self.of, each or ()))) for each in (writes, reads))
        if len(written) * len(read or written) > _MAX_PAIRS:
            written, read = _hulls(written), _hulls(read)
        pairs = product(written, read) if reads is not None else combinations_with_replacement(written, 2)
        affordable = len(written) * len(read or written) <= _MAX_PAIRS
        return affordable and all(self.separates(a, b, axes) or self._are_disjoint(a, b) for a, b in pairs)

    def _are_disjoint(self, a: Address, b: Address) -> bool:
        holds = self.ranges.assumptions.holds
        return holds(a.span.high + 1, b.span.low) or holds(b.span.high + 1, a.span.low)

    def separates(self, a: Address, b: Address, axes: Collection[Value]) -> bool:
        """Whether the addresses can overlap only where every axis has the same value in both.

        Their difference is read as a number of mixed radix. If each digit outweighs all those below it, the
        number is zero only where every digit is.
        """
        decides = self.ranges.assumptions.decides
        axes = [axis for axis in axes if not self._is_degenerate(axis, a)]
        factors = [{term.variable: term.factor for term in each.form.terms if term.variable in axes} for each in (a, b)]
        if factors[0] != factors[1] or len(factors[0]) < len(axes):
            return False
        digits: dict[tuple[Bound, Value | None], Interval] = {}
        for variable, factor, span in (*a.form.terms, *b.form.scaled(-1).terms):
            weight, moved = (factor, span) if value_of(factor) >= 0 else (-factor, ZERO.minus(span))
            key = weight, variable if variable in axes else None
            digits[key] = digits.get(key, ZERO).plus(moved)
        order = sorted(digits, key=lambda key: (value_of(key[0]), key[1] is not None))
        rests = [Interval(1 - b.size, a.size - 1).shifted(a.form.constant - b.form.constant)]
        for weight, axis in order[:-1]:
            if not decides(0, weight):
                return False
            rests.append(rests[-1].plus(digits[weight, axis].times(weight)))
        carried: Bound = 0
        while any(axis for _, axis in order):
            (weight, axis), rest = order.pop(), rests.pop().shifted(carried)
            if not -value_of(weight) < value_of(rest.low) <= value_of(rest.high) < value_of(weight):
                if axis:  # the addresses may still interleave without ever meeting
                    between = rest.shifted(-floor_divide(rest.low, weight) * weight)
                    return decides(1, between.low) and decides(between.high, weight - 1)
                # A whole number of steps of the constant belongs to this digit.
                whole = floor_divide(rest.low + rest.high + weight, 2 * weight) * weight
                carried, rest = carried - whole, rest.shifted(-whole)
            if not (decides(1 - weight, rest.low) and decides(rest.high, weight - 1)):
                return False
        return True

    def _is_degenerate(self, axis: Value, address: Address) -> bool:
        """An axis with one position has a stride that means nothing."""
        last = self.ranges.ranges[axis].high
        strided = any(term.variable is axis and value_of(term.factor) == 0 for term in address.form.terms)
        return strided and axis in self.indices and self.ranges.assumptions.decides(last, 0)

    def _form(self, value: Value, span: Interval) -> Form:
        ranges = self.ranges
        root, offset = ranges.root(value)
        if (whole := ranges.of(root)).is_point:
            return Form((), whole.low + offset)
        if root not in self._forms and (form := self._expand(root)):
            self._forms[root] = form
        form = self._forms.get(root) or Form((Term(root, 1, span.shifted(-offset)),), 0)
        return form._replace(constant=form.constant + offset)

    def _expand(self, value: Value) -> Form | None:
        if count := self.counts.get(value):
            start = self._form(count.start, self.ranges.of(count.start))
            lengths = (stop.plus(start.scaled(-1)) for stop in self._upper_bounds(count.stop))
            if start.terms and (length := next((each for each in lengths if not each.terms), None)):
                return start.plus(Form((Term(value, 1, Interval(0, length.constant - 1)),), 0))
        if not (isinstance(value, Op) and value in self.ranges.exact and value.name in ("add", "sub", "mul", "shl")):
            return None
        a, b = map(self._form, value.args, self.ranges.operands[value])
        match value.name, value.args[1]:
            case "shl", Const(value=bits):
                return a.scaled(1 << bits)
            case "mul", _ if not (a.terms and b.terms):
                return b.scaled(a.constant) if b.terms else a.scaled(b.constant)
            case "add" | "sub", _:
                return a.plus(b.scaled(1 if value.name == "add" else -1))
        return None

    def _upper_bounds(self, value: Value) -> Iterator[Form]:
        root, offset = self.ranges.root(value)
        for each in root.args if isinstance(root, Op) and root.name == "min" else (root,):
            yield self._form(each, self.ranges.of(each)).plus(Form((), offset))
