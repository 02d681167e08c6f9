"""Objects that stay on the device."""

from dataclasses import dataclass

import numpy as np
import pytest

import parallelgpu
from parallelgpu import CapacityError, CompileError, GpuError
from parallelgpu.algorithms import graphs


@dataclass(eq=False)
class Node:
    value: float
    next: "Node | None" = None
    visits: int = 0


def values(node):
    found = []
    while node:
        found.append(node.value)
        node = node.next
    return found


def test_loops_take_turns_without_transfers(gpu, monkeypatch):
    tail = Node(100)
    heads = [Node(i, tail) for i in range(50)]
    graph = gpu.upload_graph(heads)
    heads[0].value, heads[1].note = -1, "added"

    def double(i):
        graph.roots[i].value *= 2

    def visit(node):
        while node is not None:
            node.visits += 1
            node = node.next

    def both():
        gpu.parallel_for(len(graph.roots), double)
        gpu.for_each(graph.roots, visit)

    both()
    both()
    with monkeypatch.context() as patch:
        patch.setattr(graphs, "upload", None)
        both()
    assert (heads[3].value, tail.visits) == (3, 0)

    copies = graph.download()
    assert [node.value for node in copies] == [8 * i for i in range(50)]
    assert copies[0].next is copies[1].next is not tail
    assert (copies[0].next.visits, tail.visits) == (150, 0)

    graph.copy_to_host()
    assert (heads[0].value, heads[1].note, heads[3].value, heads[3].next, tail.visits) == (-1, "added", 24, tail, 150)
    both()
    graph.copy_to_host()
    assert (heads[3].value, tail.visits) == (48, 200)


def test_new_objects_and_capacity(gpu):
    heads = [Node(i) for i in range(4)]
    graph, totals = gpu.upload_graph(heads, capacity=14), np.zeros(4)

    def push(i):
        for k in range(i):
            graph.roots[i] = graph.new(Node(k + 0.5, graph.roots[i]))

    def total(i):
        node = graph.roots[i]
        while node:
            totals[i] += node.value
            node = node.next

    oldest = heads[3]
    gpu.parallel_for(4, push)
    gpu.parallel_for(4, total)
    assert totals.tolist() == [0, 1.5, 4, 7.5]
    gpu.parallel_for(3, push)
    gpu.parallel_for(2, push)  # exactly full
    graph.copy_to_host()
    assert list(map(values, heads)) == [[0], [0.5, 0.5, 0.5, 1], [1.5, 0.5, 1.5, 0.5, 2], [2.5, 1.5, 0.5, 3]]
    assert heads[3].next.next.next is oldest

    with pytest.raises(CapacityError, match="14"):
        gpu.parallel_for(2, push)
    assert list(map(values, graph.download())) == list(map(values, heads))
    with pytest.raises(CapacityError, match="14 objects"):
        gpu.upload_graph(heads, capacity=13)


def test_jagged_lists_and_arrays(gpu):
    row, array = [1, 2], np.arange(3.0)
    data = [[row, None, array], [row, [], np.ones(1)]]
    with gpu.upload_graph(data) as graph:

        @gpu.parallel_for(2)
        def _(i):
            graph.roots[i][0][i] /= 4
            graph.roots[i][2][0] = -1

        assert (row, array[0]) == ([1, 2], 0)
        graph.copy_to_host()
    assert (row, array.tolist(), data[1][2].tolist()) == ([0.25, 0.5], [-1, 1, 2], [-1])
    assert data[0][0] is data[1][0] is row


def test_a_long_cycle_needs_no_recursion(gpu):
    first = head = Node(0)
    for _ in range(20_000):
        head = Node(1, head)
    first.next = head
    graph = gpu.upload_graph(head)

    @gpu.parallel_for(1)
    def _(i):
        node = graph.roots[0].next
        while node is not graph.roots[0]:
            graph.roots[0].value += node.value
            node = node.next

    graph.copy_to_host()
    assert head.value == graph.download()[0].value == 20_000


def test_misuse(gpu, backend):
    graph, outsider = gpu.upload_graph([Node(1)]), Node(2)

    def link(i):
        graph.roots[i].next = outsider

    def read(i):
        assert graph.roots[i].value == 1

    with pytest.raises(CompileError, match=r"graph\.new"):
        gpu.parallel_for(1, link)
    with pytest.raises(GpuError, match="download"):
        graph.roots[0]
    with parallelgpu.Gpu(gpu.options) as other, pytest.raises(GpuError, match="another Gpu"):
        other.parallel_for(1, read)
    gpu.parallel_for(1, read)
    graph.close()
    for use in (graph.download, lambda: gpu.parallel_for(1, read)):
        with pytest.raises(GpuError, match="closed"):
            use()
