"""Gives a `Recorder` a binder's steps and a variant's formulas. What it has no operation for stays a Python call."""

import ast
import builtins
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from .. import ir
from ..backend.shortcuts import Operation, Recorder, Slot
from ..frontend.sources import Binder, Step, as_function
from ..passes.symbols import Atom, Bound, Formulas, Sum

_NATIVE_FORMULAS: Mapping[object, Operation] = {"mul": "mul", "min": "min", "max": "max"}


@cache
def _parsed(template: str, count: int) -> ast.expr:
    """The operands are named x0, x1 and so on."""
    return ast.parse(template.format(*(f"x{position}" for position in range(count))), mode="eval").body


def _is_plain(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(owner):
            return _is_plain(owner)
        case ast.Subscript(owner, key):
            return _is_plain(owner) and _is_plain(key)
        case ast.Call(function, args, []):
            return all(map(_is_plain, (function, *args)))
    return isinstance(node, ast.Name | ast.Constant)


def _is_word(node: ast.expr) -> bool:
    text = ast.unparse(node)
    return text.removeprefix("-").isdecimal() and int(text) == _saturated(int(text))


class Variables:
    """A binder's variables, as slots. One whose step was passed over is computed when it is first needed."""

    def __init__(self, recorder: Recorder, binder: Binder, given: Mapping[str, Slot]) -> None:
        self._recorder, self._constants = recorder, binder.constants
        self._steps = {step.target: step for step in binder.steps}
        self._objects = dict(given)
        self.words: dict[str, Slot] = {}

    def object(self, variable: str) -> Slot:
        if variable not in self._objects:
            if variable in self._constants:
                self._objects[variable] = self._recorder.constant(self._constants[variable])
            elif variable in self.words:
                self._objects[variable] = self._recorder.do("box", self.words[variable])
            else:
                self._objects[variable] = self._value(self._steps[variable])
        return self._objects[variable]

    def word(self, variable: str) -> Slot:
        if variable not in self.words:
            self.words[variable] = self._recorder.do("integer", self.object(variable))
        return self.words[variable]

    def take(self, step: Step) -> None:
        if step.target:
            self.object(step.target)
            return
        recorder, operands = self._recorder, step.operands
        match _parsed(step.template, len(operands)):
            case ast.Compare(ast.Call(ast.Name("type"), [a]), [ast.Is()], [b]) if _is_plain(a) and _is_plain(b):
                recorder.do("is_a", self._evaluate(a, operands), self._evaluate(b, operands))
            case ast.Compare(a, [ast.Is() | ast.Eq() as test], [b]) if _is_plain(a) and _is_plain(b):
                name: Operation = "is" if isinstance(test, ast.Is) else "equal"
                recorder.do(name, self._evaluate(a, operands), self._evaluate(b, operands))
            case ast.Compare(a, [ast.LtE(), ast.LtE()], [ast.Name(), b]) if _is_word(a) and _is_word(b):
                recorder.do("within", self.word(operands[0]), *(recorder.word(ast.literal_eval(x)) for x in (a, b)))
            case _:
                recorder.do("true", self._value(step))

    def _value(self, step: Step) -> Slot:
        if _is_plain(node := _parsed(step.template, len(step.operands))):
            return self._evaluate(node, step.operands)
        function = self._recorder.constant(as_function(step.template, len(step.operands)))
        return self._recorder.do("call", function, *map(self.object, step.operands))

    def _evaluate(self, node: ast.expr, operands: Sequence[str]) -> Slot:
        do, constant = self._recorder.do, self._recorder.constant

        def each(*nodes: ast.expr) -> list[Slot]:
            return [self._evaluate(node, operands) for node in nodes]

        match node:
            case ast.Name(name):
                return self.object(operands[int(name[1:])]) if name[1:].isdigit() else constant(getattr(builtins, name))
            case ast.Attribute(owner, name):
                return do("attribute", *each(owner), constant(sys.intern(name)))
            case ast.Subscript(owner, key):
                return do("item", *each(owner, key))
            case ast.Call(ast.Attribute(owner, name), args):
                return do("method", constant(sys.intern(name)), *each(owner, *args))
            case ast.Call(function, args):
                return do("call", *each(function, *args))
        return constant(ast.literal_eval(node))


class Bounds:
    """Computes bounds from the slots of parameters, natively if no step can overflow once the precondition holds."""

    def __init__(self, recorder: Recorder, params: Mapping[ir.Param, Slot]) -> None:
        self._recorder, self._params = recorder, params
        self._slots: dict[Sum | Atom, Slot] = {}
        self._native: dict[Sum | Atom, bool] = {}

    def require(self, bound: Sum, low: int | None, high: int | None) -> None:
        if self._is_native(bound):
            limits = ir.I64.low if low is None else low, ir.I64.high if high is None else high
            self._recorder.do("within", self.slot(bound), *map(self.slot, limits))
            return
        params = list(dict.fromkeys(_params_of(bound, set())))
        formulas = Formulas(params)
        formulas.require(bound, low, high)
        function = formulas.function(())
        self._recorder.recall(lambda *values: function(values), [self._params[each] for each in params], 0)

    def slot(self, item: Bound | Atom) -> Slot:
        """A value beyond 64 bits becomes the nearest that fits."""
        if isinstance(item, int):
            return self._recorder.word(_saturated(item))
        if item not in self._slots:
            self._slots[item] = self._compute(item)
        return self._slots[item]

    def _compute(self, item: Sum | Atom) -> Slot:
        recorder = self._recorder
        if not self._is_native(item):
            params = list(dict.fromkeys(_params_of(item, set())))
            function, key = Formulas(params).function(item), [self._params[each] for each in params]
            return recorder.recall(lambda *values: (_saturated(function(values)),), key, 1)[0]
        if isinstance(item, Atom):
            if isinstance(item.operation, ir.Param):
                return self._params[item.operation]
            return recorder.do(_NATIVE_FORMULAS[item.operation], *map(self.slot, item.args))
        match _parts(item):
            case (0, atom, 1):
                return self.slot(atom)
        return recorder.do("linear", *map(self.slot, _parts(item)))

    def _is_native(self, item: Bound | Atom) -> bool:
        """Also says that the value is exact, as is that of each of its parts."""
        if isinstance(item, int):
            return item == _saturated(item)
        if isinstance(item, Atom) and isinstance(item.operation, ir.Param):
            return True
        if item not in self._native:
            known = isinstance(item, Sum) or item.operation in _NATIVE_FORMULAS
            fits = ir.I64.low < item.low and item.high < ir.I64.high
            self._native[item] = known and fits and all(map(self._is_native, _parts(item)))
        return self._native[item]


def _saturated(value: int) -> int:
    return min(max(value, ir.I64.low), ir.I64.high)


def _parts(item: Sum | Atom) -> Sequence[Bound | Atom]:
    return item.args if isinstance(item, Atom) else (item.offset, *(part for term in item.terms for part in term))


def _params_of(item: Bound | Atom, seen: set[Sum | Atom]) -> Iterator[ir.Param]:
    if isinstance(item, int) or item in seen:
        return
    seen.add(item)
    if isinstance(item, Atom) and isinstance(item.operation, ir.Param):
        yield item.operation
    for part in _parts(item):
        yield from _params_of(part, seen)
