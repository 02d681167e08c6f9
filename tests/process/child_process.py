"""Runs a script in a process of its own."""

import os
import subprocess
import sys
from textwrap import dedent

PRELUDE = """
import numpy as np, parallelgpu
gpu = parallelgpu.Gpu(backend={backend!r}, allow_cpu_fallback=True)
"""


def run_script(backend, script, **environment):
    """Gives what the script printed. It must end well and without a word of complaint. It has `np` and `gpu`."""
    text = PRELUDE.format(backend=backend) + dedent(script)
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run([sys.executable, "-c", text], env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
