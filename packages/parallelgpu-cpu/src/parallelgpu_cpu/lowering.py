"""Rewrites a kernel into the operations that a target's vector units have."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from parallelgpu.ir import Body, Const, Flattener, Kernel, Load, Op, Param, Rewriter, Value

from .hoisting import Hoisting
from .index_checks import IndexShortcuts
from .integers import WideIntegers
from .joining import join_stores
from .maths import FUNCTIONS, MathBuilder, Number
from .prefetching import Forecast, find_forecasts
from .promotion import promote
from .reshaping import reshape_loops
from .series import carry_powers
from .target import Target


@dataclass(frozen=True)
class Lowered:
    kernel: Kernel
    prologue: Body  # runs once in each thread, before the kernel's body
    speculative: set[Load]
    forecasts: list[Forecast]
    corners: dict[Value, Value]  # for each index, what stands for its lowest value in the tile


def lower(kernel: Kernel, target: Target, constants: Mapping[Param, int], has_lanes: bool) -> Lowered:
    corners = {index: Value(index.type) for index in kernel.indices if has_lanes}
    kernel = reshape_loops(kernel, constants, corners)
    if has_lanes:
        join_stores(kernel.body)
        kernel = WideIntegers().rewrite(kernel)
    hoisting = Hoisting(kernel, corners.values())
    if target.fma:
        carry_powers(kernel.body)
    early: set[Value] = {*hoisting.speculative}
    if promoted := promote(kernel.body):  # a branch may have lost its only store
        (flattener := Flattener()).body(kernel.body)
        kernel.body, early = flattener.build.body, {flattener.values.get(each, each) for each in early | promoted}
    build = MathBuilder(has_lanes and target.mask_registers, kernel.fast_math)
    lowering = (_Lowering if has_lanes else _ScalarLowering)(target, build)
    lowering.body(hoisting.prologue)
    prologue, lowering.build.body = lowering.build.body, []
    forecasts = [] if has_lanes else find_forecasts(kernel, lowering.values)
    lowering.body(kernel.body)
    speculative = {load for old in early if isinstance(load := lowering.values.get(old), Load)}
    speculative |= {each for forecast in forecasts for each in forecast.body if isinstance(each, Load)}
    return Lowered(replace(kernel, body=lowering.build.body), prologue, speculative, forecasts, corners)


class _Lowering(Rewriter):
    def __init__(self, target: Target, build: MathBuilder) -> None:
        self._target, self._build = target, build
        super().__init__(build)

    def op(self, op: Op, args: list[Value]) -> Value:
        if op.name in FUNCTIONS and self._target.fma and not all(isinstance(arg, Const) for arg in args):
            return FUNCTIONS[op.name](*(Number(self._build, arg) for arg in args)).value
        return super().op(op, args)


class _ScalarLowering(_Lowering, IndexShortcuts):
    pass
