"""Group kernels beside the same kernels in hand-written OpenCL: `python benchmarks/groups.py [BACKEND]`.

It needs pyopencl and an OpenCL device. Numba has no groups on a CPU.
"""

import sys
from functools import partial

import numpy as np
from handwritten import opencl_call
from harness import OURS, race, report

import parallelgpu

TILE, LANES = 16, 256
HANDWRITTEN = """
#pragma OPENCL FP_CONTRACT OFF
#define LANE get_local_id(0)
#define AT get_global_id(0)

kernel void matmul(global float *out, global float *a, global float *b) {
  local float left[16][16], right[16][16];
  int x = LANE, y = get_local_id(1), row = get_global_id(1), n = get_global_size(0);
  float total = 0;
  for (int start = 0; start < n; start += 16) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + AT];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; k++) total += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[row * n + AT] = total;
}

kernel void tree(global float *out, global float *a) {
  local float cells[256];
  cells[LANE] = a[AT];
  for (int stride = 128; stride; stride /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LANE < stride) cells[LANE] += cells[LANE + stride];
  }
  if (LANE == 0) out[get_group_id(0)] = cells[0];
}

kernel void total(global float *out, global float *a) {
  float sum = work_group_reduce_add(a[AT]);
  if (LANE == 0) out[get_group_id(0)] = sum;
}

kernel void running(global float *out, global float *a) { out[AT] = work_group_scan_inclusive_add(a[AT]); }
"""


def matmul(gpu, out, a, b):
    @gpu.parallel_groups((len(a) // TILE,) * 2, (TILE, TILE))
    def _(g):
        y, x = g.lane
        row, column = g.group[0] * TILE + y, g.group[1] * TILE + x
        left, right = g.shared((TILE, TILE), np.float32), g.shared((TILE, TILE), np.float32)
        total = np.float32(0)
        for start in range(0, len(b), TILE):
            left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
            g.barrier()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            g.barrier()
        out[row, column] = total


def tree(gpu, out, a):
    @gpu.parallel_groups(len(out), LANES)
    def _(g):
        cells = g.shared(g.size, np.float32)
        cells[g.lane] = a[g.group * g.size + g.lane]
        stride = g.size // 2
        while stride:
            g.barrier()
            if g.lane < stride:
                cells[g.lane] += cells[g.lane + stride]
            stride //= 2
        if g.lane == 0:
            out[g.group] = cells[0]


def total(gpu, out, a):
    @gpu.parallel_groups(len(out), LANES)
    def _(g):
        out[g.group] = g.sum(a[g.group * g.size + g.lane])


def running(gpu, out, a):
    @gpu.parallel_groups(len(a) // LANES, LANES)
    def _(g):
        i = g.group * g.size + g.lane
        out[i] = g.scan(a[i])


def main(backend="cpu"):
    rng, rows = np.random.default_rng(0), {}
    a, b = rng.integers(0, 8, (2, 512, 512)).astype(np.float32)
    values = rng.integers(0, 8, 1 << 22).astype(np.float32)
    parts, line = values.reshape(-1, LANES), (values.shape, (LANES,))
    with parallelgpu.Gpu(backend=backend) as gpu:
        for label, kernel, grid, inputs, expected in [
            ("tiled matmul, 512 x 512", matmul, (a.shape, (TILE, TILE)), (a, b), a @ b),
            ("tree of barriers, 2**22", tree, line, (values,), parts.sum(1)),
            ("g.sum, 2**22", total, line, (values,), parts.sum(1)),
            ("g.scan, 2**22", running, line, (values,), parts.cumsum(1).ravel()),
        ]:
            out = np.zeros_like(expected)
            by_hand = opencl_call(HANDWRITTEN, kernel.__name__, *grid, (out, *inputs), "-w -cl-std=CL3.0")
            runs = {OURS: partial(kernel, gpu, out, *inputs), "OpenCL": by_hand}
            for run in runs.values():
                out[...] = 0
                run()
                np.testing.assert_array_equal(out, expected)
            rows[label] = race(runs, settle=0.03)
        report(f"Group kernels on {gpu.device_name}", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
