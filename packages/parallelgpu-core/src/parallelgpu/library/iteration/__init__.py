"""Iterators, and the functions that take any iterable."""
