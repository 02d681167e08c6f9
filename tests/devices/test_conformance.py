"""The suite that ships in core for other back ends, on the one under test."""

from parallelgpu.conformance.test_devices import *  # noqa: F403
from parallelgpu.conformance.test_kernels import *  # noqa: F403
from parallelgpu.conformance.test_loops import *  # noqa: F403
