"""Data that stays on the device, and the ways in which iterations cooperate.

Each algorithm is written once, as ordinary loop bodies that `Engine.run` compiles for any back end.
"""
