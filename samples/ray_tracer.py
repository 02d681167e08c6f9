"""Traces paths of light among matte, metal and glass spheres. The vectors and materials are ordinary classes."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

import common
from parallelgpu import Random

BOUNCES = 12


@dataclass(frozen=True)
class Vec:
    x: float
    y: float
    z: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other):
        return Vec(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, other):
        if isinstance(other, Vec):
            return Vec(self.x * other.x, self.y * other.y, self.z * other.z)
        return Vec(self.x * other, self.y * other, self.z * other)

    def dot(self, other):
        return self.x * other.x + self.y * other.y + self.z * other.z

    def unit(self):
        return self * (1 / math.sqrt(self.dot(self)))

    def reflected(self, normal):
        return self - normal * (2 * self.dot(normal))


BLACK, WHITE, SKY = Vec(0.0, 0.0, 0.0), Vec(1.0, 1.0, 1.0), Vec(0.4, 0.6, 1.0)
EYE = Vec(0.0, 1.6, -8.0)


def random_direction(stream):
    y, angle = stream.uniform(-1, 1), stream.uniform(0, math.tau)
    radius = math.sqrt(1 - y * y)
    return Vec(radius * math.cos(angle), y, radius * math.sin(angle))


@dataclass
class Matte:
    colour: Vec

    def scatter(self, direction, normal, stream):
        return normal + random_direction(stream) * 0.999


@dataclass
class Metal:
    colour: Vec
    roughness: float

    def scatter(self, direction, normal, stream):
        return direction.reflected(normal) + random_direction(stream) * self.roughness


@dataclass
class Glass:
    colour: Vec
    refractive_index: float

    def scatter(self, direction, normal, stream):
        ratio = 1 / self.refractive_index
        if direction.dot(normal) > 0:  # on the way out
            ratio, normal = self.refractive_index, normal * -1
        cosine = -direction.dot(normal)
        refracted_cosine_squared = 1 - ratio * ratio * (1 - cosine * cosine)
        head_on = ((1 - ratio) / (1 + ratio)) ** 2
        if refracted_cosine_squared < 0 or stream.random() < head_on + (1 - head_on) * (1 - cosine) ** 5:
            return direction.reflected(normal)
        return direction * ratio + normal * (ratio * cosine - math.sqrt(refracted_cosine_squared))


@dataclass
class Sphere:
    centre: Vec
    radius: float
    material: Matte | Metal | Glass

    def distance(self, origin, direction):
        """How far the ray goes before it meets the surface."""
        offset = self.centre - origin
        along = offset.dot(direction)
        half_chord_squared = along * along - offset.dot(offset) + self.radius * self.radius
        if half_chord_squared > 0:
            half_chord = math.sqrt(half_chord_squared)
            for distance in (along - half_chord, along + half_chord):
                if distance > 1e-4:
                    return distance
        return math.inf


def light_along(origin, direction, spheres, stream):
    tint = WHITE
    for _ in range(BOUNCES):
        nearest, hit = math.inf, None
        for sphere in spheres:
            if (distance := sphere.distance(origin, direction)) < nearest:
                nearest, hit = distance, sphere
        if hit is None:
            return tint * (WHITE + (SKY - WHITE) * math.sqrt(abs(direction.y)))
        origin += direction * nearest
        direction = hit.material.scatter(direction, (origin - hit.centre).unit(), stream).unit()
        tint *= hit.material.colour
    return BLACK


def pixel(row, column, width, height, samples, spheres):
    stream = Random(1, row * width + column)
    light = BLACK
    for _ in range(samples):
        x, y = column + stream.random() - width / 2, height * 0.4 - row - stream.random()
        light += light_along(EYE, Vec(x, y, 1.1 * width).unit(), spheres, stream)
    return [round(255 * math.sqrt(channel / samples)) for channel in (light.x, light.y, light.z)]


def render(gpu, width, height, samples, spheres):
    image = np.empty((height, width, 3), np.uint8)
    for rows in common.batches(range(height), 64, "Tracing"):

        @gpu.parallel_for((rows, width))
        def _(row, column):
            image[row, column] = pixel(row, column, width, height, samples, spheres)

    return image


def scene():
    spheres = [
        Sphere(Vec(0.0, -1000.0, 0.0), 1000.0, Matte(Vec(0.5, 0.5, 0.5))),
        Sphere(Vec(-2.2, 1.0, 0.5), 1.0, Matte(Vec(0.7, 0.15, 0.1))),
        Sphere(Vec(0.0, 1.0, 0.0), 1.0, Glass(WHITE, 1.5)),
        Sphere(Vec(2.2, 1.0, 0.5), 1.0, Metal(Vec(0.8, 0.7, 0.5), 0.02)),
    ]
    stream = Random(7)
    for k in range(16):
        angle, colour = math.tau * (k + 0.5) / 16, Vec(stream.random(), stream.random(), stream.random())
        material = Metal(colour, 0.2) if k % 3 == 0 else Matte(colour * colour)
        spheres.append(Sphere(Vec(3.4 * math.cos(angle), 0.25, 2.6 * math.sin(angle)), 0.25, material))
    return spheres


def main():
    options = common.parser(__doc__, 960, "width in pixels", output="ray_tracer.png")
    options.add_argument("--samples", type=common.whole_number(), default=16, help="rays a pixel (default: 16)")
    args = options.parse_args()
    width, height, spheres = args.size, max(1, args.size * 9 // 16), scene()

    with common.open_device(args) as gpu, common.timer("parallelgpu, with compilation"):
        image = render(gpu, width, height, args.samples, spheres)
    rows, columns = np.random.default_rng(1).integers((height, width), size=(100, 2)).T.tolist()
    with common.timer("Plain Python, 100 pixels"):
        expected = [pixel(*place, width, height, args.samples, spheres) for place in zip(rows, columns, strict=True)]
    common.check(np.allclose(image[rows, columns], expected, atol=1), "those pixels match plain Python's")
    common.save(Image.fromarray(image), args.output)


if __name__ == "__main__":
    main()
