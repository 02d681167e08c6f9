"""Accesses that are contiguous from row to row of a tile, as in `out[r, c] = a[c, r]`, are transposed in registers."""

from parallelgpu.ir import Access, Kernel, Load, Store, Value, walk

from .assembly import Function, Reg, indices, ramp
from .counting import terms_of
from .lines import WIDEST_STEP, Steps
from .tile import Layout
from .uniformity import LANES, ROWS


def find_row_steps(kernel: Kernel, shapes: dict[Value, int], steps: Steps) -> dict[Access, int]:
    """The accesses that are far apart along the lanes but close from row to row, and by how many elements."""
    found: dict[Access, int] = {}
    for each in walk(kernel.body):
        if isinstance(each, Load | Store) and shapes[offset := each.args[0]] == LANES | ROWS:
            match [(term, step) for term, step in terms_of((offset, 1)).items() if term and shapes[term] & ROWS]:
                case [(term, step)] if term in kernel.indices and abs(step) <= WIDEST_STEP:
                    if each.storage.space == "global" and not steps.is_dense(offset):
                        found[each] = step
    return found


def is_transposed(layout: Layout, row_step: int) -> bool:
    return row_step == 1 and 4 <= layout.rows <= layout.lanes


def transpose(code: Function, rows: list[Reg], side: int = 0) -> list[Reg]:
    """Of each square in some vectors, by default the largest. Swaps the off-diagonal quarters of ever smaller ones."""
    lanes, distance = rows[0].lanes, side or len(rows)
    while distance := distance // 2:
        upper = indices([lanes + k - distance if k & distance else k for k in range(lanes)])
        lower = indices([lanes + k if k & distance else k + distance for k in range(lanes)])
        pairs = [(rows[k & ~distance], lower if k & distance else upper, rows[k | distance]) for k in range(len(rows))]
        rows = [code.shuffle(*each) for each in pairs]
    return rows


def load_square(code: Function, element: str, addresses: list[Reg]) -> list[Reg]:
    """The columns, from the address of each row. Loading by halves does the first swap, and crosses fewer lines."""
    half = len(addresses) // 2
    pairs = [(addresses[row], addresses[row + half], start) for start in (0, half) for row in range(half)]
    halves = [[code.load(element, half, code.address(element, at, start)) for at in pair] for *pair, start in pairs]
    return transpose(code, [code.join(pair) for pair in halves], half)


def load_columns(code: Function, element: str, count: int, addresses: list[Reg]) -> list[Reg]:
    """A vector for each of `count` rows. Each lane's elements follow one another from its address."""
    vectors = [code.load(element, count, address) for address in addresses]
    return transpose(code, [code.join(vectors[first::count]) for first in range(count)])


def store_columns(code: Function, rows: list[Reg], addresses: list[Reg]) -> None:
    count, columns = len(rows), transpose(code, rows)
    for lane, address in enumerate(addresses):
        code.store(address, code.shuffle(columns[lane % count], ramp("i32", lane - lane % count, count)))
