"""What Python's operators, builtins, `math` and NumPy mean. Importing a module enters its rules in the table."""

from importlib import import_module
from pkgutil import walk_packages

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
