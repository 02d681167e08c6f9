"""Places where a compiled loop could easily give an answer that is only nearly Python's."""

import bisect
import enum
import math
from dataclasses import dataclass

import numpy as np
import pytest

from parallelgpu import CompileError, Random

from oracle import Plain, assert_same, like_python


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2
    RUN = 4


@dataclass
class Box:
    content: object = 0


@like_python
def test_a_flag_and_an_int_give_a_flag(gpu):
    results, numbers, masks = [None] * 12, np.zeros(12, np.uint8), [0] * 12

    @gpu.parallel_for(12)
    def _(i):
        both = i & (Access.READ | Access.RUN)
        both |= Access.WRITE
        results[i] = both, Access.RUN ^ i, (i > 3) | Access.RUN, Access.READ in both, both + 1, both.value, float(both)
        numbers[i] = both
        numbers[i] += np.uint8(both) * both.bit_count()
        if i & Access.WRITE and i & Access.RUN == Access.RUN:
            masks[i] |= Access.READ | i

    return results, numbers, masks, gpu.collect(3, lambda i: Access.RUN | i)


def test_a_negative_flag_is_an_error(gpu):
    with pytest.raises(ValueError, match="no flag from -7"):
        gpu.parallel_for(1, lambda i: Access.READ | (i - 8))


@pytest.mark.parametrize("in_memory", [False, True])
def test_text_shows_values_as_they_were_when_it_was_made(gpu, capsys, in_memory):
    def output(gpu):
        rows, table = [[1, [2]], [3, [4]]], np.zeros((2, 2))

        @gpu.parallel_for(2)
        def _(i):
            small, box = [i], Box(i)
            grown = list(range(i + 1))
            text = f"{small} {box} {(grown, rows[i])} {table[i]}" if in_memory else f"{small} {box}"
            small.append(1)
            box.content = grown[0] = rows[i][1][0] = table[i, 0] = 9
            print(text, f"{small} loses {small.pop()}", grown)

        return capsys.readouterr().out

    assert output(gpu) == output(Plain())


def test_a_message_shows_a_list_as_it_was(gpu):
    def body(i):
        items = [i]
        message = f"{items}"
        items.append(1)
        raise ValueError(message)

    with pytest.raises(ValueError, match=r"^\[0\]"):
        gpu.parallel_for(1, body)


@pytest.mark.parametrize("error", [ValueError, SystemExit, KeyboardInterrupt])
def test_a_loop_that_prints_and_raises_leaves_the_data_as_it_was(gpu, error):
    array = np.zeros(8)

    def body(i):
        array[i] = 1
        print(i)
        if i == 5:
            raise error("stop")

    with pytest.raises(error, match="stop"):
        gpu.parallel_for(8, body)
    assert not array.any()


def test_a_faulty_print_leaves_the_data_as_it_was(gpu, capsys):
    array, items = np.zeros(3), [0, 0, 0]

    def body(i):
        array[i] = items[i] = i + 1
        print(f"{i if i < fault else 0.5:d}")

    fault = 3
    for _ in range(20):  # as often as would make a shortcut
        gpu.parallel_for(3, body)
    array[:], items[:], fault = 0, [0, 0, 0], 1
    with pytest.raises(ValueError, match="Unknown format code 'd'") as caught:
        gpu.parallel_for(3, body)
    assert "iteration 1 " in caught.value.__notes__[0]
    assert "print(" in caught.value.__notes__[0]
    assert (array.tolist(), items) == ([0, 0, 0], [0, 0, 0])


@pytest.mark.parametrize("make", [list, np.array])
def test_an_object_is_printed_only_if_nothing_in_it_changes(gpu, capsys, make):
    changed = make([0])
    box = Box({"inner": make([0])})

    def body(i):
        changed[i] = 1
        print(box)

    gpu.parallel_for(1, body)
    assert capsys.readouterr().out == f"{box}\n"
    box.content["inner"] = changed
    with pytest.raises(CompileError, match="print a captured Box that may have changed"):
        gpu.parallel_for(1, body)


class Lamp:
    level = 0


@like_python
def test_a_field_set_to_its_default_becomes_the_instances_own(gpu):
    lamps = [Lamp() for _ in range(4)]

    @gpu.parallel_for(3)
    def _(i):
        lamps[i].level = i % 2

    return list(map(vars, lamps))


def test_a_field_set_to_its_default_comes_back_from_a_graph(gpu):
    lamps = [Lamp(), Lamp()]
    with gpu.upload_graph(lamps) as graph:
        gpu.parallel_for(1, lambda i: setattr(graph.roots[i], "level", 0))
        graph.copy_to_host()
    assert list(map(vars, lamps)) == [{"level": 0}, {}]


def test_vars_of_an_object_that_changes_is_refused(gpu):
    box, out = Box(), np.zeros(1)
    fields = vars(Box(7))

    def body(i):
        box.content = 5
        out[i] = fields["content"]

    gpu.parallel_for(1, body)
    assert out[0] == 7
    fields = vars(box)
    with pytest.raises(CompileError, match=r"also use vars\(\)"):
        gpu.parallel_for(1, body)


def sharing(*rows):
    """For each item, the position of the first that is the same object."""
    ids = [id(item) for row in rows for item in row]
    return list(map(ids.index, ids))


@like_python
def test_an_object_stored_twice_is_one(gpu):
    first, second, third, pairs = ([None] * 3 for _ in range(4))
    rows = [[None] * 4 for _ in range(3)]

    @gpu.parallel_for(3)
    def _(i):
        first[i] = second[i] = Box(0)
        third[i] = first[i] if i else Box(0)
        pairs[i] = [[0]] * 2
        for k in range(len(rows[i])):
            if k % 2 == 0:
                box = Box(1)
            rows[i][k] = box

    return first, pairs, rows, sharing(first, second, third, *pairs, *rows)


@like_python
def test_objects_from_a_local_list_keep_their_identities(gpu):
    rows = [[None] * 20 for _ in range(2)]

    @gpu.parallel_for(2)
    def _(i):
        boxes = [Box(0) for _ in range(len(rows[i]) - 1)]
        boxes.append(boxes[i])
        rows[i][:] = boxes

    return rows, sharing(*rows)


def test_an_object_is_not_stored_twice_in_a_graph(gpu):
    def body(i):
        graph.roots[0] = graph.roots[1] = [i]

    with gpu.upload_graph([None, None]) as graph, pytest.raises(CompileError, match="stored elsewhere too"):
        gpu.parallel_for(1, body)


def test_a_subclass_of_str_is_not_stored_as_a_plain_one(gpu):
    names, out = [type("Name", (str,), {})("a")], [None]
    with pytest.raises(CompileError, match="derives from str"):
        gpu.parallel_for(1, lambda i: out.__setitem__(i, names[i]))


@like_python
def test_odd_bounds(gpu):
    ordered, small, out = [1, 3, 5, 7], np.array([5, 2, 250], np.uint8), [None] * 3

    @gpu.parallel_for(3)
    def _(i):
        wrapped = np.arange(small[i], small[1], 100 if i < 2 else small[0])
        out[i] = bisect.bisect(ordered, 5, 0, i - 2), bisect.bisect_left(ordered, 5, hi=-1), len(wrapped), wrapped.sum()

    return out


@like_python
def test_where_gives_an_array_for_scalars(gpu):
    a, out, total = np.arange(3.0), [None] * 3, 0

    @gpu.parallel_for(3)
    def _(i):
        nonlocal total
        alias = chosen = np.where(a[i] > 0, a[i], -1)
        chosen += 1
        out[i] = isinstance(chosen, np.ndarray), float(alias), a[np.where(i, 1, 2)], math.sqrt(chosen), chosen * 2
        total += np.where(max(chosen, 1) > 2, 1, np.where(i, 2, 3))

    return out, total, gpu.map(lambda x: np.where(x > 0, x, 9), a), gpu.sum(3, lambda i: np.where(i, 2, 5))


def test_a_generator_with_side_effects_is_not_run_ahead(gpu):
    def draws(stream):
        return (stream.random() for _ in range(2))

    def body(i):
        stream = Random(1, i)
        return sum(x - y for x, y in zip(draws(stream), draws(stream), strict=False))

    with pytest.raises(CompileError, match="it has side effects"):
        gpu.sum(2, body)


@like_python
@pytest.mark.parametrize("count", [3, 100_000])
def test_a_total_of_negative_zeros(gpu, count):
    zeros, added, subtracted, mixed = np.zeros(count), -0.0, -0.0, -0.0

    @gpu.parallel_for(count)
    def _(i):
        nonlocal added, subtracted, mixed
        added += -zeros[i]
        subtracted -= zeros[i]
        mixed += zeros[i]

    return added, subtracted, mixed


def extremes(gpu, items):
    first_high, first_low, last_high, last_low = -5, 5, -5, 5

    @gpu.parallel_for(len(items))
    def _(i):
        nonlocal first_high, first_low, last_high, last_low
        first_high, first_low = max(first_high, items[i]), min(first_low, items[i])
        last_high, last_low = max(items[i], last_high), min(items[i], last_low)

    return first_high, first_low, last_high, last_low


def test_ties_between_classes_go_as_in_python(gpu):
    rng = np.random.default_rng(0)
    for values in [[1, 1.0, -1, -1.0, 0.5, 1 - 1e-12], [0, 0.0], [5.0, -5.0, 2], [2**40 + 1, 2.0**40 + 1, 3]] * 5:
        items = [values[at] for at in rng.permutation(np.arange(300) % len(values))]
        assert_same(extremes(gpu, items), extremes(Plain(), items))


def test_a_nan_before_a_total_is_an_error(gpu):
    with pytest.raises(ValueError, match="put the total first"):
        extremes(gpu, [1, math.nan, 2.0])


@like_python
def test_a_list_that_a_closure_uses_may_differ_between_returns(gpu):
    out = np.zeros(9, int)

    @gpu.parallel_for(9)
    def _(i):
        stack = [i, 2]
        if i % 3 == 0:
            return
        for k in range(i % 2):
            if k + i > 6:
                return
        out[i] = stack.pop() + (lambda: stack[0])()

    return out


@pytest.mark.parametrize("shape", [(2, 3, 2, 2), (3, 2, 1, 4), (4, 6), (6, -1), (2, 12)], ids=str)
@like_python
def test_reshape_follows_later_writes_where_numpy_makes_a_view(gpu, shape):
    blocks, out = np.arange(5 * 2 * 3 * 7).reshape(5, 2, 3, 7), np.zeros((5, 24), int)

    @gpu.parallel_for(5)
    def _(i):
        reshaped = blocks[i, :, :, 1:5].reshape(shape)
        blocks[i, 1, 2, 3] = -1
        out[i] = reshaped.flatten()

    return out


def test_the_class_of_an_item_that_derives_from_str_is_not_guessed(gpu):
    class Tag(str):
        pass

    words, out = ["a", Tag("b")], np.zeros(2, bool)
    assert gpu.sum(2, lambda i: isinstance(words[i], str)) == 2
    with pytest.raises(CompileError, match="ask for the class of text"):
        gpu.map(lambda i: isinstance(words[i], Tag), np.arange(2), out=out)


@like_python
def test_a_slice_takes_any_integer_however_large(gpu):
    bounds, row, items = np.array([2, 2**63, 2**64 - 1, 2**63 - 1], np.uint64), np.arange(7), list(range(7))
    out = np.zeros((4, 6), int)

    @gpu.parallel_for(4)
    def _(i):
        far, either = bounds[i], bounds[i] if i % 2 else 3
        out[i, :3] = len(row[1:far]), len(items[far:]), row[either::-1].sum()
        out[i, 3:] = row[1::far].sum(), sum(items[1 :: int(far)]), len(items[:: -(10**30)])

    return out


@pytest.mark.parametrize(
    "bound",
    [
        lambda i: range(i, 10, 4)[:: 2**61].step,
        lambda i: range(i, 10)[:: 2**63].step,
        lambda i: range(i, 10)[:: -(10**30)].step,
        lambda i: range(i, 2**63 - 1, 2**62)[:].stop,
    ],
)
def test_a_slice_of_a_range_that_does_not_fit_is_an_error(gpu, bound):
    with pytest.raises(OverflowError, match="64 bits"):
        gpu.sum(2, bound)


@like_python
def test_a_slice_of_a_range_keeps_a_large_step(gpu):
    steps = np.array([2**62 + 5, 2**63 - 1], np.uint64)
    return gpu.map(lambda step: range(10)[::step].step, steps)


def test_none_for_a_body_is_not_taken_for_the_decorator(gpu):
    for args in ((3, None), (0, 3, None)):
        with pytest.raises(TypeError):
            gpu.parallel_for(*args)


@like_python
def test_a_variance_without_freedom_is_infinite_for_ints_but_nan_for_floats(gpu):
    ints, floats = np.arange(3), np.arange(3.0)
    return gpu.collect(5, lambda i: (np.nanvar(ints, ddof=i), np.nanvar(floats, ddof=i)))


@like_python(raises=TypeError)
def test_bools_have_no_gradient(gpu):
    flags = np.arange(3) > 1
    gpu.parallel_for(1, lambda i: np.gradient(flags))
