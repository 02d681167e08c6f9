"""A series such as `c[k] * x**k` gets each power from the one before, in place of calling `pow` in every pass.

Beside the product it carries what the roundings have lost, so all the passes together add less than an ulp of error.
"""

import math

from parallelgpu.ir import F64, I32, NESTING, Block, Body, Builder, If, Loop, Op, Value, const, walk
from parallelgpu.ir.powers import in_two_parts

from .counting import Count, add_up, count_of, substitute, terms_of

_LARGEST_STEP = 32  # of the exponent
_LEAST = 2.0**-900  # below this, what was lost would underflow
_LEAST_RATIO = 2.0**32  # of the product to what was lost, whose own roundings then never add up


def carry_powers(kernel_body: Body) -> None:
    """Changes a body whose invariants were hoisted."""
    for body in [each.body for each in walk(kernel_body) if isinstance(each, NESTING)]:
        if isinstance(loop := body[-1], Loop):
            for power in [each for each in loop.body if isinstance(each, Op) and each.name == "pow"]:
                match power.args[1]:
                    case Op(name="cast", args=(whole,)) if power.type is F64 and whole.type is I32:
                        body[-1:-1] = _carry(power, whole, count) if (count := count_of(loop)) else []


def _carry(power: Op, whole: Value, count: Count) -> Body:
    """If the base is fixed, and the `whole` exponent moves evenly. Gives what must run before the loop."""
    loop, base, terms = count.loop, power.args[0], terms_of((whole, 1))
    step, before = terms.get(count.counter, 0), Builder()
    if not (0 < abs(step) <= _LARGEST_STEP and count.changing.isdisjoint({base, *terms} - {count.counter})):
        return []
    start = before.cast(add_up(before, terms, {count.counter: count.first}), I32)
    ratio, ratio_low = in_two_parts(before, base, step)
    first, ratio = (_nan_if_tiny(before, each) for each in (before.op("pow", base, before.cast(start, F64)), ratio))

    build, high, low, known = Builder(), Value(F64), Value(F64), Block([result := Value(F64)])
    op = build.op
    total, product = op("add", high, low), op("mul", high, ratio)
    lost = op("fma", high, ratio, op("neg", product))
    lost = op("fma", low, ratio, lost if step == 1 else op("fma", total, ratio_low, lost))
    is_accurate = op("lt", op("fma", op("fabs", low), _LEAST_RATIO, _LEAST), op("fabs", high))  # never after a NaN
    with build.nest(known):
        with build.nest(If((op("not", is_accurate),), rare=True)):
            build.jump(known, [op("pow", *power.args)])
        build.jump(known, [total])

    loop.params, loop.args = [*loop.params, high, low], (*loop.args, first, const(F64, 0))
    loop.body[-1].args += (product, lost)
    at = loop.body.index(power)
    loop.body[at : at + 1] = build.body
    substitute(loop.body, {power: result})
    return before.body


def _nan_if_tiny(build: Builder, number: Value) -> Value:
    return build.op("select", build.op("lt", _LEAST, build.op("fabs", number)), number, math.nan)
