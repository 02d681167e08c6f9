"""Tuples, lists, ranges, deques and buffers."""
