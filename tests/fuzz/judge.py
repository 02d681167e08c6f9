"""Runs a random body on a back end and as plain Python, and shrinks one on which they disagree."""

import ast
import contextlib
import copy
import re
import types
import warnings

import pytest
from random_bodies import make_data, outputs

from oracle import assert_same, points


class _Watcher(ast.NodeTransformer):
    """Passes the result of each operation through `watch`."""

    def _watched(self, node):
        return ast.Call(ast.Name("watch", ast.Load()), [self.generic_visit(node)], [])

    visit_BinOp = visit_UnaryOp = visit_Call = _watched  # noqa: N815

    def visit_AugAssign(self, node):
        reads = [ast.parse(f"watch({node.target.id})").body[0]] if isinstance(node.target, ast.Name) else []
        return [self.generic_visit(node), *reads]


class _TooBigError(Exception):
    pass


def _code(source):
    return next(each for each in compile(source, "<random>", "exec").co_consts if isinstance(each, types.CodeType))


def _classify(source, space, data):
    """For each iteration: the type of its exception or None, and whether a Python int left 64 bits."""

    def watch(value):
        if type(value) is int and not -(2**63) <= value < 2**63:
            beyond.add(point)
            if abs(value) > 2**300:
                raise _TooBigError
        return value

    body = types.FunctionType(_code(ast.unparse(_Watcher().visit(ast.parse(source)))), data | {"watch": watch})
    beyond, failures = set(), {}
    for point in points(space):
        try:
            body(*point)
        except Exception as error:
            failures[point] = type(error)
    return failures, beyond


def check(gpu, source, seed, calls=2):
    """Later calls have other sizes and values, so they test the preconditions of the first call's code."""
    code, names = _code(source), re.findall(r"\w+", source)
    with warnings.catch_warnings(action="ignore"):
        for call in range(calls):
            _check_call(gpu, source, code, lambda call=call: make_data(seed, call, code.co_argcount, names))


def _check_call(gpu, source, code, fresh):
    def prepared(skipped):
        space, data = fresh()
        for point in skipped:
            data["active"][(*point, 0)[:2]] = False
        return space, data, types.FunctionType(code, data)

    def agree(skipped):
        (space, data, body), (_, expected, plain) = prepared(skipped), prepared(skipped)
        gpu.parallel_for(space, body)
        for point in points(space):
            plain(*point)
        assert_same(outputs(data), outputs(expected))

    failures, beyond = _classify(source, *fresh())
    agree({*failures, *beyond})
    if beyond - failures.keys():
        with contextlib.suppress(OverflowError):
            agree(failures)
    if first := min(failures.keys() - beyond, default=None):
        space, data, body = prepared(beyond)
        with pytest.raises(failures[first]) as caught:
            gpu.parallel_for(space, body)
        report = "\n".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
        assert f"iteration {first if len(first) > 1 else first[0]}" in report
        assert_same(outputs(data), outputs(fresh()[1]))


def shrink(source, still_fails):
    """Drops statements, and replaces compounds by their parts, for as long as the fault stays."""
    tree, position = ast.parse(source), 0
    while position < len(edits := list(_edits(tree))):
        trial = copy.deepcopy(tree)
        list(_edits(trial))[position]()
        with contextlib.suppress(SyntaxError):
            if _code(text := ast.unparse(trial)) and still_fails(text):
                tree = trial
                continue
        position += 1
    return ast.unparse(tree) if edits else source


def _edits(tree):
    for parent in ast.walk(tree.body[0]):
        for name, field in ast.iter_fields(parent):
            for at, node in enumerate(field) if isinstance(field, list) else [(None, field)]:
                if isinstance(node, ast.stmt) and "active" not in ast.unparse(node):
                    for rest in ([], *([node.body] if hasattr(node, "body") else [])):
                        yield lambda field=field, at=at, rest=rest: field.__setitem__(slice(at, at + 1), rest)
                elif isinstance(node, ast.BinOp | ast.IfExp | ast.BoolOp | ast.Call | ast.UnaryOp):
                    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
                    for part in (each for each in parts if isinstance(each, ast.expr)):
                        place = (setattr, parent, name) if at is None else (list.__setitem__, field, at)
                        yield lambda place=place, part=part: place[0](*place[1:], part)
