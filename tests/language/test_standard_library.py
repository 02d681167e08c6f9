"""Whatever function the front end is fed, it gives a kernel or a CompileError, and no other exception."""

import importlib
import inspect
import itertools
import types

import numpy as np
import pytest

from parallelgpu import CompileError
from parallelgpu.passes import simplify, specialise
from parallelgpu.runtime.tracing import trace

MODULES = """_pydecimal argparse ast base64 bisect calendar codecs collections colorsys configparser copy dataclasses
    difflib encodings.punycode enum fnmatch fractions functools gettext graphlib heapq html.parser ipaddress
    json.decoder json.encoder locale numbers operator plistlib posixpath pprint quopri random re._compiler
    re._parser shlex stat statistics string textwrap tokenize urllib.parse uuid""".split()
QUICK_SHARE = 31  # one in so many calls, unless the run is --thorough
QUICK_STEPS = 3000  # a few of them would take most of the time


def functions_of(module):
    owners = [module, *(each for each in vars(module).values() if inspect.isclass(each))]
    found = [getattr(each, "__func__", each) for owner in owners for each in vars(owner).values()]
    return [each for each in found if isinstance(each, types.FunctionType) and each.__module__ == module.__name__]


def caller(function, first):
    """A body that passes values of several kinds for the function's required parameters."""
    array, numbers, text = np.arange(8.0), [3, 1, 2], "some text"
    kinds = itertools.islice(itertools.cycle(["i", "i / 2", "i", "numbers", "text", "array", "(i, 1)"]), first, None)
    count = function.__code__.co_argcount - len(function.__defaults__ or ())
    names = {"function": function, "array": array, "numbers": numbers, "text": text}
    return eval(f"lambda i: function({', '.join(itertools.islice(kinds, count))})", names)


@pytest.mark.parametrize("name", MODULES)
def test_a_kernel_or_a_compile_error(gpu, name, pytestconfig, monkeypatch):
    if not (thorough := pytestconfig.getoption("--thorough")):
        monkeypatch.setattr("parallelgpu.frontend.budget.MAX_STEPS", QUICK_STEPS)
    engine, functions = gpu._engine, functions_of(importlib.import_module(name))
    for function, first in list(itertools.product(functions, (0, 3, 4)))[:: 1 if thorough else QUICK_SHARE]:
        try:
            traced, bindings = trace(caller(function, first), (8,), engine.registry, gpu.options, engine)
        except CompileError:
            continue
        except Exception as error:
            error.add_note(f"The function was {function.__qualname__}, with arguments from kind {first}.")
            raise
        values = dict(zip(traced.kernel.params, bindings.values, strict=True))
        assert specialise(simplify(traced.kernel), traced.extents, values, trusting=True, copying=True).kernel
