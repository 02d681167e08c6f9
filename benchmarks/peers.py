"""Turns a workload into a call of no arguments, for parallelgpu and for each of its peers."""

import ast
import contextlib
import functools
import inspect
import linecache
import math
import os
import textwrap
import types
from pathlib import Path

import numba
import numpy as np
from handwritten import opencl_call

os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "0"
import taichi as ti


def _names(work, space):
    """The item's index names, and its data names."""
    names = list(inspect.signature(work.item).parameters)
    return names[: len(space)], names[len(space) :]


def _statements(function, depth):
    return textwrap.indent(ast.unparse(ast.parse(inspect.getsource(function)).body[0].body), " " * depth)


def _define(lines, scope):
    """The function `run` of some source, which Taichi can read back."""
    source = "\n".join(lines) + "\n"
    name = f"generated-{hash(source)}"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)
    return scope["run"]


def with_parallelgpu(work, space, arrays, gpu):
    """A whole call on host arrays, with a new closure each time."""
    indices, data = map(", ".join, _names(work, space))
    line = f"def run({data}): gpu.parallel_for(space, lambda {indices}: item({indices}, {data}))"
    return functools.partial(_define([line], {"item": work.item, "gpu": gpu, "space": space}), *arrays)


def with_numba(work, space, arrays, fastmath):
    """The item's statements directly inside a prange loop, without bounds checks."""
    indices, data = _names(work, space)
    lines = [f"def run(space, {', '.join(data)}):"]
    for axis, index in enumerate(indices):
        lines.append(f"{' ' * (axis + 1)}for {index} in {'range' if axis else 'prange'}(space[{axis}]):")
    run = _define([*lines, _statements(work.item, len(space) + 1)], {**work.item.__globals__, "prange": numba.prange})
    compiled = numba.njit(parallel=not work.shared, fastmath=fastmath, error_model="numpy")(run)
    return functools.partial(compiled, space, *arrays)


def with_taichi(work, space, arrays):
    """The item's statements as a kernel, at Taichi's defaults: fast math and no bounds checks."""
    real, integer = (getattr(ti, name) for name in work.taichi)
    threads = numba.config.NUMBA_NUM_THREADS
    with contextlib.redirect_stdout(None):
        ti.init(ti.cpu, real, integer, cpu_max_num_threads=threads, offline_cache=False, log_level=ti.ERROR)
    maths = types.SimpleNamespace(**{**vars(ti), **vars(ti.math), "pi": math.pi, "inf": math.inf})
    scope = {"ti": ti, "math": maths, "np": maths, "f32": float, "u32": ti.u32, "u64": ti.u64}
    for name, value in work.item.__globals__.items():
        if inspect.isfunction(value) and name in work.item.__code__.co_names:
            body, names = _statements(value, 1), inspect.signature(value).parameters
            signature = ", ".join(each + ": ti.template()" * (f" {each}[" in body) for each in names)
            scope[name] = _define(["@ti.func", f"def run({signature}):", body], scope)
    indices, data = _names(work, space)
    values = [each.item() if isinstance(each, np.generic) else each for each in arrays]
    kinds = ["ti.types.ndarray()" if np.ndim(each) else type(each).__name__ for each in values]
    lines = ["@ti.kernel", f"def run({', '.join(map('{}: {}'.format, data, kinds))}):"]
    if work.bound == "memory":  # the faster form where the inner loops are light
        lines += [f"{' ' * (axis + 1)}for {index} in range({space[axis]}):" for axis, index in enumerate(indices)]
    else:
        lines.append(f" for {', '.join(indices)} in ti.ndrange{space}:")
    return functools.partial(_define([*lines, _statements(work.item, len(space) + 1)], scope), *values)


def with_opencl(work, space, arrays):
    """The kernel in handwritten.cl, where each array is followed by its shape."""
    source, arguments = Path(__file__).with_name("workloads").joinpath("handwritten.cl").read_text(), []
    for each in arrays:
        arguments += [np.int32(each) if isinstance(each, int) else each, *map(np.int32, np.shape(each))]
    return opencl_call(source, work.item.__name__, space[::-1], None, arguments)
