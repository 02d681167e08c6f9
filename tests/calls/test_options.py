"""The usual options spare a process pydantic, and mean the same as those that it has checked."""

import subprocess
import sys

import pytest

from parallelgpu import Gpu, GpuOptions


def test_the_usual_options_need_no_pydantic(backend):
    script = f"""
import sys, parallelgpu
gpu = parallelgpu.Gpu(backend={backend!r}, allow_cpu_fallback=True, fast_math=True)
assert "pydantic" not in sys.modules
assert gpu.options == parallelgpu.GpuOptions(backend={backend.upper()!r}, allow_cpu_fallback="yes", fast_math=1)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize("fields", [{"debug": 2}, {"fastmath": True}, {"backend": True}, {"python_float": True}])
def test_other_options_are_checked(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Gpu(**fields)


def test_options_cannot_change():
    with pytest.raises(ValueError, match="frozen"):
        GpuOptions().debug = True
