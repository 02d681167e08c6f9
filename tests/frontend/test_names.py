"""A global name means, at each call, what Python would find: in the module, or else in its builtins."""

import builtins

import numpy as np
import pytest

from oracle import like_python

WARM = 20  # calls, after which a loop runs through its shortcut


def results(gpu, body, out):
    for _ in range(WARM):
        gpu.parallel_for(len(out), body)
    return out.copy()


@like_python
def test_a_builtin_may_be_replaced_hidden_and_restored(gpu):
    out, scope = np.zeros(4), {}
    body = eval("lambda out: lambda i: out.__setitem__(i, round(i * 0.75))", scope)(out)
    seen = [results(gpu, body, out)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builtins, "round", lambda x: x + 10)
        seen.append(results(gpu, body, out))
        scope["round"] = lambda x: -x
        seen.append(results(gpu, body, out))
        del scope["round"]
        seen.append(results(gpu, body, out))
    return [*seen, results(gpu, body, out)]


@like_python
def test_a_function_has_its_own_builtins(gpu):
    out, own = np.zeros(4), {}
    exec("def body(i): out[i] = scale * i", scope := {"__builtins__": own, "out": out})
    with pytest.raises(NameError):
        gpu.parallel_for(4, scope["body"])
    seen = []
    for own["scale"] in (2, 3):
        seen.append(results(gpu, scope["body"], out))
    return seen
