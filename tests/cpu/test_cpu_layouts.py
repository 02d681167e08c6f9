"""Each way of reaching memory and of parting lanes, in each instruction set and shape of tile, at every tail length."""

import functools
import random

import numpy as np
import pytest
from layout_cases import CASES, arrays, lookups, mapped_rows, rows, uneven

import parallelgpu
from parallelgpu_cpu import assembly, device, jit, planner
from parallelgpu_cpu.target import TARGETS

from guarded import guarded
from oracle import compare

# The bits for each lane, the vectors and the rows.
TILES = [
    ("avx512", (32, 2, 2)),
    ("avx512", (8, 1, 1)),
    ("avx512", (64, 1, 4)),
    ("avx512", (32, 1, 1)),
    ("avx2", (32, 2, 2)),
    ("sse4", (32, 2, 4)),
    ("baseline", (64, 2, 1)),
    ("neon", (32, 2, 2)),
    ("baseline", (0, 1, 1)),
    ("avx512", (0, 1, 1)),
]
LENGTHS = [*range(1, 35), 47, 63, 64, 65, 97, 127, 130]


@pytest.mark.parametrize(("target", "tile"), TILES, ids=str)
@pytest.mark.parametrize("case", CASES)
def test_every_tail_length(open_cpu, case, target, tile):
    gpu = open_cpu(target, tile)
    for n in reversed(LENGTHS):
        compare(gpu, functools.partial(case, n=n))


@pytest.mark.parametrize(("target", "tile"), [TILES[0], TILES[3], TILES[-1]], ids=str)
@pytest.mark.parametrize("case", [lookups, rows, mapped_rows, uneven])
def test_a_kernel_cut_into_many_functions(open_cpu, monkeypatch, case, target, tile):
    monkeypatch.setattr(assembly, "_LONGEST_FUNCTION", 0)
    monkeypatch.setattr(assembly, "_PIECE", 25)
    gpu = open_cpu(target, tile)
    for n in (130, 97):
        compare(gpu, functools.partial(case, n=n))


def test_kept_strips_outlive_the_function_that_fills_them(open_cpu, monkeypatch):
    monkeypatch.setattr(assembly, "_LONGEST_FUNCTION", 0)
    monkeypatch.setattr(assembly, "_PIECE", 120)

    def case(gpu):
        make = arrays(70)
        a, b, rounds, out = make("f8", 70, 40), make("f8", 70, 40), make("i8", 1), make("f8", 70)

        @gpu.parallel_for(len(out))
        def _(i):
            total = 0.1
            for _ in range(rounds[0] % 2 + 3):
                for x in a[i]:
                    total += x / 3
                for x in b[i]:
                    total += x / 7
                for x, y in zip(a[i], b[i], strict=False):
                    total -= x * y
            out[i] = total

        return out

    compare(open_cpu("avx2", (32, 2, 1)), case)


@pytest.mark.parametrize("seed", range(30))
def test_random_reads_and_writes_of_one_record(open_cpu, seed):
    rng = random.Random(seed)
    width, row = rng.choice([3, 4, 9]), rng.choice(["i", "order[i]"])

    def statement():
        target, a, b = (f"table[{row}, {rng.randrange(min(width, 5))}]" for _ in range(3))
        return rng.choice([f"{target} = t", f"{target} = {a} + t", f"t += {a} * {b}", f"if t % 2: {target} = {a}"])

    source = "\n ".join(["def body(i):", "t = np.int64(i)", *(statement() for _ in range(9)), "out[i] = t"])

    def case(gpu):
        make = arrays(70)
        data = {"np": np, "table": make("i8", 70, width), "out": make("i8", 70), "order": np.arange(70) * 3 % 70}
        exec(source, data)
        gpu.parallel_for(70, data["body"])
        return data["table"], data["out"]

    compare(open_cpu(*rng.choice(TILES[:6])), case)


@pytest.mark.parametrize("seed", range(30))
def test_random_updates_of_fixed_elements_in_nested_loops(open_cpu, seed):
    rng = random.Random(seed)

    def lines(depth):
        target, other = (f"table[i, {rng.randrange(3)}]" for _ in range(2))
        plain = [f"{target} += k", f"{target} = {other} % 7 + t", f"t += {other}", f"{target} = picks[k]"]
        heads = [f"if {other} % 3:", "if (i + k) % 4 == 0:", "if picks[k] > 1:", "for _ in range(picks[i]):"]
        if depth == 3 or rng.random() < 0.5:
            return [rng.choice([*plain, f"if {other} % 5 == 0: continue"])]
        return [rng.choice(heads), *(" " + line for _ in range(rng.randint(1, 2)) for line in lines(depth + 1))]

    start = rng.choice(["pass", "table[i, 0] = i", "if i % 2: table[i, 1] = 2"])
    loop = [f"for k in range({rng.choice(['11', 'picks[i]'])}):", *(" " + x for _ in range(4) for x in lines(0))]
    source = "\n ".join(["def body(i):", "t = np.int64(1)", start, *loop, "out[i] = t"])

    def case(gpu):
        make = arrays(70)
        data = {"np": np, "table": make("i8", 70, 3), "out": make("i8", 70), "picks": make("i8", 70, below=4)}
        exec(source, data)
        gpu.parallel_for(70, data["body"])
        return data["table"], data["out"]

    compare(open_cpu(*rng.choice(TILES[:7] + TILES[8:])), case)


def test_no_function_grows_with_the_body(open_cpu):
    data = {"x": np.arange(64.0), "out": np.zeros(64)}
    lines = [f"        out[i] += x[(i + {k}) % 64]" for k in range(240)]
    exec("\n".join(["def body(i):", "    for _ in range(int(x[i])):", *lines]), data)
    functions = str(open_cpu("avx2", (64, 2, 1)).explain(64, data["body"])).split("define ")[1:]
    assert len(functions) > 3
    assert max(each.count("\n") for each in functions) < assembly._LONGEST_FUNCTION


@pytest.mark.parametrize(("target", "tile"), TILES, ids=str)
def test_the_lowest_failure_wins_though_it_comes_last(open_cpu, target, tile):
    gpu, shape = open_cpu(target, tile), (4, 70)
    table, out = guarded(np.arange(8), at_end=True), np.zeros(shape)
    for lowest in [(0, 0), (0, 69), (1, 17), (3, 69)]:
        delays = np.zeros(shape, int)
        delays[lowest] = 30_000

        def body(r, c):
            total = 0
            for k in range(delays[r, c] + 1):
                if k % 2 == 0:
                    total += table[10**6 if (r, c) >= lowest and k == delays[r, c] else k % 8]
            out[r, c] = total

        with pytest.raises(IndexError) as caught:
            gpu.parallel_for(shape, body)
        assert str(lowest) in "".join(caught.value.__notes__)
        assert not out.any()


@pytest.mark.parametrize("tile", [(32, 1, 1), (0, 1, 1)], ids=str)
def test_a_check_in_a_loop_that_never_runs_does_not_fail(open_cpu, tile):
    table, picks, counts = np.arange(60).reshape(3, 20), np.array([0, 99, -1, -99] * 8), np.array([20, 0, 5, 0] * 8)

    def case(gpu):
        out, totals = np.zeros((32, 20), int), guarded(np.ones((32, 3), int), at_end=True)

        @gpu.parallel_for(32)
        def _(i):
            for k in range(counts[i]):
                out[i, k] = table[picks[i], k]
            for k in range(counts[i]):
                totals[i, picks[i]] += k

        return out, totals

    gpu = open_cpu("baseline", tile)
    compare(gpu, case)
    counts[-1] = 1
    compare(gpu, case, raises=IndexError)


@pytest.mark.parametrize("target", ["avx512", "avx2", "baseline"])
def test_a_search_looks_ahead_without_reading_or_failing_there(open_cpu, target):
    def case(gpu, length, last):
        row, out = guarded(np.append(np.ones(length), last), at_end=True), np.zeros(3, int)

        @gpu.parallel_for(3)
        def _(i):
            for k in range(i, 500):
                if row[k] < 0:
                    out[i] = k
                    break

        return out

    gpu = open_cpu(target, (0, 1, 1))
    for length in range(2, 40):
        compare(gpu, functools.partial(case, length=length, last=-1))
        compare(gpu, functools.partial(case, length=length, last=1), raises=IndexError)


@pytest.mark.parametrize("target", ["avx512", "avx2", "baseline", "neon"])
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_division(open_cpu, target, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 4000), dtype, endpoint=True)
    b >>= rng.integers(0, limits.bits, len(b)).astype(dtype)
    with np.errstate(all="ignore"):
        a[::2] = (a // b * b + rng.integers(-1, 2, len(a)).astype(dtype))[::2]  # on a multiple, or beside one
        a[:4], b[:4] = [limits.min, limits.max, limits.max, limits.min], [1, 1, limits.max, limits.max]
        shared, narrow, out = b[11] | 1, a.astype("u4"), np.zeros((6, len(a)), dtype)
        expected = [a // b, a % b, a // shared, a % shared, a // 7 + a % 100, narrow.astype(dtype) // b]

    @open_cpu(target, (32, 1, 1)).parallel_for(len(a))
    def _(i):
        out[0, i], out[1, i] = a[i] // b[i], a[i] % b[i]
        out[2, i], out[3, i] = a[i] // shared, a[i] % shared
        out[4, i], out[5, i] = a[i] // 7 + a[i] % 100, out.dtype.type(narrow[i]) // b[i]

    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
def test_products_at_the_edge_of_overflow(open_cpu, target):
    gpu, out = open_cpu(target, (64, 1, 1)), np.zeros(16, np.int64)
    for x, y in [(3037000499, 3037000500), (3037000500, 3037000500), (-(2**31), 2**32), (2**31, 2**32), (-(2**63), -1)]:
        a, b = np.array([[3] * 15 + [x], [5] * 15 + [y]])

        def body(i):
            out[i] = int(a[i]) * int(b[i]) + pow(int(a[i]), 5, 2**61 - 1) // 2**60

        compare(gpu, lambda gpu: gpu.parallel_for(16, body) or out.copy())


@pytest.mark.parametrize("target", ["avx512", "sse4"])
@pytest.mark.parametrize("checked", [False, True])
def test_stores_past_the_caches_at_every_alignment(open_cpu, monkeypatch, target, checked):
    monkeypatch.setattr(planner, "_LAST_CACHE_BYTES", 0)
    gpu, source = open_cpu(target, (32, 2, 1)), np.arange(1000, dtype=np.float32)
    for start in range(5):
        whole = np.zeros(1010, np.float32)
        out = whole[start:]

        def body(i):
            assert not checked or source[i] >= 0
            out[i] = source[i] + 1

        gpu.parallel_for(1000, body)
        assert whole.tolist() == [0] * start + list(range(1, 1001)) + [0] * (10 - start)
    assert "!nontemporal" in str(gpu.explain(1000, body))


def test_looking_ahead_reads_no_index_beyond_the_last(open_cpu):
    values = np.arange(500_000.0)

    def case(gpu, n):
        picks = guarded(np.random.default_rng(n).permutation(n) * 4001 - 250_000, at_end=True)
        found, spread = np.zeros(n), np.zeros_like(values)

        def body(i):
            found[i], spread[picks[i]] = values[picks[n - 1 - i]], i

        gpu.parallel_for(n, body)
        listings.append(gpu is cpu and str(gpu.explain(n, body)))
        return found, spread

    cpu, listings = open_cpu("baseline", (0, 1, 1)), []
    for n in (100, 49, 3):
        compare(cpu, functools.partial(case, n=n))
    assert listings[-1].count("@llvm.prefetch") == 2


def test_a_gather_through_a_long_chain_of_products(open_cpu):
    def case(gpu):
        table, out = np.arange(1000.0), np.zeros(200)

        @gpu.parallel_for(len(out))
        def _(i):
            h = i
            for _ in range(6):
                h = ((h ^ (h >> 30)) * 0xBF58476D1CE4E5B9) & 0xFFFFFFFFFFFFFFFF
                h = ((h ^ (h >> 27)) * 0x94D049BB133111EB) & 0xFFFFFFFFFFFFFFFF
                h = ((h ^ (h >> 31)) * 0x9E3779B97F4A7C15) & 0xFFFFFFFFFFFFFFFF
            out[i] = table[h % 1000]

        return out

    compare(open_cpu("avx512", (64, 1, 1)), case)


def test_every_case_compiles_for_neon(monkeypatch):
    """On another kind of processor the code is only listed."""
    neon, listings = TARGETS["neon"], []

    def launch(self, extents, scalars, regions):
        program = device.CpuProgram(self._kernel, neon)
        listings.append(jit.compiler(neon).assembly(jit.Module(program.source(extents, scalars))))

    monkeypatch.setattr(device.CpuProgram, "launch", launch)
    for case in CASES:
        case(parallelgpu.Gpu(backend="cpu"), 130)
    assert len(listings) >= len(CASES)
    assert any(".4s" in listing or ".2d" in listing for listing in listings)
