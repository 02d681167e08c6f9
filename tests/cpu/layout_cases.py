"""Loops that reach memory, and part lanes, in each way that the CPU back end knows. Each takes a length."""

import numpy as np

import parallelgpu

from guarded import guarded


def arrays(n):
    """Makes random arrays, beside a guard page on alternate sides."""
    rng = np.random.default_rng(n)

    def make(dtype, *shape, below=100):
        return guarded(rng.integers(0, below, shape).astype(dtype), at_end=n % 4 > 0)

    return make


def lines(gpu, n):
    make = arrays(n)
    doubles, shorts, flags = make("f8", n), make("i2", n), make("?", n, below=2)
    outs = forward, backward, sometimes = make("f8", n), make("u1", n), make("i4", n)

    @gpu.parallel_for(n)
    def _(i):
        forward[i] = doubles[max(i - 2, 0)] + doubles[(i + 5) % n] + doubles[n - 1 - i]
        backward[n - 1 - i] = shorts[i] + shorts[i - 1]
        if flags[i] and i + 3 < n:
            sometimes[i + 3] = shorts[i + 3] + doubles[i + 1]

    return outs


def channels(gpu, n):
    make = arrays(n)
    image, points = make("u1", 5, n, 3), make("f4", n, 2)
    outs = mirrored, sparse = make("u1", 5, n, 3), make("f8", 5, n, 5)

    @gpu.parallel_for((5, n))
    def _(r, c):
        for channel in range(image.shape[2]):
            mirrored[r, n - 1 - c, channel] = image[r, c, 2 - channel]
        if image[r, c, 0] > 30 and c > 0:
            sparse[r, c, 4] = points[c - 1, 1] + points[n - c, 0]

    return outs


def lookups(gpu, n):
    make = arrays(n)
    picks, octets, shorts, doubles = make("i8", n, below=n), make("u1", n), make("i2", n), make("f8", n)
    large = make("f4", 9 * n)
    order = np.random.default_rng(n).permutation(n)
    outs = found, counts = make("f8", n), make("i8", 100)

    @gpu.parallel_for(n)
    def _(i):
        j, local = picks[i], np.zeros(5)
        local[j % 5] = doubles[-j] + large[9 * j + 8]
        found[order[i]] = octets[j] + shorts[j] + local[i % 5] if j % 3 else local[2]
        counts[octets[i]] += 1

    return outs


def rows(gpu, n):
    make, width = arrays(n), 9 + n % 27
    table, text = make("f8", n, width), make("u1", n, width)
    outs = totals, scaled = make("f8", n), make("f4", n, width)

    @gpu.parallel_for(n)
    def _(i):
        total = 0.1
        for k in range(width):
            if k > 0:
                total += table[i, k - 1] / 3
            if text[i, k] > 96:
                break
        totals[i] = total
        if text[i, 0] > 20:
            for k in range(1, width):
                scaled[i, k] = scaled[i, k] * 2 + table[i, k]

    return outs


def row_totals(gpu, n):
    make, width = arrays(n), 9 + 5 * n % 131
    marks = make("i4", n, width)
    outs = passed, doubled = make("i8", n), make("i4", n, width)

    @gpu.parallel_for(n)
    def _(i):
        count = 0
        for k in range(width):
            doubled[i, k] = marks[i, k] * 2
            count += 1 if marks[i, k] > 50 else 0
        passed[i] = count

    return outs


def row_products(gpu, n):
    make, width = arrays(n), 9 + 7 * n % 61
    table, weights, picks = make("f8", n, width), make("f4", n, width), make("i8", n, below=2)
    out = make("f8", 2, n)

    @gpu.parallel_for(n)
    def _(i):
        total = 0.1
        for k in range(width):
            total += table[i, k] / 3 * k
        out[0, i] = total
        if picks[i]:
            for k in range(2, width):
                out[1, i] += weights[n - 1 - i, k - 2] / 7

    return out


def pairs(gpu, n):
    make, width = arrays(n), n % 11
    points, table, picks = make("f8", n, 2), make("i4", 5, width), make("i8", n, below=2)
    outs = energies, lasts, sums = make("f8", n), make("i8", 5, n), make("i4", 5, n, 2)

    @gpu.parallel_for(range(1, n))
    def _(i):
        for j in range(i + 1, n):
            energies[i] += points[j, 0] - points[i, 1] / 3

    @gpu.parallel_for((5, n))
    def _(r, c):
        k = -1
        if picks[c]:
            for k in range(c - 2, n - 3):
                if points[k, 1] > 90:
                    break
        lasts[r, c] = k
        for k in range(r, width):
            sums[r, c, 0] += table[r, k] + sums[r, c, 1]
            sums[r, c, 1] = sums[r, c, 0] % 7

    return outs


def uneven(gpu, n):
    make = arrays(n)
    seeds, out = make("i8", 5, n), make("i8", 5, n)

    @gpu.parallel_for((5, n))
    def _(r, c):
        x, best, steps = int(seeds[r, c]), -1, 0
        while x > 1:
            steps += 1
            if x % 7 == 0:
                return
            if x % 2:
                x = 3 * x + 1
                continue
            if x > 40 and x % 3 == 1 and steps > best:
                best = x % 11
            x //= 2
        for k in range(c - n % 4, c + 2):
            if 0 <= k < n:
                best += int(seeds[r, k])
        for k in range(max(c - 3, 0), c):
            best += int(seeds[r, k])
        out[r, c] = best * 1000 + steps

    return out


def transposes(gpu, n):
    make, height = arrays(n), 4 + n % 11
    table, octets = make("f8", n, height), make("u1", n, height)
    outs = flipped, kept = make("f8", height, n), make("i2", n, height)

    @gpu.parallel_for((height, n))
    def _(r, c):
        flipped[r, c] = table[c, r]
        if r < 8 or octets[c, r] > 5:
            kept[c, r] = octets[c, r - 1 if r else r] + table[n - 1 - c, r]

    return outs


def tickets(gpu, n):
    make = arrays(n)
    wanted, counter, owners = make("i4", n, below=4), np.zeros(1, np.int32), np.full(3 * n, -1)

    @gpu.parallel_for(n)
    def _(i):
        if wanted[i] > 0:
            first = parallelgpu.atomic.add(counter, 0, wanted[i])
            for k in range(wanted[i]):
                owners[first + k] = i

    return counter, np.sort(owners)


def records(gpu, n):
    make = arrays(n)
    picks, points, colours, blocks = make("i8", n, below=n), make("f8", n, 3), make("u1", n, 3), make("f4", n, 11)
    order, flat = np.random.default_rng(n).permutation(n), make("i4", n + 1)
    outs = moved, products, drifting, last = make("i2", n, 3), make("f4", n, 3, 3), make("f8", n, 3), make("i4", n)

    @gpu.parallel_for(n)
    def _(i):
        j = picks[i]
        for k in range(3):
            drifting[i, k] += points[j, k] * points[i, 2 - k]
            for m in range(3):
                products[i, k, m] = blocks[i, 3 * k + m] - blocks[j, 10 - m]
        if j % 3:
            for k in range(3):
                moved[order[i], k] += colours[j, k]
        last[i] = flat[j]
        if j < n - 2:
            last[i] += flat[j + 1] * flat[j + 3]

    return outs


def quotients(gpu, n):
    make, width = arrays(n), 1 + n % 67
    table, scales, long = make("f8", n, width), make("u1", n), make("i4", 600)
    outs = copied, shifted = make("f8", n, width), make("i8", n * width)

    @gpu.parallel_for(n * width)
    def _(k):
        r, c = k // width, k % width
        copied[n - 1 - r, c] = table[r, c] + scales[r] + table[(k - width) // width, 0]
        shifted[k] = long[(k >> 8) * 2 + (k & 255)] + long[(9000 - k) // 300]

    return outs


def recurrences(gpu, n):
    make, width = arrays(n), n % 23
    steps, starts = make("f8", n, width), make("i8", n, below=4)
    outs = smooth, backward, skipping = make("f8", n, width), make("i4", n, width), make("i4", n, width)

    @gpu.parallel_for(n)
    def _(i):
        for k in range(1, width):
            smooth[i, k] = smooth[i, k - 1] / 3 + steps[i, k]
        for k in range(width - 2, starts[i], -1):
            backward[i, k] += backward[i, k + 1] % 7
            if backward[i, k + 1] + backward[i, k - 1] > 190:
                break
        for k in range(2, width):
            skipping[i, k] = skipping[i, k - 1] % 5 + skipping[i, k - 2]
        high = low = 0
        for k in range(width):
            if steps[i, k] > steps[i, high]:
                high = k
            low = low if steps[i, low] <= steps[i, width - 1 - k] else width - 1 - k
        starts[i] = 100 * high + low

    return outs, starts


def mapped_rows(gpu, n):
    make, width = arrays(n), 9 + n % 71
    table, weights = make("f4", n, width), make("u1", width)
    outs = centred, mirrored, doubled = make("f8", n, width), make("i2", n, width), make("i8", n, width)

    @gpu.parallel_for(n)
    def _(i):
        mean = 0
        for k in range(width):
            mean += int(table[i, k])
        if is_odd := mean % 2 == 1:
            for k in range(width):
                centred[i, k] = table[i, k] - mean / width
        for k in range(n % 3, width):
            if weights[k] > 30 or is_odd:
                mirrored[i, width - 1 - k] += weights[k] + np.int16(k)
        for _ in range(i % 3):
            for k in range(1, width):
                doubled[i, k] *= 2
        for k in range(1, width):
            doubled[i, k] += doubled[i, 1]

    return outs


def searches(gpu, n):
    make, width = arrays(n), 3 * n % 101
    table, octets, limits = make("f4", n, width), make("u1", width, below=60), make("i8", n)
    found = make("i8", n, 5)
    table[:, -1:] = 100

    @gpu.parallel_for(n)
    def _(i):
        for k in range(width):
            if octets[k] == limits[i] or table[i, k] / 3 > 32.5:
                found[i, 0] = k
                break
        for k in range(i % 7, width + 1000):  # past the end, but for the last element
            if k >= width or table[i, k] > 99:
                found[i, 1] = k
                break
        for k in range(width):
            if octets[width - 1 - k] == i:
                break
            assert table[i, k] >= 0
        else:
            found[i, 2] = -1
        for k in range(width - 1, i % 5 - 1, -1):
            if table[i, k] < 3:
                found[i, 2] += k
                break
        for k in range(i + 2, i - 2, -1):
            found[i, 0] = found[i, 0] * 3 + k
        found[i, 3] = any(x == i for x in table[i])
        for k in range(1, width):
            if table[i, k] == table[i, k - 1]:
                found[i, 4] = k
                return

    return found


def branches(gpu, n):
    make = arrays(n)
    x, outs = make("f4", 5, n), (make("u1", 5, n), make("f8", 5, n), make("f8", 5, n))
    flags, first, second = outs

    @gpu.parallel_for((5, n))
    def _(r, c):
        if x[r, c] < 30:
            first[r, c], flags[r, c] = 1, 2
        elif x[r, c] > 95:
            return
        elif c > 0:
            first[r, c], flags[r, c] = x[r, c - 1], flags[r, c] + 1
        else:
            second[r, c], flags[r, c] = 3, 4
        if r == 0 or c == n - 1:
            second[r, c], first[r, c] = 5, first[r, c] + 1
        else:
            second[r, c], first[r, c] = x[r - 1, c + 1], second[r, c]

    return outs


def revisits(gpu, n):
    make, width = arrays(n), 9 + (n * 31 % 700 if n % 16 == 1 else n % 30)
    table, centres, ends = make("f8", n, width), make("f4", 4, width), make("i8", 4, below=width)
    picks, out = make("i8", n, below=n), make("f8", n)

    @gpu.parallel_for(n)
    def _(i):
        total, j = 0.1, picks[i]
        for c in range(int(ends[0]) % 2 + 3):
            if (i + c) % 3:
                for k in range(1, width if c == 2 else ends[c]):
                    total += table[i, k] / 3 - centres[c, k] * table[j, k - 1]
        out[i] = total

    return out


def cancelling_terms(gpu, n):
    make = arrays(n)
    picks, points = make("u1", n), make("f8", 100, 3)
    outs = fields, once = make("f8", 5, n, 3), make("i8", 3)

    @gpu.parallel_for((5, n))
    def _(r, c):
        j, total = int(picks[c]), 0.0
        for k in range(r, r + 3):
            total += points[j, k - r]
        for k in range(j + 1, j + 3):
            fields[r, c, k - j - 1] = k
        fields[r, c, 2] = total
        if r == 0 and c == n - 1:
            for k in range(j + 1, j + 3):
                once[k - j] = k
            once[0] = 5

    return outs


def kept_elements(gpu, n):
    make = arrays(n)
    points, ends = make("f8", n + 3, 2), make("i8", n, below=4)
    outs = closest, counts, swaps, rarely = make("f8", n), make("i4", n), make("f8", n, 2), make("i8", n // 2)

    @gpu.parallel_for(n)
    def _(i):
        closest[i] = 90
        for j in range(len(points)):
            if j == i:
                continue
            if (gap := abs(points[i, 0] - points[j, 0])) < closest[i]:
                closest[i] = gap
                swaps[i, 0], swaps[i, 1] = swaps[i, 1] + j, swaps[i, 0]
            elif i < len(rarely) and gap > 50:  # for the other iterations this element is out of bounds
                rarely[i] += 1
            for k in range(ends[i]):
                if points[j, 1] > 30 * k:
                    counts[i] += k + 1

    return outs


def windows(gpu, n):
    make, scale = arrays(n), (0.3, 1.0, 1.9, 2.1, 5.0)[n % 5]
    length = int(n * scale) + 3
    doubles, floats, shorts = make("f8", 3, length), make("f4", length), make("i2", length)
    pixels, flags, jitter = make("u1", length, 3), make("?", length, below=2), make("f4", n, below=9)
    outs = forward, backward = make("f8", 3, n), make("i8", 3, n)

    @gpu.parallel_for((3, n))
    def _(r, c):
        k = int(c * scale)
        forward[r, c] = doubles[r, k] + 100 * doubles[r, k + 2] + floats[k + 1] / 8 + doubles[2 - r, c // 7]
        if (j := length + 3 - k - int(jitter[c])) in range(length):
            backward[r, c] = shorts[j] + 256 * np.int64(pixels[j, 2]) - pixels[j, 0] + flags[j]

    return outs


def segments(gpu, n):
    make = arrays(n)
    lengths, grid = make("i8", n, below=38), make("f4", n, max(n, 37))
    starts = np.cumsum([0, *lengths], dtype=("i4", "i8")[n % 2])
    values, letters = make("f8", starts[-1]), make("u1", starts[-1])
    outs = totals, shares, padded = make("f8", 4, n), make("f8", starts[-1]), make("f4", *grid.shape)

    @gpu.parallel_for(n)
    def _(i):
        total, weighted, count, lower = 1.0, 0.5, 0, np.float32(0)
        for k in range(starts[i], starts[i + 1]):
            total += values[k] / 3
        for k in range(starts[i], starts[i + 1]):
            shares[k] = values[k] / total
        for k in range(starts[i] + 1, starts[i + 1]):
            if letters[k] < 3:
                break
            count += letters[k] > letters[k - 1]
        for k in range(lengths[i]):
            padded[i, k] = grid[i, k] - k
        for _ in range(10):
            for x in values[starts[i] : starts[i + 1]]:
                weighted = weighted * 0.75 + float(x)
        for k in range(i + 1):
            lower += grid[i, k] / 7
        totals[0, i], totals[1, i], totals[2, i], totals[3, i] = total, weighted, count, lower

    return outs


def flags(gpu, n):
    make = arrays(n)
    labels, order = make("i8", n, below=9), np.arange(n)[::-1].copy()
    outs = seen, changed, own = make("?", 12, below=2), make("i4", 1), make("u2", n, below=3)

    @gpu.parallel_for(n)
    def _(i):
        seen[labels[i]] = True
        own[order[i]] = 1
        if labels[i] > 6:
            changed[0], own[order[i]] = -1, 2

    return outs


CASES = [lines, channels, quotients, lookups, records, branches, uneven, transposes, tickets]
CASES += [rows, mapped_rows, searches, row_totals, row_products, recurrences, revisits, pairs, cancelling_terms]
CASES += [kept_elements, windows, segments, flags]
