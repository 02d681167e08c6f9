"""Random control flow, interpreted from its tree, must take the same steps as the function."""

import random

import pytest
from tree_interpreter import interpret
from tree_rules import check_rules, find

from parallelgpu.bytecode import parse, syntax


class OutOfStepsError(Exception):
    pass


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def name(self):
        return self.random.choice("abc")

    def expression(self, depth, *, may_bind=True):
        if depth == 0 or self.random.random() < 0.3:
            return self.random.choice([self.name(), f"step({self.name()})", f"step({self.random.randrange(99)})"])
        x, y, z = (self.expression(depth - 1, may_bind=may_bind) for _ in range(3))
        forms = [f"({x} and {y})", f"({x} or {y})", f"(not {x})", f"({x} if {y} else {z})", f"({x} < {y} <= {z})"]
        forms += [f"({x} + {y})", f"({x} is None)"]
        if may_bind:
            inner = self.expression(depth - 1, may_bind=False)
            forms += [f"({self.name()} := {x})", f"len([k for k in (1, 2) if {inner}])"]
        return self.random.choice(forms)

    def suite(self, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        exits = [f"return {self.name()}", "return", "raise KeyError(a)", *["break", "continue"] * 2 * in_loop]
        if self.random.random() < 0.3:
            lines.append(self.random.choice(exits))
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        kind = self.random.choice(["simple", "if", "if", "while", "forever", "for"]) if depth else "simple"
        test = self.expression(2)
        if kind == "simple":
            return [self.random.choice([f"{self.name()} = {test}", "a, b = b, a", "pass", f"assert step(0) or {test}"])]
        if kind == "if":
            lines = [f"if {test}:", *self.suite(depth - 1, in_loop)]
        elif kind == "for":
            lines = [f"for {self.name()} in range(step(1)):", *self.suite(depth - 1, True)]
        else:
            lines = [f"while {test if kind == 'while' else True}:", "    step(2)", *self.suite(depth - 1, True)]
        if len(lines) <= 4 and not any(":" in line for line in lines[1:]) and self.random.random() < 0.5:
            lines = [lines[0] + ";".join(lines[1:])]  # CPython fuses opcodes only within a line
        if self.random.random() < 0.4:
            lines += ["else:", *self.suite(depth - 1, in_loop)]
        return lines


def trace(run, seed):
    """The arguments of every `step`, whose results steer the function, and how it ended."""
    steps, choices = [], random.Random(seed)

    def step(value):
        steps.append(value)
        if len(steps) > 60:
            raise OutOfStepsError
        return choices.randrange(3)

    try:
        return steps, run(step, 0, 1, 2)
    except (OutOfStepsError, KeyError, AssertionError) as error:
        return steps, repr(error)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_control_flow(first_seed):
    for seed in range(first_seed, first_seed + 100):
        source = "\n".join(["def f(step, a, b, c):", *Writer(seed).suite(3, in_loop=False)])
        namespace = {}
        exec(source, namespace)
        function = namespace["f"]
        body = parse(function.__code__).body
        check_rules(body)
        assert not find(body, syntax.Unsupported), source
        assert len(find(body, syntax.While)) <= source.count("while "), source
        for choices in range(4):
            assert trace(lambda *args: interpret(function, *args), choices) == trace(function, choices), source
