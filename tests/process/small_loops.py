"""Loops for the tests of the process."""

import numpy as np


def scatter(gpu, where, scale):
    out = np.zeros(len(where))

    def body(i):
        out[where[i]] = i * scale

    try:
        gpu.parallel_for(len(where), body)
    except IndexError:
        return None if out.any() else "undone"
    return out.tolist()


def distinct_body(number, out):
    return eval(f"lambda out: lambda i: out.__setitem__(i, i + {number})")(out)
