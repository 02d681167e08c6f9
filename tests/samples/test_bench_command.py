"""`python -m parallelgpu bench`."""

import re
import sys

import pytest

from parallelgpu import NoDeviceError, bench
from parallelgpu.__main__ import main
from parallelgpu.backend import DeviceInfo

TIME = r" +~?[\d.]+ (?:us|ms|s)"


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(bench, "PATIENCE", 0)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["parallelgpu", "bench", *arguments])
        main()
        return capsys.readouterr().out

    return run


def test_each_workload_has_a_time_for_each_contender_and_size(run, gpu, monkeypatch):
    monkeypatch.setattr(bench, "PLAIN_PYTHON_LIMIT", 100)
    output = run("--backend", gpu.backend.upper(), "--largest", "1000")
    assert f"{gpu.backend} 0: {gpu.device_name}" in output
    verdict = " +(?:100|1,000|none of these)"
    for row in (
        rf"plain Python{TIME} +~.*",
        f"NumPy{TIME * 2}",
        f"{gpu.backend} 0, whole call{TIME * 3}{verdict}",
        f"{gpu.backend} 0, resident{TIME * 2}{verdict}",
    ):
        assert len(re.findall(f"^{row}$", output, re.MULTILINE)) == len(bench.WORKLOADS), row


def test_a_device_that_is_wrong_gets_no_times(run, gpu, monkeypatch):
    monkeypatch.setattr(bench, "WORKLOADS", [bench.Workload("wrong", lambda x: x, lambda x: x + 1)])
    output = run("--backend", gpu.backend, "--largest", "100")
    assert "is left out: its results for 100 elements differ" in output and "whole call" not in output


def test_usable_devices_are_numbered_within_their_back_end(monkeypatch):
    found = [("cuda", "", False, "no driver"), ("opencl", "old", True, "too old"), ("opencl", "a", True)]
    found += [("opencl", "b", False), ("cpu", "c", False)]
    monkeypatch.setattr(bench, "devices", lambda: [DeviceInfo(*fields) for fields in found])
    chosen = [(name, options.backend, options.device_index) for name, options in bench._usable_devices(None).values()]
    assert chosen == [("a", "opencl", 0), ("b", "opencl", 1), ("c", "cpu", 0)]
    with pytest.raises(NoDeviceError, match="cuda: no driver"):
        bench._usable_devices("cuda")


def test_an_unknown_back_end(run):
    with pytest.raises(SystemExit, match=r"unknown back end 'abacus': choose from .*cpu"):
        run("--backend", "abacus")


def test_a_device_pays_from_the_size_after_its_last_loss():
    assert bench._break_even([1, 9, 1, 1], [5, 5, 5, 5]) == "10,000"
    assert bench._break_even([1, 9], [5, 5]) == "none of these"
