"""What Python's operators, builtins, `math` and NumPy mean. Importing a module enters its rules in the table."""

from . import arrays, builtins, complexes, iterables, lists, maths, objects, operators, tuples, ufuncs

__all__ = ["arrays", "builtins", "complexes", "iterables", "lists", "maths", "objects", "operators", "tuples", "ufuncs"]
