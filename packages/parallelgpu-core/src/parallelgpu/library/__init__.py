"""What Python's operators, builtins, `math` and NumPy mean. Importing a module enters its rules in the table."""

from . import (  # noqa: F401
    array_reductions,
    arrays,
    builtins,
    captured,
    cmaths,
    iterables,
    linear_algebra,
    lists,
    maths,
    objects,
    printing,
    sorting,
    stdlib,
    strings,
    tables,
)
