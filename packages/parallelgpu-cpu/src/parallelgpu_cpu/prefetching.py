"""Asks for memory before it is needed. A processor's own guesses stop at each page, and never follow an index."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from parallelgpu.ir import OPERATIONS, Access, Block, Body, Const, If, Kernel, Load, Op, Rewriter, Store, Value, walk

from .counting import defined_in, split_offset, terms_of
from .lines import Steps
from .tables import is_likely_small

_ITERATIONS_AHEAD = 192
_MOST_PLACES = 12
_LONGEST_RECIPE = 16  # statements


def _outside_loops(body: Body) -> Iterator[Load | Store]:
    for each in body:
        if isinstance(each, If | Block):
            yield from _outside_loops(each.body)
        elif isinstance(each, Load | Store) and each.storage.space == "global":
            yield each


def _distinct(accesses: list[Load | Store]) -> list[Load | Store]:
    """One stands for all that lie beside it."""
    places = {(each.storage, split_offset(each)[0]): each for each in accesses}
    return list(places.values())[:_MOST_PLACES]


def find_sweeps(kernel: Kernel, steps: Steps) -> set[Access]:
    """The accesses that pass through memory from one tile to the next. Those that each row repeats stay cached."""
    moving = set(kernel.indices[:-1] or kernel.indices)
    for each in walk(kernel.body):
        if isinstance(each, Op) and not moving.isdisjoint(each.args):  # a row that data picks has no next one
            moving.add(each)
    accesses = [each for each in _outside_loops(kernel.body) if each.args[0] in moving]
    return set(_distinct([each for each in accesses if steps.of(each.args[0]) and steps.is_dense(each.args[0])]))


class Forecast(NamedTuple):
    """Where a later iteration will probably make an access whose offset comes from memory."""

    access: Load | Store
    body: Body  # its loads may be out of bounds
    offset: Value


class _Guesser(Rewriter):
    """Takes it that no index counts from the end."""

    def op(self, op: Op, args: list[Value]) -> Value:
        match op.name, op.args:
            case "select", (Op(name="lt", args=(tested, Const(value=0))), _, index) if tested is index:
                return args[2]
        return super().op(op, args)


def find_forecasts(kernel: Kernel, hoisted: Mapping[Value, Value]) -> list[Forecast]:
    """For scalar code. `hoisted` gives what stands for the values that are worked out before the kernel's body."""
    index, written, own, forecasts = kernel.indices[-1], kernel.written(), defined_in(kernel.body), []

    def trace(value: Value, recipe: dict[Op | Load, None], depth: int) -> bool:
        """Adds the statements that a value needs, and tells whether they are few and may run early."""
        if value not in own or value in recipe:
            return True
        is_cheap = isinstance(value, Op) and not OPERATIONS[value.name].slow
        is_input = isinstance(value, Load) and value.storage.space == "global" and value.storage not in written
        if not (isinstance(value, Op | Load) and (is_cheap or is_input) and depth < _LONGEST_RECIPE):
            return False
        traced = all(trace(arg, recipe, depth + 1) for arg in value.args)
        recipe[value] = None
        return traced and len(recipe) <= _LONGEST_RECIPE

    for access in _distinct([each for each in _outside_loops(kernel.body) if not is_likely_small(each)]):
        if not trace(access.args[0], recipe := dict[Op | Load, None](), 0):
            continue
        loads = [each for each in recipe if isinstance(each, Load)]
        if loads and all(index in terms_of((each.args[0], 1)) for each in loads):
            copier = _Guesser()
            copier.values = {**hoisted, index: copier.build.op("add", index, _ITERATIONS_AHEAD)}
            copier.body(list(recipe))
            forecasts.append(Forecast(access, copier.build.body, copier.args(access)[0]))
    return forecasts
