import array
import bdb
import dataclasses
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from plain_groups import compare_groups

import parallelgpu
from parallelgpu import CompileError, Gpu, GpuError, RaceError, Snapshot, atomic

from oracle import assert_same, like_python

TABLE = np.zeros(4)


@pytest.fixture(scope="module")
def gpu(backend):
    with Gpu(backend=backend, allow_cpu_fallback=True, debug=True) as opened:
        yield opened


@dataclasses.dataclass
class Node:
    visits: int = 0
    link: "Node | None" = None

    def mark(self, i):
        TABLE[0] = i


def test_a_breakpoint_sees_each_iteration(gpu):
    out, seen = np.zeros(3), []

    def body(i):
        try:
            half = i / 2
        finally:
            out[i] = half

    class Debugger(bdb.Bdb):
        def user_line(self, frame):
            if frame.f_code is body.__code__ and "half" in frame.f_locals:
                seen.append((frame.f_locals["half"], repr(frame.f_locals["out"])))
            self.set_step()

    tracer = sys.gettrace()
    Debugger(skip=["parallelgpu.*", "numpy.*"]).runcall(gpu.parallel_for, 3, body)
    sys.settrace(tracer)
    assert seen[-1] == (1.0, "array([0. , 0.5, 0. ])")


@like_python
def test_what_iterations_may_share(gpu):
    keys, log = [3, 1, 3, 3, 1, 0], []
    counts, least, sums = np.zeros(4, int), [9] * 4, np.zeros((4, 2))
    changed, octets, shorts = np.zeros(1, bool), bytearray(6), array.array("h", [0] * 4)
    node, settings = Node(), SimpleNamespace(scale=2, hits=0)
    records, rows, total = np.zeros(6, [("x", "f4"), ("v", "i2", 2)]), [[0, 0] for _ in keys], 0

    @gpu.parallel_for(6)
    def _(i):
        nonlocal total
        k = keys[i]
        counts[k] += 1
        counts[k] = counts[k] + atomic.add(shorts, k, 1) * 0
        if 5 - i < least[k]:
            least[k] = 5 - i
        sums[k] += np.array([i, settings.scale])
        changed[0], octets[i] = True, i
        node.visits += 1
        settings.hits += isinstance(keys, list)
        records[i]["x"] = np.dot(records[i]["v"], [1, 1]) + sum(keys[:2] + [1])
        records[i]["v"][1] = i
        rows[i][:] = [i, len(rows)]
        total += i
        log.append(rows[i])

    assert log[2] is rows[2] and type(keys) is list and "__getattribute__" not in vars(Node)
    return counts, least, sums, changed, octets, shorts, node, vars(settings), records, rows, total


@like_python
def test_an_iteration_may_rearrange_its_own_row(gpu):
    rows, sums = np.random.default_rng(0).random((3, 4, 5)), np.zeros((1, 5))

    @gpu.parallel_for(4)
    def _(i):
        rows[0, i] = np.roll(rows[0, i], i)
        rows[1, i].sort()
        sums[0] = sums[0] + np.sort(rows[2, i])

    return rows, sums


def races():
    a, grid, items, index = np.arange(8.0), np.zeros((4, 3)), [0] * 8, [0, 1, 2, 1]
    shifted, rows, nodes = a[1:], [[0, 0]] * 4, [Node(link=Node())] * 4
    records, holder = np.zeros(4, [("x", "f4"), ("y", "f4")]), {"key": (items,)}

    def reads_a_neighbour(i):
        if i > 1:
            a[i] = a[i - 1]

    def scatters(i):
        items[index[i]] = i

    def through_a_view(i):
        a[i] += shifted[i]

    def scales_by_the_first(i):
        shifted[i] /= shifted[0]

    def swaps(i):
        a[i], a[7] = a[7], a[i]

    def takes_a_slot(i):
        slot = items[0]
        items[0] += 1
        a[slot] = i

    def sums_a_column(i):
        grid[i, 1] = grid[:, 1].sum() + 1

    def fills_a_row(i):
        grid[i // 2].fill(i)

    def rolls_a_row(i):
        grid[index[i]] = np.roll(grid[index[i]], 1) + 1

    def sorts_a_row(i):
        grid[index[i]] = np.sort(grid[index[i]])

    def sorts_in_place(i):
        grid[index[i]].sort()

    def repeated_rows(i):
        rows[i][1] = i

    def linked(i):
        nodes[i].link.visits = i

    def field(i):
        records[i // 3]["y"] = i

    def put(target, i):
        target["key"][0][-1] = i

    yield reads_a_neighbour, "iteration 2 writes `a[2]` and iteration 3 reads it"
    yield scatters, "iteration 1 writes `items[1]` and iteration 3 writes it"
    yield through_a_view, "iteration 0 reads `a[1]` and iteration 1 updates it"
    yield scales_by_the_first, "iteration 0 updates `shifted[0]` and iteration 1 reads it"
    yield swaps, "`a[7]`"
    yield takes_a_slot, "iteration 0 updates `items[0]` and iteration 1 reads it"
    yield sums_a_column, "`grid[0, 1]`"
    yield fills_a_row, "iteration 0 writes `grid[0, 0]` and iteration 1 writes it"
    yield rolls_a_row, "`grid[1, "
    yield sorts_a_row, "`grid[1, "
    yield sorts_in_place, "`grid[1, "
    yield repeated_rows, "`rows[0][1]`"
    yield linked, "`nodes[0].link.visits`"
    yield field, "`records[0]['y']`"
    yield partial(put, holder), "['key'][0][7]`"
    yield Node().mark, "`TABLE[0]`"
    assert_same((a, items, rows, nodes[0]), (np.arange(8.0), [0] * 8, [[0, 0]] * 4, Node(link=Node())))
    assert not (grid.any() or TABLE.any() or records["y"].any())


def test_a_race_is_named_and_undone(gpu):
    for body, words in races():
        with pytest.raises(RaceError) as caught:
            gpu.parallel_for(4, body)
        assert words in str(caught.value) and str(caught.value).count(__file__) == 2


def test_races_can_be_let_through(backend):
    a = np.zeros(4)
    parallelgpu.parallel_for(
        1,
        4,
        lambda i: a.__setitem__(i, a[i - 1] + 1),
        backend=backend,
        debug=True,
        check_races=False,
        allow_cpu_fallback=True,
    )
    assert a.tolist() == [0, 1, 2, 3]


def test_a_failure_leaves_host_data_as_it_was(gpu):
    a, items, node, total = np.ones((2, 3)), [1, 2], Node(), 5

    def body(i, j):
        nonlocal total
        total += 1
        a[i, j] = items[i] = 7
        node.visits += 1
        node.extra = 1 // (4 - 3 * i - j) * 0

    with pytest.raises(ZeroDivisionError) as caught:
        gpu.parallel_for((2, 3), body)
    assert caught.value.__notes__ == ["In iteration (1, 1) of a parallel loop"]
    assert_same((a, items, vars(node), total), (np.ones((2, 3)), [1, 2], vars(Node()), 5))


@like_python
def test_methods_with_results(gpu):
    a, calls = np.arange(6, dtype=np.float32).reshape(2, 3), []

    def noted(value):
        calls.append(value)
        return value

    gpu.for_each(a, lambda row: row.__iadd__(noted(1)))
    return (
        gpu.map(lambda x, y: noted(x * y), a, a[0]),
        gpu.sum((2, 3), lambda i, j: noted(a[i, j])),
        gpu.argmax(range(2, 9), lambda i: noted(i % 4)),
        gpu.reduce(4, lambda x, y: noted(x + y), "", value=str),
        gpu.collect(7, lambda i: noted(i) if i % 2 else None),
        gpu.min(a),
        calls,
    )


def test_data_on_the_device_and_registered_collections(gpu):
    class Ring:
        data = (1, 2, 3)

    ring, buffer, found = Ring(), gpu.allocate(6, np.int32), gpu.append_buffer(np.int32, 4)
    parallelgpu.register_collection(Ring, lambda r: Snapshot(r.data, commit=lambda new: setattr(r, "data", tuple(new))))
    tail, nodes = buffer[3:], [Node(), Node(), Node()]
    graph = gpu.upload_graph(nodes)

    @gpu.parallel_for(3)
    def _(i):
        buffer[i], tail[i] = i, ring[i]
        ring[i] *= 2
        found.append(i)
        graph.roots[i].link = graph.new(Node(i))

    graph.copy_to_host()
    assert buffer.to_array().tolist() == [0, 1, 2, 1, 2, 3] and found.to_array().tolist() == [0, 1, 2]
    assert ring.data == (2, 4, 6) and nodes[2] == Node(0, Node(2))
    with pytest.raises(RaceError, match=r"`(buffer\[3\]|tail\[0\])`"):
        gpu.parallel_for(4, lambda i: buffer.__setitem__(i, tail[0]))
    buffer.close()
    with pytest.raises(GpuError, match="closed"):
        gpu.parallel_for(1, lambda i: tail[0])


def test_groups(gpu):
    def case(gpu):
        out = np.zeros((2, 3, 7, 3))

        @gpu.parallel_groups(2, (3, 7))
        def _(g):
            (y, x), tile = g.lane, g.shared((3, 7), np.int32)
            tile[y, x] = g.scan(x + g.group)
            g.barrier()
            out[g.group, y, x] = tile[y - 1, x], g.sum(np.uint8(200)), g.shuffle(y * x, (-1, x))

        return out

    compare_groups(gpu, case)


def test_faults_in_groups(gpu):
    out = np.zeros(4)

    def lacks_a_barrier(g):
        cells = g.shared(4)
        cells[g.lane] = 1
        out[g.lane] = cells[g.lane - 1]

    def between_groups(g):
        g.barrier()
        out[g.lane] = g.group

    def leaves_early(g):
        if g.lane:
            g.barrier()

    with pytest.raises(RaceError, match=r"(?s)lane 0 of group 0 writes `shared\[0\]` and lane 1 .*g.barrier"):
        gpu.parallel_groups(1, 4, lacks_a_barrier)
    with pytest.raises(RaceError, match=r"lane 0 of group 0 writes `out\[0\]` and lane 0 of group 1"):
        gpu.parallel_groups(2, 4, between_groups)
    with pytest.raises(CompileError, match="every lane of a group must reach"):
        gpu.parallel_groups(1, 4, leaves_early)
    with pytest.raises(ZeroDivisionError) as caught:
        gpu.parallel_groups(3, 4, lambda g: g.sum(1 // (g.sum(1) - g.lane - g.group)))
    assert caught.value.__notes__ == ["In lane 3 of group 1 of a parallel loop"]
    assert not out.any()
