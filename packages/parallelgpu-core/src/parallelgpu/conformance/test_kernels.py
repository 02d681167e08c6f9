"""The IR's meaning, through the public Device contract alone, on whichever back end is under test."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from parallelgpu import ir
from parallelgpu.backend import Region
from parallelgpu.ir import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64

INTEGERS = [I8, I16, I32, I64, U8, U16, U32, U64]
WORDS = [I32, I64, U32, U64]
# OpenCL allows these more than 4 ulp, and CUDA documents no more than OpenCL allows.
LOOSE = dict.fromkeys(["pow", "erf", "erfc", "tgamma", "lgamma"], 16) | {"tan": 5, "atan": 5, "tanh": 5, "atan2": 6}


def edges(type_):
    if type_ is BOOL:
        return [False, True]
    if type_.kind == "f":
        limits = np.finfo(type_.dtype)
        sizes = [0, limits.smallest_subnormal, limits.tiny, 0.1, 0.5, 1, 1.5, 2.5, 3, 100, limits.max, math.inf]
        return [math.nan, *(sign * float(type_.dtype.type(size)) for size in sizes for sign in (1, -1))]
    near = [0, 1, 2, 7, -1, -2, type_.bits - 1, type_.bits, type_.low, type_.low + 1, type_.high - 1, type_.high]
    return sorted({type_.wrap(each) for each in near})


def operands(type_, count):
    """`count` columns: every pair of edge values, then random ones."""
    rng = np.random.default_rng(type_.bits)
    pairs = np.array(list(itertools.product(edges(type_), repeat=2)), type_.dtype).T
    if type_.kind == "f":
        drawn = (rng.uniform(-1, 1, (2, 150)) * 10.0 ** rng.integers(-2, 3, (2, 150))).astype(type_.dtype)
    else:
        drawn = rng.integers(type_.low, type_.high, (2, 150), type_.dtype, endpoint=True)
    first, second = np.concatenate([pairs, drawn], axis=1)
    with np.errstate(all="ignore"):
        third = np.nan_to_num(first * second, posinf=0, neginf=0)
    third = -third if type_.kind == "f" else third  # leaves an fma only the product's rounding error
    return [first, second, third][:count]


def is_specified(name, result, type_, values):
    if name in ("quot", "rem"):
        return values[1] != 0 and (type_.kind == "u" or values != (type_.low, -1))
    if name in ("shl", "shr"):
        return 0 <= values[1] < type_.bits
    if name == "cast" and type_.kind == "f" and result.kind != "f":
        return math.isfinite(values[0]) and result.low <= int(values[0]) <= result.high
    return True


def agrees(name, type_, got, expected):
    if type_.kind != "f" or not (math.isfinite(expected) and ir.OPERATIONS[name].approximate):
        return repr(got) == repr(expected)
    size = max(abs(expected), 1) if name == "lgamma" else abs(expected)  # which cancels near its roots
    with np.errstate(over="ignore"):
        return abs(got - expected) <= LOOSE.get(name, 4) * float(np.spacing(type_.dtype.type(size)))


def results_of(row, type_):
    if row.name == "cast":
        return [each for each in ir.TYPES if each not in (BOOL, type_)]
    if row.name == "bitcast":
        return [each for each in ir.TYPES if each.bits == type_.bits and (each.kind == "f") != (type_.kind == "f")]
    return [BOOL if row.predicate else type_]


@pytest.mark.parametrize("type_", ir.TYPES, ids=repr)
def test_every_operation(sketch, type_):
    columns = operands(type_, 3)
    condition = np.arange(len(columns[0])) % 3 == 0
    k = sketch()
    loaded = [k.get(each, k.i) for each in [condition, *columns]]
    cases = []
    for row in ir.OPERATIONS.values():
        if row.derived or type_.kind not in row.kinds:
            continue
        taken = slice(0, 3) if row.name == "select" else slice(1, 1 + row.arity)
        for result in results_of(row, type_):
            out = np.zeros(len(condition), result.dtype)
            k.put(out, k.i, k.op(row.name, *loaded[taken], to=result))
            cases.append((row.name, result, out, [condition, *columns][taken]))
    assert k.run(len(condition)) is None

    wrong = []
    for name, result, out, inputs in cases:
        for got, values in zip(out.tolist(), zip(*(each.tolist() for each in inputs), strict=True), strict=True):
            expected = ir.evaluate(name, result, type_, values)
            if is_specified(name, result, type_, values) and not agrees(name, result, got, expected):
                wrong.append((name, result, values, got, expected))
    assert wrong == []


@pytest.mark.parametrize("type_", INTEGERS, ids=repr)
def test_constant_operands(sketch, type_):
    (values,) = operands(type_, 1)
    k = sketch()
    cases = list(itertools.product(["add", "mul", "quot", "rem", "shl", "shr", "lt", "max"], edges(type_)))
    out = np.zeros((len(cases), len(values)), type_.dtype)
    value = k.get(values, k.i)
    for row, (name, constant) in enumerate(cases):
        k.put(out, k.op("add", k.i, row * len(values)), k.cast(k.op(name, value, constant), type_))
    k.run(len(values))
    for (name, constant), found in zip(cases, out.tolist(), strict=True):
        for each, got in zip(values.tolist(), found, strict=True):
            if is_specified(name, type_, type_, (each, constant)):
                assert got == ir.evaluate(name, type_, type_, [each, constant]), (name, each, constant)


def test_constants_and_scalars_keep_every_bit(sketch):
    k = sketch()
    outs = {type_: np.zeros(len(edges(type_)) + 2, type_.dtype) for type_ in ir.TYPES}
    for type_, out in outs.items():
        values = [ir.const(type_, each) for each in edges(type_)]
        values += [k.scalar(type_, edges(type_)[-1]), k.scalar(type_, edges(type_)[0])]
        for place, value in enumerate(values):
            k.put(out, place, value)
    k.run(1)
    for type_, out in outs.items():
        assert repr(out.tolist()) == repr([*edges(type_), edges(type_)[-1], edges(type_)[0]])


@pytest.mark.parametrize("type_", [F32, F64], ids=repr)
@pytest.mark.parametrize("fast_math", [False, True])
def test_rounding(sketch, type_, fast_math):
    a, b = np.random.default_rng(0).uniform(1, 100, (2, 50_000)).astype(type_.dtype)
    product = a * b
    residue, quotient, root = np.ones((3, len(a)), type_.dtype)
    k = sketch()
    x, y = k.get(a, k.i), k.get(b, k.i)
    k.put(residue, k.i, k.op("sub", k.op("mul", x, y), k.get(product, k.i)))
    k.put(quotient, k.i, k.op("div", x, y))
    k.put(root, k.i, k.op("sqrt", x))
    k.run(len(a), fast_math=fast_math)
    slack = 1e-3 * fast_math
    np.testing.assert_allclose(residue, 0, rtol=0, atol=slack)
    np.testing.assert_allclose([quotient, root], [a / b, np.sqrt(a)], rtol=slack)


def test_any_byte_but_zero_loads_as_true(sketch):
    flags, out = np.arange(256, dtype=np.uint8), np.zeros(256, np.int32)
    k = sketch()
    k.put(out, k.i, k.cast(k.load(BOOL, k.storage(flags), k.i), I32))
    k.run(256)
    assert out.tolist() == [0] + [1] * 255


def test_accesses_of_several_types_see_each_other(sketch):
    words, out, same = np.zeros(100, np.int64), np.zeros(100, np.int64), np.arange(100, dtype=np.int32)
    k = sketch()
    k.put(words, k.i, ir.const(I64, 7))
    k.store(k.storage(words), k.op("mul", k.get(same, k.i), 2), ir.const(F32, 1))
    k.put(out, k.i, k.get(words, k.i))
    k.run(100)
    assert set(out.tolist()) == {0x3F800000}


def test_names_are_only_text(sketch):
    out = np.zeros(3, np.int32)
    k = sketch(name='"*/ }\n#error é\\')
    k.put(out, k.i, k.scalar(I32, 5))
    k.run(3)
    assert out.tolist() == [5, 5, 5]


@pytest.mark.parametrize("index", [I32, I64], ids=repr)
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_each_point_runs_once(sketch, index, rank):
    shapes = [(1, 1, 1, 1), (2, 3, 5, 7), (1, 3, 70, 257), (2, 1, 70_001, 1), (1, 1, 2, 100_003), (9, 9, 999, 3)]
    visits, total = np.zeros(250_000, np.int32), np.zeros(1, np.int64)
    for accumulates in (False, True):
        k = sketch(*[index] * rank)
        position = ir.const(index, 0)
        for each in k.indices:
            position = k.op("add", k.op("mul", position, k.scalar(index, 0)), each)
        k.put(visits, position, k.op("add", k.get(visits, position), 1))
        if accumulates:
            k.update("add", total, 0, ir.const(I64, 1))
        for shape in shapes:
            visits[:], total[:], k.scalars, count = 0, 0, shape[-rank:], math.prod(shape[-rank:])
            k.run(*shape[-rank:])
            assert (visits[:count] == 1).all()
            assert not visits[count:].any()
            assert total[0] == count * accumulates


def test_loops_swap_their_parameters_and_leave_through_several_blocks(sketch):
    def plain(i):
        a, b = i, 1
        for step in range(i % 23):
            if (a + b) % 17 == 0:
                return -step
            a, b = b, a + b
        return a * 2

    out = np.zeros(500, np.int32)
    k = sketch()
    outer, inner = ir.Block([ir.Value(I32)]), ir.Block([ir.Value(I32)])
    loop = ir.Loop([ir.Value(I32) for _ in range(3)], (ir.const(I32, 1), k.i, ir.const(I32, 0)))
    b, a, step = loop.params
    with k.nest(outer):
        with k.nest(inner), k.nest(loop):
            with k.when("le", k.op("rem", k.i, 23), step):
                k.jump(inner, [a])
            with k.when("eq", k.op("rem", k.op("add", a, b), 17), 0):
                k.jump(outer, [k.op("sub", 0, step)])
            k.repeat([k.op("add", a, b), b, k.op("add", step, 1)])
        k.jump(outer, [k.op("mul", inner.params[0], 2)])
    k.put(out, k.i, outer.params[0])
    k.run(500)
    assert out.tolist() == [plain(i) for i in range(500)]


@pytest.mark.parametrize(("count", "iterations"), [(3, 1000), (300, 1000), (12_500, 700)])
def test_private_storages_belong_to_one_iteration(sketch, count, iterations):
    out = np.zeros((2, iterations), np.int64)
    numbers, flags = ir.Storage("n", "private", I64, count), ir.Storage("f", "private", BOOL, count)
    k = sketch(I32, I32)
    position = k.op("add", k.op("mul", k.indices[0], iterations), k.i)
    with k.counting(count) as j:
        k.store(numbers, j, k.cast(k.op("add", k.op("mul", position, 100_000), j), I64))
        k.store(flags, j, k.op("lt", j, k.i))
    at = k.op("rem", k.op("mul", position, 31), count)
    k.put(out, position, k.op("select", k.load(BOOL, flags, at), k.load(I64, numbers, at), -1))
    k.run(2, iterations)
    expected = [p * 100_000 + p * 31 % count if p * 31 % count < p % iterations else -1 for p in range(out.size)]
    assert out.ravel().tolist() == expected


UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}
UFUNCS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize("type_", [*WORDS, F32, F64], ids=repr)
def test_accumulations(sketch, type_):
    rng, count = np.random.default_rng(1), 50_000
    if type_.kind == "f":
        names, values = ["add"], rng.integers(-9, 9, count).astype(type_.dtype)
    else:
        names, values = list(UFUNCS), rng.integers(type_.low, type_.high, count, type_.dtype)
    bins = rng.integers(0, 5000, count, np.int32)
    k = sketch()
    value, expected = k.get(values, k.i), []
    for name in names:
        for offset, places in [(k.get(bins, k.i), bins), (k.op("add", k.scalar(I32, 2), 1), np.full(count, 3))]:
            out = values[:5000].copy()
            k.update(name, out, offset, value)
            expected.append((out, wanted := out.copy()))
            UFUNCS[name].at(wanted, places, values)
    k.run(count)
    for out, wanted in expected:
        np.testing.assert_array_equal(out, wanted)


def test_an_accumulation_that_is_never_reached_touches_nothing(sketch):
    out = np.array([-0.0])
    k = sketch()
    for offset in (0, k.scalar(I64, 1 << 45)):
        with k.only_if("lt", k.i, k.scalar(I32, 0)):
            k.update("add", out, offset, ir.const(F64, 1))
    k.run(1000)
    assert repr(out.item()) == "-0.0"


def test_float_atomics_keep_subnormals(sketch):
    tiny = np.finfo(np.float32).smallest_subnormal
    out = np.full(4, tiny)
    k = sketch()
    k.update("add", out, k.op("and", k.i, 3), ir.const(F32, tiny))
    k.run(400)
    assert out.view(np.uint32).tolist() == [101] * 4


@pytest.mark.parametrize("type_", [*WORDS, F32, F64], ids=repr)
def test_atomics_give_the_old_value(sketch, type_):
    count = 5000
    counter, tickets = np.zeros(1, type_.dtype), np.zeros(count, type_.dtype)
    slot, handed = np.array([count], type_.dtype), np.arange(count).astype(type_.dtype)
    k = sketch()
    k.put(tickets, k.i, k.update("add", counter, 0, ir.const(type_, 1)))
    if type_.kind != "f":
        k.put(handed, k.i, k.update("exchange", slot, 0, k.get(handed, k.i)))
    k.run(count)
    assert sorted([*tickets, *counter]) == sorted([*handed, *slot]) == list(range(count + 1))


@pytest.mark.parametrize("type_", INTEGERS, ids=repr)
def test_compare_and_swap_leaves_its_neighbours_alone(sketch, type_):
    whole = np.full(9, type_.wrap(-3), type_.dtype)
    counters = whole[1:8]
    k = sketch()
    at, done = k.op("rem", k.i, 7), ir.Block()
    loop = ir.Loop([ir.Value(type_)], (ir.const(type_, 0),))
    with k.nest(done), k.nest(loop):
        old = k.update("cas", counters, at, loop.params[0], k.op("add", loop.params[0], 1))
        with k.when("eq", old, loop.params[0]):
            k.jump(done)
        k.repeat([old])
    k.run(7 * 1000)
    assert whole.tolist() == [type_.wrap(-3), *[type_.wrap(997)] * 7, type_.wrap(-3)]


@pytest.mark.parametrize("accumulates", [False, True])
def test_the_failure_of_lowest_rank_comes_back_whole(sketch, accumulates):
    count, rng = 100_000, np.random.default_rng(2)
    ranks, words = np.zeros(count, np.uint64), rng.integers(0, 2**64, count, np.uint64)
    k = sketch()
    if accumulates:
        k.update("add", np.zeros(1, np.int32), 0, k.i)
    rank, word = k.get(ranks, k.i), k.get(words, k.i)
    with k.when("ne", rank, 0):
        k.fail([rank, word, k.op("xor", word, -1), k.cast(k.i, U64)])
    positions = np.arange(count, dtype=np.uint64)
    for failing in [
        positions + 1,
        2 * count - positions,
        rng.permutation(positions) + np.uint64(2**63),
        positions * (rng.random(count) < 1e-3),
        positions * (positions == count - 1),
        (positions == 5) * np.uint64(2**64 - 1),
    ]:
        ranks[:] = failing
        first = min(np.flatnonzero(ranks).tolist(), key=ranks.__getitem__)
        assert list(k.run(count)) == [ranks[first], words[first], ~words[first], first]
    ranks[:] = 0
    assert k.run(count) is None


def test_failures_of_different_lengths_inside_loops(sketch):
    k = sketch()
    short_from, rank = k.scalar(I32, 0), k.cast(k.i, U64)
    with k.counting(9) as j, k.when("eq", k.op("add", j, 50), k.i):
        k.fail([rank, ir.const(U64, 1), k.cast(j, U64)])
    with k.when("le", short_from, k.i):
        k.fail([rank, ir.const(U64, 2)])
    for start, expected in [(0, [0, 2]), (49, [49, 2]), (50, [50, 1, 0])]:
        k.scalars = [start]
        assert list(k.run(100))[: len(expected)] == expected


@pytest.mark.parametrize("extents", [(2**40,), (2**20, 2**35)])
def test_a_failure_ends_a_space_beyond_32_bits(sketch, extents):
    k = sketch(*[I64] * len(extents))
    with k.when("le", 70_000, k.i):
        k.fail([k.cast(k.i, U64)])
    assert list(k.run(*extents)) == [70_000]


def test_a_storage_may_be_empty_or_lie_partly_in_its_memory(sketch, device):
    k = sketch()
    k.storage(np.zeros(0))
    k.put(np.zeros(0, np.int32), k.op("add", k.i, 1000), k.i)
    memory, found = device.allocate(48), np.full(12, -1, np.int32)
    memory.write(0, found.view(np.uint8))
    k.program().launch([10], [], [Region(memory, 0, 0), Region(memory, -3996, 8000)])
    memory.read(4, found[1:].view(np.uint8))
    memory.free()
    assert found.tolist() == [-1, *range(10), -1]


def test_threads_share_a_program(sketch):
    k = sketch()
    number = k.scalar(I64, 0)
    k.put(np.zeros(0, np.int64), k.i, number)
    with k.when("eq", k.op("and", number, 1), 1):
        k.fail([k.cast(k.i, U64), k.cast(number, U64)])
    program = k.program()

    def work(number):
        out = np.zeros(3000, np.int64)
        record = k.launch(program, [len(out)], [number], [out])
        return list(record) == [0, number] if number % 2 else record is None and (out == number).all()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(100)))


@pytest.fixture
def has_groups(device):
    if not getattr(device, "runs_groups", False):
        pytest.skip("core gives this device each group as one iteration")


@pytest.mark.usefixtures("has_groups")
@pytest.mark.parametrize("shape", [(1,), (7,), (256,), (3000,), (5, 33)], ids=str)
def test_lanes_see_each_others_writes_after_a_barrier(sketch, shape):
    count, k = math.prod(shape), sketch(I32, I32)
    out, cells, own = (
        np.zeros(6 * count, np.int32),
        ir.Storage("", "group", I32, count),
        ir.Storage("", "private", I32, 1),
    )
    position, zero = ir.const(I32, 0), ir.const(I32, 0)
    for extent in shape:
        position = k.op("add", k.op("mul", position, extent), k.lane(extent))
    first = k.op("mul", k.op("add", k.op("mul", k.indices[0], 3), k.i), count)
    k.store(own, zero, k.op("add", first, position))
    with k.counting(k.op("add", k.i, 1)):
        k.store(cells, position, k.load(I32, own, zero))
        k.barrier()
        k.store(own, zero, k.load(I32, cells, k.op("rem", k.op("add", position, 1), count)))
        k.barrier()
    k.put(out, k.op("add", first, position), k.load(I32, own, zero))
    assert k.run(2, 3) is None
    rows = np.arange(out.size).reshape(6, count)
    np.testing.assert_array_equal(out.reshape(6, count), [np.roll(rows[at], -1 - at % 3) for at in range(6)])


@pytest.mark.usefixtures("has_groups")
def test_a_failing_lane_hangs_no_barrier_and_none_passes_it(sketch):
    k, passed = sketch(), np.zeros(50, np.int32)
    rank = k.op("add", k.op("mul", k.i, 100), lane := k.lane(100))
    k.put(passed, k.i, ir.const(I32, 1))
    with k.when("and", k.op("eq", k.i, 49), k.op("lt", 70, lane)):
        k.fail([k.cast(rank, U64), k.cast(lane, U64)])
    k.barrier()
    k.put(passed, k.i, ir.const(I32, 2))
    assert list(k.run(50)) == [4971, 71]
    assert passed.tolist() == [2] * 49 + [1]
