"""Each stated limit gives a quick refusal, and deep nesting within the limits compiles quickly."""

import subprocess
import sys
from pathlib import Path

import pytest

from parallelgpu import CompileError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@pytest.fixture
def run_capped(backend):
    if backend != "cpu":
        pytest.skip("the front end is the same for every back end")

    def run(source):
        command = [sys.executable, Path(__file__).with_name("capped.py")]
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def function(head, *lines):
    return "\n ".join([f"def {head}:", *lines]) + "\n"


def nested(depth, opening, innermost, closing=None):
    """The lines of `opening` and `closing` surround each level, whose number fills their {0}; {1} is the next's."""
    lines = [innermost]
    for level in reversed(range(depth)):
        inside = [*lines, closing.format(level, level + 1)] if closing else lines
        lines = [*opening.format(level).splitlines(), *(f" {line}" for line in inside)]
    return lines


def chain(count, *lines):
    """Functions whose `lines` each call the next as `inner`."""
    links = [function(f"f{at}(i)", *lines).replace("inner", f"f{at + 1}") for at in range(count)]
    return "".join(links) + function(f"f{count}(i)", "return i") + function("body(i)", "out[i] = 1", "f0(i)")


FIVE_DEEP = " ".join(f"for {name} in SIXTEEN" for name in "pqrst")
LONG_HELPER = function("step(x)", *["x = x * x + 1.5"] * 300, "return x")
REFUSED = {
    "unrolled": (function("body(i)", f"out[i] = sum(i * p * q * r * s * t {FIVE_DEEP})"), "past 200000 operations"),
    "inlined": (LONG_HELPER + function("body(i)", *["out[i] = step(a[i])"] * 1000), "past 200000 operations"),
    "copies": (chain(14, "return inner(i) + inner(i)"), "past 4000 copies of `f14`"),
    "recursive copies": (
        function("f(i, n)", "return f(i, n - 1) + f(i, n - 1) if n else i") + function("body(i)", "f(i, 30)"),
        "past 1000 copies of `f`",
    ),
    "bytecode": (function("body(i)", *["out[i] = a[i] + 1"] * 30_000), "400000 bytes of bytecode"),
    "calls": (chain(41, "return inner(i)"), "calls nest more than 40 deep"),
    "loops": (chain(3, *nested(11, "for k{0} in range(i):", "inner(i)")), "loops nest more than 32 deep"),
    "branches": (chain(38, *nested(90, "if a[i] > {0}:", "inner(i)", "out[i] = 2")), "nests too deeply"),
    "values": (function("body(i)", "t = (i,)", *["t = t + t"] * 40), "`t` holds more than 50000 values"),
    "kinds of item": (
        function("body(i)", "w = [()]", "for _ in range(i): w.append((w[-1],))", "out[i] = len(w[i])"),
        "more than 64 kinds of item",
    ),
    "huge ints": (
        function("body(i)", "w = [10**30]", "for _ in range(i + 9): w.append(w[-1] + 1)", "out[i] = w[i] % 7"),
        "does not fit in 64 bits",
    ),
    "a huge counter": (
        function("body(i)", "b = 10**30", "for _ in range(i + 9): b += 2", "out[i] = b % 7"),
        "does not fit in 64 bits",
    ),
    "spread": (function("body(i)", "out[i] = max(*range(10**9))"), "more than 256 items"),
    "scratch": (function("body(i)", "out[i] = np.ones(10**12)[i]"), "scratch_bytes is 16384"),
    "scratch by one item": (function("body(i)", "out[i] = np.ones(2049)[i]"), "needs 16392 bytes"),
    "inner scratch": (
        function("body(i)", "w = [[k] * (100 + i) for k in range(30 + i)]", "out[i] = w[i][i] + 1"),
        "all that a local list has held",
    ),
    "growing scratch": (function("body(i)", "w = []", "while a[i]: w.append(i)", "out[i] = w[i]"), "needs 16392 bytes"),
}


@pytest.mark.parametrize("limit", REFUSED)
def test_a_body_past_a_limit_is_refused_quickly(run_capped, limit):
    source, words = REFUSED[limit]
    outcome = run_capped(source)
    assert words in outcome
    assert outcome.endswith("[0.0, 0.0, 0.0]\n")


def test_operations_are_counted_where_nothing_repeats(gpu, monkeypatch):
    monkeypatch.setattr("parallelgpu.frontend.budget.MAX_STEPS", 100)  # the real limit takes too long to reach
    exec(function("body(i)", *["i = i + 1"] * 101), scope := {})
    with pytest.raises(CompileError, match="past 100 operations"):
        gpu.parallel_for(2, scope["body"])


ACCEPTED = {
    "totals that change type": [
        *nested(18, "t{0} = 0\nfor k{0} in range(i):", "t18 = a[i]", "t{0} += t{1}"),
        "out[i] = t0",
    ],
    "generators": ["out[i] = " + "sum(" * 14 + "a[i]" + " for k in range(i))" * 14],
    "loops of one round": nested(19, "for k{0} in range(i):", "out[i] = 1", "break"),
    "loops that prove to have one round": nested(19, "while True:", "out[i] = i", "if i >= 0: break"),
}


@pytest.mark.parametrize("kind", ACCEPTED)
def test_work_does_not_double_with_each_depth(run_capped, kind):
    assert run_capped(function("body(i)", *ACCEPTED[kind])) == "[0.0, 1.0, 0.0]\n"


HUGE = "10**10**10", "pow(3, exp=10**10)", "1 << 10**11", "(0,) * 10**10", "10**10 * 'ab'", "round(5, -(10**10))"
HUGE += "math.factorial(10**9)", "math.comb(10**9, 10**8)", "math.perm(10**9)"


def test_a_huge_constant_costs_nothing_on_a_branch_not_taken(run_capped):
    branches = [f"if a[i] < -{at}: out[i] = bool({huge})" for at, huge in enumerate(HUGE)]
    doubling = ["if a[i] < 0:", " n, s = 3, 'a'", *[" n *= n"] * 40, *[" s += s"] * 20, " out[i] = n + len(s)"]
    source = "import math\n" + function("body(i)", *branches, *doubling, "out[i] = i")
    assert run_capped(source) == "[0.0, 1.0, 0.0]\n"


def test_a_huge_constant_that_is_reached_overflows(run_capped):
    assert run_capped(function("body(i)", "out[i] = 10**10**10 % 7")).startswith("OverflowError")
