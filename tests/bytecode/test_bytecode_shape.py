"""The shape of the tree, which the front end relies on, and what `parse` refuses."""

import gc
import pathlib
import textwrap
import types
import weakref

import pytest
from tree_interpreter import UnsupportedError, interpret
from tree_rules import check_rules, depth, find

from parallelgpu import CompileError
from parallelgpu.bytecode import decoder, parse, syntax


def define(body, file="<test>"):
    namespace = {}
    exec(compile(f"def f(a, b):\n{textwrap.indent(body, '    ')}", file, "exec"), namespace)
    return namespace.pop("f")


def tree(body):
    return parse(define(body).__code__).body


def outline(body):
    """The kinds of the statements, without Calls and Assigns."""
    return " ".join(
        type(each).__name__ + (f"({outline(each.body)})" if hasattr(each, "body") else "")
        for each in body
        if not isinstance(each, syntax.Call | syntax.Assign)
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("while a < b: a += 1\nreturn a", "Block(While(If(Jump) Jump)) Return"),
        ("while 0 < a < b and b: a += 1\nreturn a", "Block(While(If(Jump) If(Jump) If(Jump) Jump)) Return"),
        ("while a:\n    if b: continue\n    a -= 1\nreturn a", "Block(While(If(Jump) If(Jump) Jump)) Return"),
        ("while True:\n    a += 1\n    if a: break\nreturn a", "Block(While(If(Jump) Jump)) Return"),
        ("while a < b: a = b\nreturn a", "Block(While(If(Jump) Jump)) Return"),
        ("while True: pass", "While(Jump)"),
        ("for k in a: b += k\nreturn b", "For(Jump) Return"),
        ("for k in a:\n    if k: return k\nreturn b", "For(If(Return) Jump) Return"),
        ("for k in a:\n    if k: break\nelse: b = 0\nreturn b", "Block(For(If(Jump) Jump) Jump) Return"),
        ("if a: b = 1\nelse: b = 2\nreturn b", "Block(If(Jump) Jump) Return"),
        ("assert a, b\nreturn b", "If(Doomed(Raise)) Return"),
        ("raise ValueError(1 if a else 2)", "Doomed(Block(If(Jump) Jump) Raise)"),
    ],
)
def test_outline(body, expected):
    assert outline(tree(body)) == expected


def test_there_are_no_needless_moves():
    body = tree("c = a * 2 + b\nfor k in a: c += k\nreturn c")
    assert not find(body, syntax.Assign)
    (loop,) = find(body, syntax.For)
    assert (loop.target, loop.iterable, loop.assigned, loop.label.live) == ("k", "a", {"k", "c"}, {"c"})


def test_annotations_are_dropped():
    body = tree("def g(x: list[missing]) -> missing.name: return a\nreturn g")
    assert [type(statement) for statement in body] == [syntax.MakeFunction, syntax.Return]


@pytest.mark.parametrize(
    "statement",
    [
        "if a == {0}: b += 1",
        "if a == {0}: return b",
        "if a == {0} and b: return b",
        "if a == {0}: continue",
        "if a == {0}: b = 0; break",
        "if a != {0}: b += 1\nelse: return b",
        "assert a != {0}",
        "while b < {0}: b += 1",
        "for k in range(2): b += k",
        "b += 1 if a else {0}",
    ],
)
def test_long_bodies_stay_flat(statement):
    lines = "\n".join(statement.format(number) for number in range(500))
    function = define(f"for _ in range(2):\n{textwrap.indent(lines, '    ')}\nreturn b")
    assert depth(parse(function.__code__).body) <= 16
    assert interpret(function, 700, 1) == function(700, 1)


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        ("try: b = b.x\nexcept AttributeError: pass", "`try`"),
        ("try: b = [k for k in b]\nfinally: a = 0", "`try`"),
        ("with b: pass", "`with`"),
        ("import math", "`import`"),
        ("from math import pi", "`import`"),
        ("class Local: pass", "class definition"),
        ("match b:\n    case {1: k}: pass", "mapping pattern"),
        ("raise", "bare `raise`"),
        ("def g(): k = yield 1\nlist(g())", "`yield` expression"),
        ("async def g(): await b\ng()", "`await`"),
    ],
)
def test_only_the_path_that_reaches_it_is_refused(statement, construct):
    function = define(f"if a:\n{textwrap.indent(statement, '    ')}\nreturn b")
    assert interpret(function, 0, 5) == 5
    with pytest.raises(UnsupportedError) as caught:
        interpret(function, 1, 5)
    (refusal,) = caught.value.args
    assert construct in refusal.construct
    assert refusal.line in (3, 4)
    assert refusal.advice


def test_other_versions_are_refused(monkeypatch):
    monkeypatch.setattr(decoder, "VERSION", (3, 15))
    with pytest.raises(CompileError, match=r"3\.15"):
        tree("return a")


def test_the_cache_goes_by_identity_and_keeps_no_code_alive():
    one, other = (define("return lambda: a", file).__code__ for file in ("one.py", "other.py"))
    assert one == other
    assert parse(one) is parse(one)
    assert find(parse(other).body, syntax.MakeFunction)[0].code.co_filename == "other.py"
    watcher = weakref.ref(one)
    del one
    gc.collect()
    assert watcher() is None


def nested_code(code):
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from nested_code(constant)


def test_the_standard_library_parses():
    files = sorted(pathlib.Path(textwrap.__file__).parent.glob("*.py"))[::3]
    assert len(files) > 30
    for file in files:
        for code in nested_code(compile(file.read_bytes(), str(file), "exec")):
            body = parse(code).body
            check_rules(body)
            assert all("middle of a loop" not in each.construct for each in find(body, syntax.Unsupported)), code
