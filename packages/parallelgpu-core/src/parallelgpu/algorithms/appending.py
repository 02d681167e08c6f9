"""A buffer that iterations add to."""

import operator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..errors import CapacityError
from ..runtime.engine import Engine
from . import atomic
from .buffers import Buffer, empty, zeros


class AppendBuffer:
    """Holds what a loop appends, in no particular order."""

    def __init__(self, engine: Engine, dtype: DTypeLike, capacity: int) -> None:
        self.dtype, self.capacity = np.dtype(dtype), operator.index(capacity)
        self._items, self._wanted = empty(engine, self.capacity, dtype), zeros(engine, 1, np.int64)

    def __repr__(self) -> str:
        state = "closed" if self._items.closed else f"{self._wanted[0]:,} of {self.capacity:,}"
        return f"<AppendBuffer {self.dtype}, {state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def try_append(self, value: Any) -> int:
        """The value's slot, or -1 if there is no room."""
        slot = int(atomic.add(self._wanted, 0, 1))
        if slot >= len(self._items):
            return -1
        self._items[slot] = value
        return slot

    def append(self, value: Any) -> None:
        self.try_append(value)

    def view(self) -> Buffer:
        """The values so far, where they are. Raises CapacityError if any found no room."""
        wanted = self._wanted.to_array().item()
        if wanted > self.capacity:
            raise CapacityError(
                f"the append buffer has a capacity of {self.capacity}, but needed {wanted}. "
                "Make a larger one, or use gpu.collect(), which needs no capacity."
            )
        return self._items[:wanted]  # type: ignore[no-any-return]

    def to_array(self) -> NDArray[Any]:
        return self.view().to_array()

    def reset(self) -> None:
        """Empties the buffer, and forgets any overflow."""
        self._wanted.copy_from(np.zeros(1, np.int64))

    def close(self) -> None:
        self._items.close()
        self._wanted.close()
