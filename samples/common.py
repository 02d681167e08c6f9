"""What the samples share: their arguments, the device, timing, progress and checks."""

import argparse
import math
import time
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import track

import parallelgpu


def whole_number(least=1, most=math.inf):
    """An argument's type."""

    def number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is less than {least}")
        if int(text) > most:
            raise argparse.ArgumentTypeError(f"{text} is more than {most}")
        return int(text)

    return number


def power_of_two(text):
    if int(text) < 2 or int(text).bit_count() != 1:
        raise argparse.ArgumentTypeError(f"{text} is not one of 2, 4, 8, 16, ...")
    return int(text)


def picture_path(text):
    """Refuses, before the work is done, a file that could not be saved after it."""
    path = Path(text)
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp") or path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not the name of a .png, .jpg or .webp file")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def parser(description, size, meaning, kind=None, output=None):
    """A parser with `--backend` and `--size`, and `--output` for a sample that saves a picture."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--backend", help="auto, cuda, opencl, cpu or a plugin's name (default: the best device)")
    options.add_argument("--size", type=kind or whole_number(), default=size, help=f"{meaning} (default: {size})")
    if output:
        options.add_argument("--output", type=picture_path, default=output, help=f"the picture (default: {output})")
    return options


def open_device(args):
    choice = {"backend": args.backend} if args.backend else {}
    try:
        gpu = parallelgpu.Gpu(allow_cpu_fallback=True, **choice)
    except (ValueError, parallelgpu.NoDeviceError) as error:
        raise SystemExit(str(error)) from None
    print(f"Device: {gpu.device_name} ({gpu.backend})")
    return gpu


@contextmanager
def timer(label):
    start = time.perf_counter()
    yield
    print(f"{label}: {(time.perf_counter() - start) * 1000:,.1f} ms")


def timed_twice(label, function, *args):
    """Times two whole calls, transfers included. Only the first has to compile."""
    for call in ("first", "second"):
        with timer(f"{label}, {call} call"):
            result = function(*args)
    return result


def progress(steps, description):
    """Yields the steps, with a bar on a terminal."""
    console = Console(stderr=True)
    return track(steps, description, console=console, transient=True, disable=not console.is_terminal)


def batches(space, size, description):
    """Cuts a range into ranges of `size` points, so that a long loop can show its progress."""
    return (space[start : start + size] for start in progress(range(0, len(space), size), description))


def check(holds, claim):
    if not holds:
        raise SystemExit(f"FAILED: {claim}")
    print(f"Checked: {claim}")


def save(picture, path):
    picture.save(path)
    print(f"Wrote {path}, {picture.width} x {picture.height} pixels")
