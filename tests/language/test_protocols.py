"""Python's protocols and NumPy's conversions, where the obvious reading gives another answer than the real one."""

import array
import collections
import enum
import functools
import math
from typing import NamedTuple

import numpy as np
import pytest
from expressions import ITERATIONS, Point, body_of, check, split

from parallelgpu import CapacityError, CompileError

from oracle import compare


class Unequal:
    __hash__ = object.__hash__

    def __eq__(self, other):
        return False


class Alike(Unequal):
    __hash__ = object.__hash__

    def __eq__(self, other):
        return True


class UnequalTuple(NamedTuple):
    x: int
    __eq__ = Unequal.__eq__


class Walked(NamedTuple):
    x: int

    def __iter__(self):
        yield 0


class Understated:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return 2

    def __getitem__(self, position):
        return self.items[position]


class Squares:
    def __getitem__(self, position):
        if position > 3:
            raise IndexError(f"no {position}")
        return position**2


class Operand:
    def __sub__(self, other):
        return 1

    def __rsub__(self, other):
        return 2

    __radd__ = __rsub__


class Heir(Operand):
    pass


class Numeric:
    def __index__(self):
        return 6

    def __floor__(self):
        return 7

    __ceil__ = __trunc__ = __floor__

    def __complex__(self):
        return 1j

    def __pow__(self, exponent, modulus):
        return exponent + modulus


class Dynamic:
    __slots__ = ("unset",)

    def __getattr__(self, name):
        if name != "known":
            raise AttributeError(name)
        return 1

    @property
    def broken(self):
        return self.unknown


class Pairs:
    def keys(self):
        return [(1, 2)]

    def __getitem__(self, key):
        return 5


class Access(enum.Flag):
    READ, WRITE, BOTH = 1, 2, 3


class Lenient(enum.IntEnum):
    ZERO = 0

    @classmethod
    def _missing_(cls, value):
        return cls.ZERO

    def __add__(self, other):
        return -other


class Caseless(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return self.lower() == other.lower()


class CaselessKey(Caseless):
    def __hash__(self):
        return hash(self.lower())


class LowerKeys(dict):
    def __contains__(self, key):
        return True


class OneBased(list):
    def __getitem__(self, position):
        return super().__getitem__(position - 1)


class Summing(np.ndarray):
    def sum(self):
        return 42


class Welcoming(type):
    def __instancecheck__(cls, instance):
        return True


class Adding(np.float64):
    def __add__(self, other):
        return 7


class Proxy:
    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        return getattr(self.target, name)


class Cached(Point):
    @functools.cached_property
    def twice(self):
        return 2 * self.x

    @staticmethod
    def one():
        return 1


def hiding_one():
    made = Cached(1.0)
    made.one = lambda: 2
    return made


def with_own_scale(base):
    made = type("Scaled", (base,), {"scale": 1})([1])
    made.scale = 2
    return made


def first_two(subject):
    match subject:
        case [a, b]:
            return a, b


NAMES = {
    **globals(),
    "on": lambda thing, use: use(thing),
    "u8": np.uint8,
    "UNEQUAL": [Unequal() for _ in range(3)],
    "CASELESS": [Caseless("A"), Caseless("b"), Caseless("c")],
    "LOWER_KEYS": LowerKeys(a=1),
    "OCTETS": bytearray(b"\0\1\2"),
    "DOUBLES": array.array("d", [1, 2, 3]),
    "TABLE": {(1, 2): 3, 10**20: 4},
    "POINTS": [Point(1.0), Point(2.0), Point(3.0)],
    "RECORDS": np.array([(1, 0.5), (2, 1.5), (3, 2.5)], "i4, f8"),
    "WIDE": [collections.namedtuple("Wide", "a b c d e")(*range(5))] * 3,
    "CACHED": [Cached(3.0), hiding_one(), Cached(4.0)],
    "NAN": np.array([math.nan]),
    "Anything": Welcoming("Anything", (), {}),
}
AGREEING = {
    "identity_comes_before_equality": """
        UNEQUAL[k] in UNEQUAL; UNEQUAL.index(UNEQUAL[k]); UNEQUAL == UNEQUAL[:]
        on(Unequal(), lambda one: (one in [one], [Unequal(), one].count(one), (one,) == (one,), {one: n}[one]))
        on([Unequal() for _ in many], lambda made: made.index(made[k]))
    """,
    "an_index_error_ends_a_walk": """
        list(Understated(many)); list(Understated([n])); sum(Understated(row)); n in Squares(); max(*Squares())
        list(reversed(Understated(few))); [c for a, b, c in [Understated(few)]]
    """,
    "special_methods": """
        Operand() - Heir(); operator.iadd(few, Operand()); operator.iadd(few, vector); operator.imul(few, counts[:3])
        (int(Numeric()), float(Numeric()), complex(Numeric()), pow(Numeric(), n, 3))
        (math.floor(Numeric()), math.ceil(Numeric()), math.trunc(Numeric())); dict(Pairs())
        [hasattr(Dynamic(), name) for name in ('known', 'unknown', 'unset', 'broken')]; getattr(Dynamic(), 'other', n)
        first_two(collections.deque((n, k))); first_two(DOUBLES[k:]); Access(k + 1); Lenient(k) + n
        CASELESS[k] == 'a'; LOWER_KEYS.get('A')
        [(pair, operator.setitem(few, 2, 99)) for pair in itertools.combinations(few, 2)]
    """,
    "keys": """
        single in {0.3, 0.75}; {0.3: 1, 0.75: 2}.get(single); Alike() in {Alike()}; complex(2.0**70 * k) == 2**70
    """,
    "narrow_integers_as_arguments": """
        np.roll(vector, u8(k)); round(n * 1000 + 1, np.int8(-3)); int('123' + str(i), u8(10)); math.perm(300 + i, u8(2))
        np.unravel_index(200 + i, (u8(20), u8(20))); sum(itertools.islice(range(300 + i), u8(1), None))
        on(collections.deque(range(400)), lambda queue: ([queue.popleft() for _ in range(150)], queue[u8(200)])[1])
    """,
    "conversions": """
        np.multiply(0.1, single, out=np.zeros(2)); np.searchsorted([0.3, 0.6], single); np.quantile(counts, 1)
        np.bitwise_count(np.int64(k - 2**63)); np.full(2, np.int64(n * 99), np.int8); np.round(vector > 2)
        np.float64(x).view(np.longlong); np.real(few); cmath.rect(math.inf, 0.0 * k); matrix[:, k].ravel()
        after(vector.copy(), lambda a: a[:, None].ravel().fill(n)); np.nansum(x); vector.sum(())
    """,
    "views": """
        on(vector * z, lambda w: (w.real.fill(1), w.imag[k:].fill(2), w)); after(row.copy(), lambda a: a.conj().fill(n))
        on(matrix.copy(), lambda m: (np.diag(m[1:]), m.fill(n)))
        after(np.zeros((1, 2, 3, 4, 5, 2)), lambda a: a[WIDE[k]].fill(n)).sum()
    """,
    "attributes": "CACHED[k].one(); CACHED[k].twice",
    "printing": "TABLE; POINTS[k]; f'{POINTS}'; WIDE[k]; RECORDS[k]; RECORDS[k:]; {n: 1}.keys(); {n: 1}.items()",
}
FAILING = """
    (counts ** (counts - 3)).shape; (counts + n * 9000).size; counts[:0] + n * 9000; (counts**n).ndim
    [counts ** (counts - 3), 1 / 0]; np.zeros(16).reshape(u8(16), u8(17)); np.nonzero(k)
    Operand() + Operand(); {(k, few): 1}; few in {1, 2}; {n} | few; {n: 1} | [(1, 2)]; next(few); few.pop(None)
    collections.deque(few, -1); range(); TABLE.get(TABLE)
"""
REFUSED = """
    list(zip(*[iter(many)] * 2)); on(enumerate(few), lambda pairs: list(map(max, pairs, pairs)))
    on(vector.flat, lambda flat: sum(flat) + sum(flat)); list(zip(few, few, strict=k > 5)); list(Walked(n))
    np.shape(OCTETS); np.ndim(collections.deque(few)); operator.setitem(np.ones(3, bool), ..., OCTETS)
    np.divmod(vector, 2, out=(np.zeros(3), np.zeros(3))); np.roll(row, (k, 1)); np.interp(x, few, vector * 1j)
    np.float64(x).view(np.complex64); RECORDS + 1; OCTETS == DOUBLES; isinstance(n, int | Anything); DOUBLES
    list(reversed({n: 1})); collections.Counter(few) + collections.Counter(few); collections.deque(few) < few
    (setattr(POINTS[k], 'x', x), POINTS[k]); (setattr(CACHED[k], 'x', x), CACHED[k].twice)
    operator.setitem(row, [2, 3], operator.iadd(row[[0, 1]], 1)); np.where(k, abs, float)
"""


@pytest.mark.parametrize("name", AGREEING)
def test_the_answer_is_pythons(gpu, name):
    check(gpu, AGREEING[name], **NAMES)


@pytest.mark.parametrize("expression", split(FAILING))
def test_the_exception_is_pythons(gpu, expression):
    body = body_of([expression], **NAMES)
    compare(gpu, lambda gpu: gpu.parallel_for(ITERATIONS, body), raises=Exception)


@pytest.mark.parametrize(
    ("expression", "kind", "words"),
    [
        ("on(UnequalTuple(n), lambda one: one in [one])", ValueError, "identity"),
        ("NAN in [NAN]", ValueError, "identity"),
        ("sorted([[1.0], [math.nan * x]])", ValueError, "NaN"),
        ("matrix.copy()[:, 0].ravel().fill(0)", ValueError, "read-only"),
        ("n * 2**62 * 2**62 < 10**30", OverflowError, "64 bits"),
        ("np.ones(10**12)", CapacityError, "needs 8000000000000 bytes"),
        ("[0] * 10**12", CapacityError, "needs 8000000000000 bytes"),
        ("np.zeros((2**32, 2**32 + i))", CapacityError, "scratch_bytes"),
        ("TABLE.get(1e20 * k)", OverflowError, "64 bits"),
    ],
)
def test_an_answer_that_a_loop_cannot_know_is_an_error(gpu, expression, kind, words):
    with pytest.raises(kind, match=words):
        gpu.parallel_for(ITERATIONS, body_of([expression], **NAMES))


@pytest.mark.parametrize("expression", split(REFUSED))
def test_what_would_differ_is_refused(gpu, expression):
    with pytest.raises(CompileError):
        gpu.parallel_for(ITERATIONS, body_of([expression], **NAMES))


@pytest.mark.parametrize(
    ("thing", "use"),
    [
        (OneBased([1]), lambda thing: thing[:]),
        (np.arange(3).view(Summing), lambda thing: thing.sum()),
        (Adding(1), lambda thing: thing + 1),
        ({CaselessKey("b"): 2}, lambda thing: thing.get(chr(97 + len(thing)))),
        (Proxy(Point(1.0)), lambda thing: (setattr(thing.target, "x", 2.0), thing.x)),
        (with_own_scale(list), lambda thing: thing.scale),
        (with_own_scale(tuple), lambda thing: thing.scale),
    ],
)
def test_an_object_with_ways_of_its_own_is_not_taken_for_a_plain_one(gpu, thing, use):
    things = [thing]
    for body in (lambda i: use(thing), lambda i: use(things[i])):
        with pytest.raises(CompileError):
            gpu.parallel_for(1, body)


def test_an_array_in_a_message_shows_no_made_up_values(gpu):
    rows = np.ones((2, 3))

    def body(i):
        raise ValueError(rows[i], f"{rows[i] + 1}")

    with pytest.raises(ValueError, match=r"^\(\[\.\.\.\], '\[\.\.\.\]'\)"):
        gpu.parallel_for(2, body)
