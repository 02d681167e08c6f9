"""Small programs from many fields, each written as that field writes Python, with no thought for the compiler."""

import cmath
import heapq
import math
import random
from collections import Counter, deque
from dataclasses import dataclass, field
from enum import Enum
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from oracle import like_python

ROUNDING = 2**24  # ulp: the errors of transcendental functions and regrouped sums add up

COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
STOP_CODONS = {"TAA", "TAG", "TGA"}


def longest_reading_frame(strand):
    best = 0
    for frame in range(3):
        start = None
        for at in range(frame, len(strand) - 2, 3):
            codon = strand[at : at + 3]
            if codon == "ATG" and start is None:
                start = at
            elif codon in STOP_CODONS and start is not None:
                best, start = max(best, at + 3 - start), None
    return best


@like_python
def test_genomics(gpu):
    rng = random.Random(1)
    reads = ["".join(rng.choices("ACGTacgt", k=rng.randint(40, 200))) for _ in range(60)]
    gc, frames, commonest = [0.0] * len(reads), [0] * len(reads), [0] * len(reads)
    spectrum = np.zeros(4**3, dtype=np.int64)

    @gpu.parallel_for(len(reads))
    def _(i):
        read = reads[i].upper()
        gc[i] = (read.count("G") + read.count("C")) / len(read)
        reverse = "".join(COMPLEMENT[base] for base in reversed(read))
        frames[i] = max(longest_reading_frame(read), longest_reading_frame(reverse))
        commonest[i] = max(Counter(read).values())
        for at in range(len(read) - 2):
            spectrum[sum("ACGT".index(base) << 2 * k for k, base in enumerate(read[at : at + 3]))] += 1

    return gc, frames, commonest, spectrum


class Right(Enum):
    CALL = 1
    PUT = -1


@dataclass
class Option:
    right: Right
    strike: float
    years: float
    quote: float
    implied: float | None = None

    def payoff(self, spot):
        return max(self.right.value * (spot - self.strike), 0)


def american_price(option, spot, volatility, rate=0.03, steps=24):
    dt = option.years / steps
    up = math.exp(volatility * math.sqrt(dt))
    p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)
    values = [option.payoff(spot * up ** (2 * j - steps)) for j in range(steps + 1)]
    for step in reversed(range(steps)):
        held = [math.exp(-rate * dt) * (p * high + (1 - p) * low) for low, high in pairwise(values)]
        values = [max(value, option.payoff(spot * up ** (2 * j - step))) for j, value in enumerate(held)]
    return values[0]


@like_python(ulp=ROUNDING)
def test_finance(gpu):
    book = [Option(right, strike, 0.5, 9.0) for right in Right for strike in (90, 95.0, 100, 104.5, 120)]

    def calibrate(option):
        low, high = 0.05, 2.0
        if american_price(option, 100, low) > option.quote:
            return
        while high - low > 1e-4:
            middle = (low + high) / 2
            low, high = (middle, high) if american_price(option, 100, middle) < option.quote else (low, middle)
        option.implied = low

    gpu.for_each(book, calibrate)
    return book


@like_python(ulp=ROUNDING)
def test_astronomy(gpu):
    rng = np.random.default_rng(3)
    position, velocity, mass = rng.normal(size=(40, 3)), rng.normal(size=(40, 3)) / 9, rng.uniform(1, 2, 40)
    spin, nearest = np.empty((40, 3)), np.empty(40, dtype=int)

    def acceleration(i):
        total = np.zeros(3)
        for j, other in enumerate(position):
            if j != i:
                r = other - position[i]
                total += mass[j] * r / (np.linalg.norm(r) ** 2 + 0.01) ** 1.5
        return total

    def kick(i):
        velocity[i] += 0.001 * acceleration(i)
        spin[i] = mass[i] * np.cross(position[i], velocity[i])
        distances = np.linalg.norm(position - position[i], axis=1)
        distances[i] = np.inf
        nearest[i] = distances.argmin()

    for _ in range(3):
        gpu.parallel_for(len(mass), kick)
        position += 0.001 * velocity
    return position, spin, nearest


@like_python
def test_image_processing(gpu):
    image = np.random.default_rng(4).integers(0, 256, (18, 21, 3), dtype=np.uint8)
    height, width, _ = image.shape
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    median, edges, stretched = np.zeros_like(image), np.zeros((height, width), np.float32), np.zeros_like(image)

    @gpu.parallel_for((range(1, height - 1), range(1, width - 1)))
    def _(y, x):
        for channel in range(3):
            window = [image[y + dy, x + dx, channel] for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
            median[y, x, channel] = sorted(window)[4]
        patch = image[y - 1 : y + 2, x - 1 : x + 2].astype(int).sum(axis=2)
        edges[y, x] = abs(np.sum(patch * sobel)) + abs(np.sum(patch * sobel.T))
        stretched[y, x] = np.clip((image[y, x] - 64.0) * 1.5, 0, 255).round().astype(np.uint8)

    return median, edges, stretched


@like_python
def test_network_science(gpu):
    rng, n = random.Random(5), 45
    roads = [[(rng.randrange(n), rng.randint(1, 9)) for _ in range(rng.randint(0, 4))] for _ in range(n)]
    friends = [{end for end, _ in each} for each in roads]
    closeness, clustering = [None] * n, [0] * n

    @gpu.parallel_for(n)
    def _(source):
        distance = [math.inf] * n
        distance[source] = 0
        frontier = [(0, source)]
        while frontier:
            d, town = heapq.heappop(frontier)
            if d > distance[town]:
                continue
            for neighbour, length in roads[town]:
                if d + length < distance[neighbour]:
                    distance[neighbour] = d + length
                    heapq.heappush(frontier, (d + length, neighbour))
        reached = [d for d in distance if 0 < d < math.inf]
        closeness[source] = len(reached) / sum(reached) if reached else None
        clustering[source] = sum(
            b in friends[a] or a in friends[b] for a, b in combinations(sorted(friends[source]), 2)
        )

    return closeness, clustering


def candidates(grid, row, column):
    top, left = row - row % 3, column - column % 3
    used = set(grid[row]) | {line[column] for line in grid}
    used.update(grid[r][c] for r in range(top, top + 3) for c in range(left, left + 3))
    return [digit for digit in range(1, 10) if digit not in used]


@like_python
def test_puzzles(gpu):
    rng = random.Random(6)
    full = [str((3 * r + r // 3 + c) % 9 + 1) for r in range(9) for c in range(9)]
    puzzles = ["".join(digit if rng.random() < 0.6 else "." for digit in full) for _ in range(20)]
    solved = np.zeros((len(puzzles), 9, 9), dtype=np.int8)

    @gpu.parallel_for(len(puzzles))
    def _(i):
        grid = [[0 if ch == "." else int(ch) for ch in puzzles[i][9 * r : 9 * r + 9]] for r in range(9)]
        blanks = [divmod(at, 9) for at, ch in enumerate(puzzles[i]) if not ch.isdigit()]
        depth = 0
        while 0 <= depth < len(blanks):
            r, c = blanks[depth]
            tried, grid[r][c] = grid[r][c], 0
            grid[r][c] = next((digit for digit in candidates(grid, r, c) if digit > tried), 0)
            depth += 1 if grid[r][c] else -1
        solved[i] = grid

    return solved


@like_python(ulp=ROUNDING)
def test_finite_elements(gpu):
    side = 6
    nodes = np.array([(x + 0.2 * math.sin(x * y), y + 0.1 * x * x) for y in range(side) for x in range(side)])
    corners = [y * side + x for y in range(side - 1) for x in range(side - 1)]
    triangles = np.array([t for k in corners for t in ((k, k + 1, k + side), (k + 1, k + side + 1, k + side))])
    stiffness, load = np.ones((len(nodes), len(nodes))), np.zeros(len(nodes))

    @gpu.parallel_for(len(triangles))
    def _(e):
        vertices = triangles[e]
        m = np.column_stack([np.ones(3), nodes[vertices]])
        area = abs(np.linalg.det(m)) / 2
        gradients = np.linalg.inv(m)[1:]
        local = area * gradients.T @ np.diag([1.0, 2.0]) @ gradients
        for a, row in enumerate(vertices):
            for b, column in enumerate(vertices):
                stiffness[row, column] += local[a, b]
        load[vertices] += area / 3

    return stiffness, load


class Biquad:
    def __init__(self, frequency, q=0.7071):
        w = 2 * math.pi * frequency
        alpha = math.sin(w) / (2 * q)
        self.b = [k * (1 - math.cos(w)) / (1 + alpha) for k in (0.5, 1, 0.5)]
        self.a = -2 * math.cos(w) / (1 + alpha), (1 - alpha) / (1 + alpha)
        self.z1 = self.z2 = 0

    def __call__(self, x):
        y = self.b[0] * x + self.z1
        self.z1, self.z2 = self.b[1] * x - self.a[0] * y + self.z2, self.b[2] * x - self.a[1] * y
        return y


@like_python(ulp=ROUNDING)
def test_signal_processing(gpu):
    signals = np.random.default_rng(8).normal(size=(12, 64))
    spectra, warp = np.empty((12, 4), dtype=complex), np.empty(12)

    @gpu.parallel_for(len(signals))
    def _(i):
        stages = [Biquad(0.02 * (i + 1)) for _ in range(i % 3 + 1)]
        smooth = []
        for sample in signals[i]:
            for stage in stages:
                sample = stage(sample)
            smooth.append(sample)
        n = len(smooth)
        spectra[i] = [sum(x * cmath.exp(-2j * cmath.pi * k * t / n) for t, x in enumerate(smooth)) for k in range(1, 5)]
        cost = np.full((33, 33), np.inf)
        cost[0, 0] = 0
        for a in range(1, 33):
            for b in range(max(1, a - 5), min(32, a + 5) + 1):
                cost[a, b] = abs(smooth[a] - signals[i, b]) + min(cost[a - 1, b], cost[a, b - 1], cost[a - 1, b - 1])
        warp[i] = cost[-1, -1]

    return spectra, warp


class Place(NamedTuple):
    lon: float
    lat: float


def turn(o, a, b):
    return (a.lon - o.lon) * (b.lat - o.lat) - (a.lat - o.lat) * (b.lon - o.lon)


def convex_hull(places):
    def half(ordered):
        chain = []
        for place in ordered:
            while len(chain) >= 2 and turn(chain[-2], chain[-1], place) <= 0:
                chain.pop()
            chain.append(place)
        return chain[:-1]

    places = sorted(places)
    return half(places) + half(reversed(places))


def haversine(a, b, radius=6371.0):
    lon1, lat1, lon2, lat2 = map(math.radians, (*a, *b))
    h = math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * radius * math.asin(math.sqrt(h))


@like_python(ulp=ROUNDING)
def test_geography(gpu):
    rng, well = random.Random(9), Place(10.4, 50.3)
    herds = [[Place(rng.gauss(10, 1), rng.gauss(50, 1)) for _ in range(rng.randint(3, 30))] for _ in range(25)]
    fence, has_water = np.zeros(len(herds)), [False] * len(herds)

    @gpu.parallel_for(len(herds))
    def _(i):
        hull = convex_hull(herds[i])
        sides = list(zip(hull, hull[1:] + hull[:1], strict=True))
        fence[i] = math.fsum(haversine(a, b) for a, b in sides)
        has_water[i] = all(turn(a, b, well) >= 0 for a, b in sides)

    return fence, has_water


@dataclass(order=True)
class Event:
    time: float
    kind: str = field(compare=False)


@dataclass
class Lehmer:
    state: int

    def exponential(self, mean):
        self.state = self.state * 48271 % (2**31 - 1)
        return -mean * math.log(self.state / 2**31)


@like_python(ulp=ROUNDING)
def test_operations_research(gpu):
    waits = np.zeros((3, 8, 2))

    @gpu.parallel_for((range(1, 4), 8))
    def _(servers, seed):
        rng = Lehmer(seed + 12345)
        calendar, queue, busy, waited = [Event(0.0, "arrival")], deque(), 0, []
        while len(waited) < 150:
            event = heapq.heappop(calendar)
            match event.kind:
                case "arrival":
                    queue.append(event.time)
                    heapq.heappush(calendar, Event(event.time + rng.exponential(1.0), "arrival"))
                case "departure":
                    busy -= 1
            if queue and busy < servers:
                waited.append(event.time - queue.popleft())
                busy += 1
                heapq.heappush(calendar, Event(event.time + rng.exponential(0.9 * servers), "departure"))
        waits[servers - 1, seed] = np.mean(waited), np.percentile(waited, 95)

    return waits


class Shape:
    def __init__(self, albedo):
        self.albedo = albedo

    def shade(self, normal, light):
        return self.albedo * max(0.0, float(normal @ light))


class Sphere(Shape):
    def __init__(self, centre, radius, albedo):
        super().__init__(albedo)
        self.centre, self.radius = np.array(centre), radius

    def hit(self, origin, direction):
        offset = origin - self.centre
        half_b = offset @ direction
        discriminant = half_b**2 - offset @ offset + self.radius**2
        if discriminant < 0 or (distance := -half_b - math.sqrt(discriminant)) < 1e-6:
            return None
        return distance, (offset + distance * direction) / self.radius


class Lamp(Sphere):
    def shade(self, normal, light):
        return 0.5 + super().shade(normal, light)


class Floor(Shape):
    def hit(self, origin, direction):
        if direction[1] < -1e-6 and origin[1] > -0.999:
            return (-1 - origin[1]) / direction[1], np.array([0.0, 1.0, 0.0])
        return None


def radiance(scene, origin, direction, light, bounces):
    nearest, found = None, None
    for shape in scene:
        if (hit := shape.hit(origin, direction)) and (nearest is None or hit[0] < nearest[0]):
            nearest, found = hit, shape
    if found is None:
        return 0.1
    distance, normal = nearest
    colour = found.shade(normal, light)
    if bounces == 0:
        return colour
    mirrored = direction - 2 * (direction @ normal) * normal
    return colour + 0.3 * radiance(scene, origin + distance * direction, mirrored, light, bounces - 1)


@like_python(ulp=ROUNDING)
def test_rendering(gpu):
    scene = [Sphere([0.0, 0.0, 3.0], 1.0, 0.8), Lamp([1.5, 0.5, 2.5], 0.5, 0.4), Floor(0.5)]
    light, image, bounces = np.array([0.6, 0.8, 0.0]), np.zeros((12, 16)), 1

    @gpu.parallel_for(image.shape)
    def _(y, x):
        direction = np.array([x / 8 - 1, 0.75 - y / 8, 1])
        image[y, x] = radiance(scene, np.zeros(3), direction / np.linalg.norm(direction), light, bounces)

    return image


PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


def tokens(text):
    at = 0
    while at < len(text):
        if text[at].isdigit():
            start = at
            while at < len(text) and text[at].isdigit():
                at += 1
            yield int(text[start:at])
        else:
            if not text[at].isspace():
                yield text[at]
            at += 1


@like_python
def test_interpreters(gpu):
    formulas = ["1 + 2 * 3", "(1 + 2) * 30", "7 / 2 - 1", "2 * (3 + (4 - 5) / 8)", "42"]
    results = [None] * len(formulas)

    @gpu.parallel_for(len(formulas))
    def _(i):
        values, pending = [], []

        def reduce_top():
            right, left = values.pop(), values.pop()
            match pending.pop():
                case "+":
                    values.append(left + right)
                case "-":
                    values.append(left - right)
                case "*":
                    values.append(left * right)
                case _:
                    values.append(left / right)

        for token in tokens(formulas[i]):
            if isinstance(token, int):
                values.append(token)
            elif token == "(":
                pending.append(token)
            elif token == ")":
                while pending[-1] != "(":
                    reduce_top()
                pending.pop()
            else:
                while pending and PRECEDENCE.get(pending[-1], 0) >= PRECEDENCE[token]:
                    reduce_top()
                pending.append(token)
        while pending:
            reduce_top()
        (results[i],) = values

    return results


def rk4(f, t, y, h, *args):
    k1 = f(t, y, *args)
    k2 = f(t + h / 2, [a + h / 2 * b for a, b in zip(y, k1, strict=True)], *args)
    k3 = f(t + h / 2, [a + h / 2 * b for a, b in zip(y, k2, strict=True)], *args)
    k4 = f(t + h, [a + h * b for a, b in zip(y, k3, strict=True)], *args)
    return [a + h / 6 * (p + 2 * q + 2 * r + s) for a, p, q, r, s in zip(y, k1, k2, k3, k4, strict=True)]


@like_python(ulp=ROUNDING)
def test_epidemiology(gpu):
    params = [(0.3 + k / 20, 0.1) for k in range(8)]
    start = [990, 10, 0]
    peaks = [None] * 8

    def sir(t, y, beta, gamma):
        s, i, _ = y
        n = sum(y)
        return -beta * s * i / n, beta * s * i / n - gamma * i, gamma * i

    @gpu.parallel_for(8)
    def _(k):
        y, history = start, []
        for day in range(100):
            y = rk4(sir, day, y, 1, *params[k])
            history.append((day, tuple(y)))
        day, (_, infected, _) = max(history, key=lambda entry: entry[1][1])
        peaks[k] = day, infected

    return peaks
