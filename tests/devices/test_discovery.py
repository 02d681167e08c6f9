"""Which device is chosen, and what is said of the others, for each mix of back ends."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import pytest

from parallelgpu import GpuOptions, NoDeviceError, hookimpl
from parallelgpu.api import discovery
from parallelgpu.api.plugins import Plugins
from parallelgpu.backend import CONTRACT, DeviceInfo

pytestmark = pytest.mark.filterwarnings("ignore:parallelgpu skips")

PRIORITIES = {"cuda": 300, "opencl": 200, "cpu": 100}
# Each way in which a back end can be of no use, and what is then said of it.
FAULTS = {
    "missing": "not installed: pip install 'parallelgpu[{}]'",
    "unimportable": "the plugin failed to load: ImportError: no {} library",
    "driverless": "install the {} driver",
    "crashing": "OSError: {} crashed",
    "empty": "it found no device",
    "unfit": "{} lacks something",
    "unopenable": "RuntimeError: {} is busy",
}


def failing(error):
    def fail():
        raise error

    return fail


def working(name, count=1, is_gpu=None):
    is_gpu = name != "cpu" if is_gpu is None else is_gpu
    return [DeviceInfo(name, f"{name}{k}", is_gpu, open=lambda k=k: f"{name}{k}") for k in range(count)]


def plugin(name, devices, **attributes):
    backend = SimpleNamespace(name=name, priority=PRIORITIES.get(name, 250), devices=devices)
    return type("Plugin", (), {"parallelgpu_backends": hookimpl(lambda self: [backend]), **attributes})


def loader(name, state):
    if state == "unimportable":
        return failing(ImportError(f"no {name} library"))
    devices = {
        "working": lambda: working(name),
        "driverless": failing(NoDeviceError(f"install the {name} driver")),
        "crashing": failing(OSError(f"{name} crashed")),
        "empty": list,
        "unfit": lambda: [DeviceInfo(name, "old", True, f"{name} lacks something")],
        "unopenable": lambda: [DeviceInfo(name, "busy", True, open=failing(RuntimeError(f"{name} is busy")))],
    }
    return plugin(name, devices[state])


def choose(plugins, backend="auto", **options):
    return discovery.open_device(GpuOptions.model_construct(backend=backend, **options), plugins)[1]


def test_every_mix_of_back_ends():
    for states in itertools.product(["working", *FAULTS], repeat=3):
        mix = dict(zip(PRIORITIES, states, strict=True))
        plugins = Plugins((name, loader(name, state)) for name, state in reversed(mix.items()) if state != "missing")
        for backend, fallback in itertools.product(["auto", *mix], (False, True)):
            tried = list(mix) if backend == "auto" else [backend]
            allowed = [name for name in tried if name != "cpu" or fallback or backend == "cpu"]
            if first := next((name for name in allowed if mix[name] == "working"), None):
                assert choose(plugins, backend, allow_cpu_fallback=fallback) == f"{first}0"
                continue
            with pytest.raises(NoDeviceError) as caught:
                choose(plugins, backend, allow_cpu_fallback=fallback)
            lines = {line.split()[0].rstrip(":"): line for line in str(caught.value).splitlines()[1:]}
            assert sorted(lines) == sorted(tried)
            for name, line in lines.items():
                assert FAULTS.get(mix[name], "pass allow_cpu_fallback=True").format(name) in line


@pytest.mark.parametrize("fallback", [False, True])
def test_device_index_counts_usable_devices_and_never_falls_back(fallback):
    cards = [DeviceInfo("cuda", "old", True, "too old"), *working("cuda", 2)]
    plugins = Plugins([("cuda", plugin("cuda", lambda: cards)), ("cpu", plugin("cpu", lambda: working("cpu", 3)))])
    assert choose(plugins, device_index=1, allow_cpu_fallback=fallback) == "cuda1"
    with pytest.raises(NoDeviceError, match=r"no device_index=2; it has 0 \(cuda0\), 1 \(cuda1\)"):
        choose(plugins, device_index=2, allow_cpu_fallback=fallback)


def test_auto_takes_only_the_gpus_of_other_back_ends():
    plugins = Plugins([("opencl", plugin("opencl", lambda: working("opencl", is_gpu=False)))])
    with pytest.raises(NoDeviceError, match="it is no GPU; pass backend='opencl'"):
        choose(plugins, allow_cpu_fallback=True)
    assert choose(plugins, "opencl") == "opencl0"


def test_a_third_party_takes_its_place_by_priority(monkeypatch):
    plugins = Plugins((name, loader(name, "working")) for name in ("cpu", "opencl", "mine"))
    monkeypatch.setattr(discovery, "plugins", lambda: plugins)
    assert choose(plugins) == "mine0"
    found = [(each.backend, bool(each.problem)) for each in discovery.devices()]
    assert found == [("mine", False), ("opencl", False), ("cpu", False), ("cuda", True)]


@pytest.mark.parametrize(
    ("attributes", "problem"),
    [
        ({"parallelgpu_contract": CONTRACT + 1}, f"is for version {CONTRACT + 1} of the plugin contract"),
        ({"parallelgpu_regster": hookimpl(lambda self, registry: None)}, "unknown hook"),
        ({"parallelgpu_register": hookimpl(lambda self, registry: 1 / 0)}, "ZeroDivisionError"),
    ],
)
def test_a_faulty_plugin_is_reported_and_skipped(attributes, problem):
    with pytest.warns(RuntimeWarning, match=problem):
        plugins = Plugins(
            [("mine", plugin("mine", lambda: working("mine"), **attributes)), ("cuda", loader("cuda", "working"))]
        )
    assert choose(plugins) == "cuda0"
    with pytest.raises(NoDeviceError, match=problem):
        choose(plugins, "mine")


def test_the_command_lists_each_back_end(gpu):
    listed = subprocess.run(
        [sys.executable, "-m", "parallelgpu", "devices"], capture_output=True, text=True, check=True
    )
    assert {line.split()[0] for line in listed.stdout.splitlines()} >= set(PRIORITIES)
    assert gpu.device_name in listed.stdout
