"""The command line: `python -m parallelgpu devices` and `python -m parallelgpu bench`."""

import argparse

from .api.discovery import devices
from .bench import SIZES, bench
from .errors import NoDeviceError


def show_devices() -> None:
    for info in devices():
        kind = "GPU" if info.is_gpu else "CPU"
        print(f"{info.backend:8}", f"{info.name} [{kind}]" if info.name else "no device")
        if info.problem:
            print(f"{'':8} passed over: {info.problem}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m parallelgpu")
    commands = parser.add_subparsers(required=True)
    commands.add_parser("devices", help="list each device, and why any is passed over").set_defaults(run=show_devices)
    timing = commands.add_parser("bench", help="time a few loops on each device, beside plain Python and NumPy")
    timing.set_defaults(run=bench)
    timing.add_argument("--backend", type=str.lower, help="only this back end's devices")
    timing.add_argument("--largest", type=int, choices=SIZES, default=SIZES[-1], help="the last size to time")
    arguments = vars(parser.parse_args())
    try:
        arguments.pop("run")(**arguments)
    except NoDeviceError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
