"""How a kernel leaves the failure record of lowest rank in `status`, although no thread ever waits for another.

`status` starts as zeros. Its 64-bit words are the lowest rank so far (inverted), a count of tickets, and each half of
each further word of the record. A thread that has the lowest rank so far takes a ticket, and goes on only if it still
has. So of all that go on, the one with the lowest rank has the highest ticket. Each half word is stored under its
ticket by an atomic maximum, and that thread's halves prevail whatever the order.
"""

from collections.abc import Iterator, Sequence

from ...ir import U32, U64
from .expressions import Expressions


def status_bytes(record_length: int) -> int:
    return 16 * record_length


def report_failure(spell: Expressions, record_length: int) -> Iterator[str]:
    """The lines of C that offer the record in the variables `word0`, `word1` and so on."""

    def raise_to(index: int, value: str) -> str:
        return spell.atomic("max", U64, f"status + {index}", value)

    yield f"if ({raise_to(0, '~word0')} <= ~word0) {{"
    yield f"  {spell.dialect.fence};"
    yield f"  u64 ticket = {spell.atomic('add', U64, 'status + 1', '1')} << 32;"
    yield f"  {spell.dialect.fence};"
    yield f"  if ({raise_to(0, '0')} == ~word0) {{"
    for k in range(1, record_length):
        yield f"    {raise_to(2 * k, f'(ticket | (u32)word{k})')};"
        yield f"    {raise_to(2 * k + 1, f'(ticket | (word{k} >> 32))')};"
    yield "  }"
    yield "}"


def read_status(status: Sequence[int]) -> list[int] | None:
    inverse_rank, tickets, *halves = status
    if not tickets:
        return None
    words = [U32.wrap(low) | U32.wrap(high) << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)]
    return [U64.high - inverse_rank, *words]
