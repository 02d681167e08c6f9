"""Moves a vector to or from elements that are a few apart, as a channel of an image is, with shuffles.

An address is that of the lowest element. Nothing past the highest one is touched.
"""

from collections.abc import Sequence

from parallelgpu.ir import ENDINGS, NESTING, Access, Barrier, Body, Load, Storage, Store, escapes, walk

from .assembly import Function, Reg, indices, numbers
from .counting import terms_of
from .lines import Steps

_LONGEST_RUN = 32  # of stores that wait for one another


def _windows(lanes: int, step: int, fields: int) -> dict[int, list[tuple[int, int] | None]]:
    """For the start of each vector in memory, the lane and the field that each of its elements belongs to."""
    span, windows = abs(step) * (lanes - 1) + fields, {}
    for start in [*range(0, span - lanes, lanes), span - lanes]:
        places = [divmod(place, abs(step)) for place in range(start, start + lanes)]
        owners = [(k if step > 0 else lanes - 1 - k, field) if field < fields else None for k, field in places]
        if any(owners):
            windows[start] = owners
    return windows


def _merge(code: Function, vectors: Sequence[Reg], picks: list[tuple[int, int] | None]) -> Reg:
    """Each pick is an element's position, and the number of its vector."""
    result, order = vectors[0], [pick[0] if pick and not pick[1] else -1 for pick in picks]
    for number, vector in enumerate(vectors[1:], 1):
        order = [
            len(picks) + pick[0] if pick and pick[1] == number else kept
            for pick, kept in zip(picks, order, strict=True)
        ]
        result = code.shuffle(result, indices(order), vector)
        order = [lane if place >= 0 else -1 for lane, place in enumerate(order)]
    return (
        result if all(place in (lane, -1) for lane, place in enumerate(order)) else code.shuffle(result, indices(order))
    )


def load_spaced(code: Function, element: str, lanes: int, step: int, address: Reg) -> Reg:
    if step == 1:
        return code.load(element, lanes, address)
    if step == 0:
        return code.splat(code.load(element, 0, address), lanes)
    windows = _windows(lanes, step, 1)
    picks = {
        owner: (place, number) for number, owners in enumerate(windows.values()) for place, owner in enumerate(owners)
    }
    vectors = [code.load(element, lanes, code.address(element, address, start)) for start in windows]
    return _merge(code, vectors, [picks[lane, 0] for lane in range(lanes)])


def store_spaced(code: Function, address: Reg, fields: Sequence[Reg], step: int, active: Reg | None) -> None:
    """Each lane's fields lie side by side. `active` is None for every lane."""
    lanes = fields[0].lanes
    for start, owners in _windows(lanes, step, len(fields)).items():
        vector, at = _merge(code, fields, owners), code.address(fields[0].element, address, start)
        if active:
            order = indices([owner[0] if owner else lanes for owner in owners])
            mask = code.shuffle(active, order, Reg("i1", lanes, "zeroinitializer"))
        elif all(owners):
            code.store(at, vector)
            continue
        else:
            mask = numbers("i1", [int(bool(owner)) for owner in owners])
        code.do(f"call void @llvm.masked.store({vector}, {at}, {mask})")


def find_neighbours(body: Body, steps: Steps) -> dict[Store, list[Store]]:
    """Stores to adjacent fields of each lane's record. The last stands for all, by field; the others for none."""
    found: dict[Store, list[Store]] = {}
    runs: dict[Storage, list[Store]] = {}

    def close(storage: Storage) -> None:
        if len(run := runs.pop(storage, [])) > 1:
            fields = {_distance(each, run[0]) or 0: each for each in run}
            room = abs(steps.of(offset) or 0) if steps.is_dense(offset := run[0].args[0]) else len(run)
            are_alike = len({steps.of(each.args[0]) for each in run}) == 1  # `j + 1 - j` has no step, but `1` has
            if are_alike and len(run) == len(fields) == max(fields) - min(fields) + 1 <= room:
                found.update({each: [] for each in run} | {run[-1]: [fields[place] for place in sorted(fields)]})

    for statement in body:
        if isinstance(statement, Store) and _is_spaced(statement, steps):
            if (run := runs.get(statement.storage)) and (
                _distance(run[0], statement) is None or len(run) == _LONGEST_RUN
            ):
                close(statement.storage)
            runs.setdefault(statement.storage, []).append(statement)
            continue
        if isinstance(statement, NESTING):
            found |= find_neighbours(statement.body, steps)
        if runs:  # a store may wait past a check, since a failure undoes it, but not past a way out
            inside = list(walk([statement]))
            leaves = escapes([statement]) or any(isinstance(each, Barrier) for each in inside)
            touched = [x.storage for x in inside if isinstance(x, Access) and not _passes(x, runs.get(x.storage, []))]
            for storage in list(runs) if leaves or isinstance(statement, ENDINGS) else touched:
                close(storage)
    for storage in list(runs):
        close(storage)
    return found


def _is_spaced(store: Store, steps: Steps) -> bool:
    offset = store.args[0]
    return store.storage.space != "private" and not (steps.is_dense(offset) and offset in steps.doubtful)


def _passes(access: Access, waiting: list[Store]) -> bool:
    """Whether this is a load of another field than some stores set."""
    return isinstance(access, Load) and all(_distance(access, each) for each in waiting)


def _distance(one: Access, other: Access) -> int | None:
    """In elements, if they are fields of one record."""
    terms = terms_of((one.args[0], 1), (other.args[0], -1))
    return terms.get(None, 0) if one.type is other.type and terms.keys() <= {None} else None
