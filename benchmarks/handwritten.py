"""Runs a hand-written OpenCL kernel on host arrays, in place. PYOPENCL_CTX picks the device.

With BENCH_FUSING=off it may not fuse a product with a sum, as parallelgpu may not without `fast_math`.
"""

import functools
import os

import numpy as np
import pyopencl as cl

PRELUDE = "#pragma OPENCL FP_CONTRACT OFF\n" if os.environ.get("BENCH_FUSING") == "off" else ""


@functools.cache
def _built(source, options):
    context = cl.create_some_context(interactive=False)
    return context, cl.CommandQueue(context), cl.Program(context, PRELUDE + source).build(options, cache_dir=False)


def opencl_call(source, name, threads, group, arguments, options=""):
    """A call of no arguments, which returns once the first of `arguments` holds the kernel's results."""
    context, queue, program = _built(source, options)
    kernel, out = cl.Kernel(program, name), arguments[0]
    values = [cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=x) if np.ndim(x) else x for x in arguments]
    kernel.set_args(*values)

    def run():
        cl.enqueue_nd_range_kernel(queue, kernel, threads, group)
        mapped, _ = cl.enqueue_map_buffer(queue, values[0], cl.map_flags.READ, 0, out.shape, out.dtype)
        mapped.base.release(queue).wait()

    return run
