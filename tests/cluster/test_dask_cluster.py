"""The same bodies and promises on a real cluster of processes."""

import os
import pickle
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster
from test_manual import ROOT, run_page

from parallelgpu import CompileError, RaceError
from parallelgpu.dask import Cluster, worker

from oracle import compare

N = 1001
KEYS = np.random.default_rng(0).permutation(N)


@pytest.fixture(scope="module")
def client():
    local = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
    with local, Client(local) as opened:
        yield opened


@pytest.fixture(scope="module")
def cluster(client, gpu):
    with Cluster(client, gpu.options) as opened:
        yield opened


@dataclass
class Particle:
    x: float
    v: float


def stencil(gpu):
    u, out = np.random.default_rng(1).random((40, 30)), np.asfortranarray(np.full((40, 30), -1.0))

    @gpu.parallel_for((range(1, 39), range(1, 29)))
    def _(r, c):
        out[r, c] = u[r - 1, c] + u[r + 1, c] + u[r, c - 1] + u[r, c + 1]

    return out


def scatters_and_totals(gpu):
    moved, counts, lows, weights = np.zeros(N, np.int16), np.ones(7, np.int32), np.full(3, 500), np.full(3, 0.5)
    total, peak = 5, 0.0

    @gpu.parallel_for(N)
    def _(i):
        nonlocal total, peak
        if i % 3:
            moved[KEYS[i]] = i
        counts[KEYS[i] % 7] += 1
        lows[i % 3] = min(lows[i % 3], KEYS[i])
        weights[KEYS[i] % 3] -= 0.25
        total += i
        peak = max(peak, i / 4)

    return moved, counts, lows, weights, total, peak


def python_data(gpu):
    particles, rows, sums = [Particle(i, 0.5) for i in range(50)], [[1] * i for i in range(50)], [0] * 50

    @gpu.parallel_for(50)
    def _(i):
        particles[i].x += particles[i].v
        sums[i] = sum(rows[i]) / 2

    return particles, sums


def results(gpu):
    many = np.arange(50_000) % 1234
    return (
        gpu.map(lambda a, b: a * b, KEYS, np.float32(0.5)),
        gpu.sum(many),
        gpu.argmax(N, lambda i: KEYS[i]),
        gpu.reduce(N, lambda a, b: b if b else a, 0, value=lambda i: i % 5),
        gpu.collect(N, lambda i: i if KEYS[i] < 99 else None),
    )


@pytest.mark.parametrize("case", [stencil, scatters_and_totals, python_data, results])
def test_like_python(cluster, case):
    compare(cluster, case)


def test_the_lowest_failure_is_raised_and_nothing_changes(cluster):
    out = np.zeros(N)

    def body(i):
        out[i] = 1 // (i % 300 - 299)

    with pytest.raises(ZeroDivisionError) as caught:
        cluster.parallel_for(N, body)
    assert "iteration 299 " in "".join(caught.value.__notes__)
    assert not out.any()


def test_refusals(cluster):
    products = np.ones(4)

    def multiply(i):
        products[KEYS[i] % 4] *= 2

    def recur(i):
        products[i] = products[i - 1]

    with pytest.raises(CompileError, match="which elements of `products`"):
        cluster.parallel_for(N, multiply)
    with pytest.raises(RaceError):
        cluster.parallel_for(4, recur)
    with pytest.raises(TypeError):
        pickle.dumps(cluster)
    assert (products == 1).all()


def test_a_chunk_gets_its_footprint_and_shared_inputs_travel_once(cluster, client, monkeypatch):
    source, table, out, sent = np.arange(80_000), np.arange(50_000), np.zeros(80_000), []
    submit = client.submit

    def counting(function, *args, **keywords):
        arrays = args if function is worker.hold else [each[-1] for each in args if type(each) is tuple]
        sent.extend(each.nbytes for each in arrays if isinstance(each, np.ndarray))
        return submit(function, *args, **keywords)

    def body(i):
        out[i] = source[i] + table[source[i] % len(table)]

    monkeypatch.setattr(client, "submit", counting)
    cluster.parallel_for(40_000, body)
    assert sum(sent) == source.nbytes // 2 + table.nbytes
    assert out.tolist() == [*range(0, 80_000, 2), *[0] * 40_000]


def test_a_worker_is_lost_in_mid_run(cluster, client):
    states, counts = np.zeros(512, np.uint32), np.zeros(2, np.int64)

    def body(i):
        state = np.uint32(i)
        for _ in range(rounds):
            state = (state ^ state >> 9) * np.uint32(747796405) + np.uint32(1)
        states[i] = state
        counts[i % 2] += 1

    def kill_a_busy_worker():
        while not (busy := [address for address, tasks in client.processing().items() if tasks]):
            time.sleep(0.001)
        os.kill(processes[busy[0]], signal.SIGKILL)

    rounds, processes = 5_000_000, client.run(os.getpid)
    cluster.parallel_for(len(states), body)
    expected, states[:] = states.copy(), 0
    (killer := threading.Thread(target=kill_a_busy_worker)).start()
    cluster.parallel_for(len(states), body)
    killer.join()
    client.wait_for_workers(2)
    assert (states == expected).all()
    assert counts.tolist() == [512, 512]


def squares(block, gpu):
    return gpu.map(lambda x: x * x, block)


def test_a_gpu_works_in_tasks_and_process_pools(client, gpu):
    def cubes(block):
        return gpu.map(lambda x: x**3, block)

    blocks = dask.array.arange(100, chunks=25).map_blocks(cubes, meta=np.arange(0))
    assert client.compute(blocks).result().tolist() == [x**3 for x in range(100)]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert pool.submit(squares, np.arange(4), gpu).result().tolist() == [0, 1, 4, 9]


def test_the_manual(backend, tmp_path):
    run_page(ROOT / "docs" / "cluster.md", backend, tmp_path)
