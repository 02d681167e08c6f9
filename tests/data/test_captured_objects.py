"""Captured instances, lists of them, and the links between them."""

import dataclasses
import operator
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from parallelgpu import CompileError

from oracle import compare, like_python


@dataclass(frozen=True)
class Vec:
    x: float
    y: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __mul__(self, k):
        return Vec(self.x * k, self.y * k)


@dataclass
class Particle:
    position: Vec
    velocity: Vec
    history: list
    hits: int = 0
    name: str = "p"

    def step(self, dt):
        self.position = self.position + self.velocity * dt

    @property
    def height(self):
        return self.position.y


class Link:
    __slots__ = ("next", "value")

    def __init__(self, value, following=None):
        self.value, self.next = value, following


def chain(length):
    head = None
    for value in range(length):
        head = Link(value, head)
    return head


@like_python
def test_objects_change_in_place(gpu):
    particles = [Particle(Vec(i, 0.5), Vec(1.0, -i), [0.0, 0.0]) for i in range(21)]
    velocities = [p.velocity for p in particles]

    @gpu.for_each(particles)
    def _(p):
        for k in range(2):
            p.step(0.25)
            p.history[k] = p.height
        if p.height < -2:
            p.hits += 1
            p.name = "sunk"

    return particles, [p.velocity is v for p, v in zip(particles, velocities, strict=True)]


def test_only_used_fields_are_read_and_only_changed_ones_written(gpu):
    touched = []

    class Spied:
        def __init__(self, a):
            self.a, self.b, self.unused = a, 10**6 + a, open

        def __getattribute__(self, name):
            touched.append(name)
            return object.__getattribute__(self, name)

    items = [Spied(a) for a in range(5)]
    before = [item.b for item in items]
    touched.clear()

    @gpu.for_each(items)
    def _(item):
        if item.a == 3:
            item.b = 0

    assert set(touched) - {"__class__"} == {"a", "b"}
    assert list(map(operator.is_, [item.b for item in items], before)) == [True, True, True, False, True]


@like_python
def test_subclasses_and_missing_attributes(gpu):
    class Shape:
        sides = 0

        def describe(self):
            return self.area() + self.sides

    class Square(Shape):
        sides = 4

        def __init__(self, side):
            self.side = side

        def area(self):
            return self.side**2

    class Disc(Shape):
        def __init__(self, radius):
            self.radius = radius

        def area(self):
            return 3 * self.radius

    shapes = [Square(2), Disc(1.5), None, Square(0.5), Disc(2), Square(3)]
    shapes[3].bonus, shapes[3].sides, shapes[5].area = 100, 5, lambda: -1

    @gpu.for_each(shapes)
    def _(shape):
        if shape is not None:
            shape.score = shape.describe() + getattr(shape, "bonus", 0) + hasattr(shape, "side")

    return [shape and shape.score for shape in shapes]


@pytest.mark.parametrize("mistake", ["none", "missing", "frozen", "slots"])
def test_mistakes_raise_as_in_python(gpu, mistake):
    def case(gpu):
        links, vectors = [Link(1, Link(2)), Link(3)], [Vec(1, 2)]
        spaces = [SimpleNamespace(a=1), SimpleNamespace()]
        items, body = {
            "none": (links, lambda link: link.next.value),
            "missing": (spaces, lambda space: space.a),
            "frozen": (vectors, lambda vector: setattr(vector, "x", 0)),
            "slots": (links, lambda link: setattr(link, "other", 0)),
        }[mistake]
        gpu.for_each(items, body)

    compare(gpu, case, raises=AttributeError)


@like_python
def test_a_named_object_is_also_in_a_list(gpu):
    stats = SimpleNamespace(count=0, total=0, scale=2, sums=np.zeros(2))
    owners = [stats, SimpleNamespace(count=5), stats]
    row = np.ones(2)

    @gpu.parallel_for(30_001)
    def _(i):
        stats.total += stats.scale * 0.5
        owners[i % 3].count += 1 + (owners[i % 3] is stats)
        stats.sums += row

    return stats.count, stats.total, stats.sums, owners[1].count


@like_python
def test_shared_and_cyclic_links(gpu):
    ring = [Link(i) for i in range(7)]
    for link in ring:
        link.next = ring[(link.value + 3) % 7]
    start, tails, out = ring[2], [Link(-i) for i in range(20)], [0] * 20

    @gpu.parallel_for(20)
    def _(i):
        link = start
        for _ in range(i):
            link = link.next
        tails[i].next, out[i] = link if i % 5 else None, link.value

    return out, [tail.next and ring.index(tail.next) for tail in tails]


def test_a_long_chain_needs_no_recursion(gpu):
    length, out = 100_000, [0, 0]
    head = chain(length)

    @gpu.parallel_for(2)
    def _(i):
        link = head
        while link:
            out[i] += link.value * i
            link = link.next

    assert out == [0, length * (length - 1) // 2]


@like_python
def test_a_tree_with_lists_of_children(gpu):
    @dataclass
    class Node:
        weight: int
        children: list = dataclasses.field(default_factory=list)

    nodes = [Node(i) for i in range(40)]
    for i, node in enumerate(nodes[1:], 1):
        nodes[(i - 1) // 3].children.append(node)
    root, out = nodes[0], [0] * 5

    @gpu.parallel_for(5)
    def _(i):
        stack = [root]
        while stack:
            node = stack.pop()
            out[i] += node.weight
            for child in node.children:
                if child.weight % 5 != i:
                    stack.append(child)

    return out


@like_python
def test_fields_that_are_arrays(gpu):
    bodies = [SimpleNamespace(at=np.array([i, 0.0, 1.0]), speed=np.ones(3) * i, spare=np.zeros(3)) for i in range(6)]
    arrays = [body.at for body in bodies]

    @gpu.for_each(bodies)
    def _(body):
        body.at += body.speed * 0.5
        body.speed, body.spare = body.spare, body.speed

    return [(body.at is at, at, body.speed, body.spare) for body, at in zip(bodies, arrays, strict=True)]


def test_a_stored_object_cannot_change_afterwards(gpu):
    out = [None] * 3

    def body(i):
        link = Link(i)
        out[i] = link
        link.value = 0

    with pytest.raises(CompileError, match="before storing it"):
        gpu.parallel_for(3, body)


@like_python
def test_for_each_takes_any_collection(gpu):
    grid, rows, hits = np.zeros((3, 2)), [[1], [2, 3]], np.zeros(6, np.int64)

    def bump(row):
        row[0] += 1

    def mark(k):
        hits[k] += 1

    gpu.for_each(grid, bump)
    gpu.for_each(rows, bump)
    for items in (range(1, 5, 2), {4: "a", 0: "b"}, iter([5, 5]), []):
        gpu.for_each(items, mark)
    return grid, rows, hits
