import pytest

from parallelgpu.conformance.conftest import device, sketch  # noqa: F401

pytest.register_assert_rewrite(*(f"parallelgpu.conformance.test_{name}" for name in ("devices", "kernels", "loops")))
