"""What a failing iteration raises, what is refused when compiling, and `print`."""

import numpy as np
import pytest

from parallelgpu import CompileError

from oracle import compare


def test_a_failure_names_its_lines_iteration_and_values(gpu):
    a, out = np.arange(10), np.zeros(20)

    def fetch(at):
        return a[at]

    def body(i):
        out[i] = fetch(i * 3)

    with pytest.raises(IndexError) as caught:
        gpu.parallel_for(20, body)
    text = "\n".join([str(caught.value), *caught.value.__notes__])
    for part in ("index 12", "size 10", "iteration 4", __file__, "fetch(i * 3)", "return a[at]"):
        assert part in text
    assert not out.any()


def test_the_users_own_exception_keeps_its_arguments(gpu):
    class Unstable(Exception):
        def __init__(self, message, *, step):
            super().__init__(message)
            self.step = step

    rows = np.ones((9, 30))

    def body(i):
        if (x := i / 4) > 1:
            raise Unstable(f"x = {x:.3f} in {[i, None]}, {rows[i]}", step=i)

    with pytest.raises(Unstable) as caught:
        gpu.parallel_for(9, body)
    assert (caught.value.args, caught.value.step) == (("x = 1.250 in [5, None], [...]",), 5)


def test_an_assert_that_pytest_has_rewritten(gpu):
    def body(i):
        assert i < 2 or (i % 2 and abs(i) < 4), "too far"

    with pytest.raises(AssertionError, match=r"(?s)too far.*2 < 2"):
        gpu.parallel_for(9, body)


def _unpack(items):
    a, b = items
    return a + b


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (lambda i: [1, 2][i], IndexError),
        (lambda i: [0] * (3 - i) and [k for k in range(2 - i)].pop(), IndexError),
        (lambda i: "ab"[i], IndexError),
        (lambda i: {0: 1, 1: 2}[i], KeyError),
        (lambda i: _unpack(range(2 + i // 3)), ValueError),
        (lambda i: max(range(2 - i)), ValueError),
        (lambda i: int("12x"[: i + 1]), ValueError),
        (lambda i: (None if i == 2 else i) + 1, TypeError),
        (lambda i: (None if i == 2 else i).real, AttributeError),
        (lambda i: _unpack() if i == 2 else 0, TypeError),
    ],
)
def test_errors_are_pythons(gpu, body, kind):
    compare(gpu, lambda gpu: gpu.parallel_for(5, body), raises=kind)


def _tries(i):
    try:
        return 1 // i
    except ZeroDivisionError:
        return 0


def _withs(i):
    with _CAPTURED:
        return i


def _recurses(i):
    return _recurses(i - 1) + 1 if i else 0


def _grows_a_tuple(i):
    items = ()
    for k in range(i):
        items += (k,)
    return items


def _explodes(i, depth=30):
    return _explodes(i, depth - 1) + _explodes(i + 1, depth - 1) if depth else i


_CAPTURED, _SIXTEEN = [1], tuple(range(16))


@pytest.mark.parametrize(
    ("helper", "words"),
    [
        (_tries, "a `try` statement.*return 1 // i.*Test for the condition"),
        (_withs, "a `with` statement"),
        (_recurses, "nest more than 40 deep.*with a list for a stack"),
        (_grows_a_tuple, "use a list"),
        (_explodes, "grows past 1000 copies of `_explodes`"),
        (lambda i: sum(a * b * c for a in _SIXTEEN for b in _SIXTEEN for c in _SIXTEEN), "past 15000 operations"),
        (lambda i: np.ones((2, 2))[tuple(range(i))], "Unpack it first"),
        (lambda i: _CAPTURED.append(i), "resize a captured list.*gpu.collect"),
        (lambda i: np.fft.fft([i]), "cannot call `numpy.fft.fft`.*supported.md"),
        (lambda i: list({i, 1}), "order would not be Python's"),
        (lambda i: f"{i / 3}"[0], "look into formatted text"),
    ],
)
def test_refusals_say_what_where_and_what_instead(gpu, helper, words, monkeypatch):
    monkeypatch.setattr("parallelgpu.frontend.budget.MAX_STEPS", 15_000)
    out = np.zeros(3)

    def body(i):
        out[i] = 1
        helper(i)

    with pytest.raises(CompileError, match=f"(?s){words}") as caught:
        gpu.parallel_for(3, body)
    assert "helper(i)" in str(caught.value)
    assert len(str(caught.value)) < 2000
    assert not out.any()


def test_a_long_function_is_refused(gpu):
    exec("def body(i):\n" + " abs(i)\n" * 20_000, scope := {})
    with pytest.raises(CompileError, match="bytes of bytecode"):
        gpu.parallel_for(3, scope["body"])


def test_deep_nesting_is_refused(gpu):
    scope = {"out": np.zeros(3)}
    loops = "".join(f"{' ' * depth}for k{depth} in range(i):\n" for depth in range(1, 19))
    exec(f"def level(inner, i):\n{loops}{' ' * 19}inner(i)", scope)
    level = scope["level"]
    with pytest.raises(CompileError, match="loops nest more than"):
        gpu.parallel_for(3, lambda i: level(lambda i: level(abs, i), i))


def test_print_keeps_the_order_of_iterations(gpu, capsys):
    a, name = np.arange(600.0).reshape(200, 3), "row"

    def body(i, j):
        if (i + j) % 67 == 0:
            print(name, i, j, a[i], f"{a[i, j]:.1e}", sep="|")
            print(list(range(j)), end=";")

    for i, j in np.ndindex(200, 3):
        body(i, j)
    expected = capsys.readouterr().out
    for _ in range(3):
        gpu.parallel_for((200, 3), body)
        assert capsys.readouterr().out == expected


def test_print_warns_when_its_log_is_full(gpu, capsys, monkeypatch):
    monkeypatch.setattr("parallelgpu.library.printing.LOG_WORDS", 1000)
    with pytest.warns(UserWarning, match="lines are missing"):
        gpu.parallel_for(5000, lambda i: print(i))
    lines = list(map(int, capsys.readouterr().out.split()))
    assert len(lines) == 333
    assert lines == sorted(set(lines))
