"""The command line: `python -m parallelgpu devices`."""

import argparse

from .runtime.discovery import devices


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
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
