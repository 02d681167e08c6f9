"""A compute-bound loop on one Dask worker and on two, each with one thread."""

from contextlib import ExitStack
from functools import partial

import numpy as np
from distributed import Client, LocalCluster
from harness import duration, race

from parallelgpu.dask import Cluster

SIZE, LIMIT = 1024, 20_000


def mandelbrot(cluster, counts):
    @cluster.parallel_for(counts.shape)
    def _(row, column):
        z, c, rounds = 0j, complex(column * 2.7 / SIZE - 2.1, row * 2.7 / SIZE - 1.35), 0
        while rounds < LIMIT and z.real * z.real + z.imag * z.imag <= 4:
            z, rounds = z * z + c, rounds + 1
        counts[row, column] = rounds


def main():
    pictures = {workers: np.zeros((SIZE, SIZE), np.int32) for workers in (1, 2)}
    with ExitStack() as stack:
        contenders = {}
        for workers, counts in pictures.items():
            local = stack.enter_context(LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None))
            cluster = Cluster(stack.enter_context(Client(local, set_as_default=False)))
            contenders[workers] = partial(mandelbrot, cluster, counts)
        times = race(contenders)
    if not np.array_equal(*pictures.values()):
        raise SystemExit("The pictures differ.")
    print(f"One worker: {duration(times[1])}. Two: {duration(times[2])}, which is {times[2] / times[1]:.2f} of that.")


if __name__ == "__main__":
    main()
