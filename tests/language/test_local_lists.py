"""Lists, dicts and objects that a loop body makes: aliasing, lifetime and capacity."""

import collections
import dataclasses
import heapq

import numpy as np
import pytest

import parallelgpu
from parallelgpu import CapacityError

from oracle import like_python

N = 37


@like_python
def test_two_rows_swap_and_are_remade(gpu):
    out = np.zeros((N, 2), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        older, old = [0] * (i + 1), list(range(i + 1))
        for step in range(3000):  # far more lists than scratch holds at once
            new = [step % 7] * (i + 1)
            for j in range(1, i + 1):
                new[j] = (older[j] + old[j - 1] * 3 + new[j - 1]) % 1009
            older, old = old, new
        out[i] = older[-1], old[i // 2]

    return out


@like_python
def test_a_name_may_be_either_of_two_lists(gpu):
    out = np.zeros((N, 5), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        a, b = [1, 2], [3, 4]
        either = a if i % 3 else b
        either[0] += 10
        low, high = [], []
        for v in range(i):
            (low if v * v % 11 < 4 else high).append(v)
        out[i] = a[0], b[0], sum(low), len(high), either is a

    return out


@like_python
def test_item_types_follow_the_stores(gpu):
    out = np.zeros((N, 4))

    @gpu.parallel_for(N)
    def _(i):
        totals, slots = [0] * (i + 20), [None] * (i + 20)
        for j in range(0, i, 2):
            totals[j] += j / 4
            slots[j] = (j, np.uint8(200))
        wrapped = sum(int(slot[1] + slot[1]) for slot in slots if slot is not None)
        out[i] = totals[4], isinstance(totals[4], int), slots.count(None), wrapped

    return out


@like_python
def test_tables_of_lists(gpu):
    out = np.zeros((N, 3), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        for size in range(i % 5, 30):  # each table is freed before the next
            paths = [[1] * (size + 1) for _ in range(i % 9 + 1)]
            for r in range(1, len(paths)):
                for c in range(1, size + 1):
                    paths[r][c] = paths[r - 1][c] + paths[r][c - 1]
            out[i, 0] += paths[-1][-1]
        shared = [[0] * 2] * (i + 1)
        shared[i // 2][1] = 7
        buckets = [[] for _ in range(i % 4 + 1)]
        for v in range(i * 3):
            buckets[v * v % len(buckets)].append(v)
        out[i, 1:] = shared[0][1], sum(len(bucket) * sum(bucket) for bucket in buckets)

    return out


@dataclasses.dataclass
class Node:
    key: int
    left: "Node | None" = None
    right: "Node | None" = None
    hits: int = 1


@like_python
def test_linked_objects_change_in_place(gpu):
    out = np.zeros(N, np.int64)

    @gpu.parallel_for(N)
    def _(i):
        root = Node(8)
        for step in range(i):
            key, node = (step * 7 + i) % 17, root
            while key != node.key:
                child = node.left if key < node.key else node.right
                if child is None:
                    child = Node(key, hits=0)
                    if key < node.key:
                        node.left = child
                    else:
                        node.right = child
                node = child
            node.hits += 1
        stack = [(root, 1)]
        while stack:
            node, depth = stack.pop()
            out[i] += node.key * node.hits * depth
            stack += [(child, depth + 1) for child in (node.left, node.right) if child is not None]

    return out


@like_python
def test_an_object_in_a_list_is_the_same_object(gpu):
    out = np.zeros((N, 3), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        first = Node(i)
        nodes = [first] + [Node(k) for k in range(i)]
        first.hits = 5
        nodes[i // 2].key += 100
        out[i] = nodes[0].hits, first.key, nodes[i // 3] is first

    return out


@like_python
def test_a_loop_sees_what_is_appended_during_it(gpu):
    out = np.zeros((N, 2), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        queue = [i]
        for v in queue:
            if v > 1:
                queue += v // 2, v // 3
        few = [i, 1]
        for v in few:
            if v > 20:
                few.append(v - 7)
        out[i] = sum(queue), len(few)

    return out


@like_python
def test_lists_from_one_helper_stay_apart(gpu):
    out = np.zeros((N, 2), np.int64)

    def multiples(n):
        return [n * k for k in range(n % 5 + 1)]

    @gpu.parallel_for(N)
    def _(i):
        for a, b in zip(map(multiples, range(i)), map(multiples, range(3, 9)), strict=False):
            out[i, 0] += sum(a) * len(b) - b[-1]
        kept = multiples(1)
        for n in range(i):
            if sum(made := multiples(n)) % 4 == 1:
                kept = made
        first, second = map(multiples, (i, i + 1))
        out[i, 1] = sum(kept) + first[-1] * 100 + second[-1]

    return out


@like_python
def test_queues_heaps_dicts_and_sets(gpu):
    out = np.zeros((N, 3), np.int64)

    @gpu.parallel_for(N)
    def _(i):
        queue, steps = collections.deque([i]), {i: 0}
        while queue:
            v = queue.popleft()
            for w in (v * 2 % 41, (v + 9) % 41):
                if w not in steps:
                    steps[w] = steps[v] + 1
                    queue.append(w)
        heap, done = [(0, i)], set()
        while heap:
            cost, v = heapq.heappop(heap)
            if v not in done:
                done.add(v)
                out[i, 0] += cost
                heapq.heappush(heap, (cost + v % 5, v * 3 % 41))
                heapq.heappush(heap, (cost + 2, (v + 1) % 41))
        out[i, 1:] = max(steps.values()), list(steps)[7]

    return out


@pytest.mark.parametrize("make", [lambda n: [0.0] * n, lambda n: [k for k in range(n)], np.zeros])
def test_scratch_bytes_is_the_limit(backend, make):
    out = np.zeros(4)
    with parallelgpu.Gpu(backend=backend, allow_cpu_fallback=backend == "auto", scratch_bytes=800) as gpu:

        def body(i):
            items = make(size + i)
            items[-1] = 1
            out[i] = len(items) + items[-1]

        size = 97
        gpu.parallel_for(4, body)
        for size in (98, 2**62):
            with pytest.raises(CapacityError, match="scratch_bytes is 800"):
                gpu.parallel_for(4, body)
    assert out.tolist() == [98, 99, 100, 101]


def test_sorting_a_nan_is_refused(gpu):
    values, out = np.array([1.0, np.nan, 0.0]), np.zeros(1)
    with pytest.raises(ValueError, match="NaN"):
        gpu.parallel_for(1, lambda i: out.fill(sorted(values)[0]))
