"""Python's numbers and NumPy's scalars, `math` and `cmath`."""
