"""Writes docs/supported.md from the compiler's table of rules: `python tools/supported.py`."""

import itertools
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from parallelgpu.frontend.rules import RULES, Rule
from parallelgpu.library.keyed import local_dicts, local_sets
from parallelgpu.library.primitives import constant_only
from parallelgpu.library.sequences import deques

PAGE = Path(__file__).resolve().parents[1] / "docs" / "supported.md"
MODULES = (
    *("builtins", "math", "cmath", "operator", "bisect", "heapq", "itertools", "functools", "collections"),
    *("dataclasses", "numpy", "numpy.linalg"),
)
CLASSES: dict[str, tuple[type, ...]] = {
    **{cls.__name__: (cls,) for cls in (int, float, complex, tuple, list, str, bytes)},
    "NumPy scalars": (np.generic, np.number, np.int64, np.float32),
    "numpy.ndarray": (np.ndarray,),
}
LOCAL = local_dicts.Dict, local_dicts.DefaultDict, local_dicts.Counter, local_sets.Set, deques.Deque

INTRODUCTION = """\
# What a loop body may call

`tools/supported.py` makes this page from the compiler's table of rules. [The language](language.md) covers statements,
your own functions and classes, and the limits. A call or an argument that is not supported raises `CompileError`
before anything runs.

Python's operators work on these types as they do outside a loop. A few, such as `+` on Counters, `==` on ranges and
`-` with a captured set on its left, raise `CompileError`. A method of `str` or `bytes` that is not listed works where
the text and the arguments are constants.
"""


def _is_public(name: str, rule: Rule) -> bool:
    return not name.startswith("_") and getattr(rule.function, "func", None) is not constant_only


def entries() -> dict[Hashable, tuple[str, Rule]]:
    """The name and the rule for each (heading, name) of the page."""
    found: dict[Hashable, tuple[str, Rule]] = {}
    for module in MODULES:
        for name, thing in vars(__import__(module, fromlist=["_"])).items():
            is_own = module.startswith("numpy") or str(getattr(thing, "__module__", "")).lstrip("_") == module
            if callable(thing) and isinstance(thing, Hashable) and thing in RULES and is_own:
                # NumPy's other names for one object depend on its version and on the platform.
                is_alias = isinstance(thing, type) and module == "numpy" and not name.rstrip("_")[-1].isdigit()
                if _is_public(name, RULES[thing]) and not (is_alias and name != "bool_"):
                    found[module, name] = f"{module}.{name}", RULES[thing]
    for heading, classes in CLASSES.items():
        for key, rule in RULES.items():
            if (
                isinstance(key, tuple)
                and key[0] in classes
                and any(hasattr(cls, key[1]) for cls in classes)
                and _is_public(key[1], rule)
            ):
                found[heading, key[1]] = f"{heading}.{key[1]}", rule
    return found


def _table(title: str, column: str, rows: dict[str, Any]) -> str:
    lines = [f"| {heading} | {', '.join(f'`{name}`' for name in sorted(names))} |" for heading, names in rows.items()]
    return "\n".join([f"\n## {title}\n", f"| {column} | Names |", "|---|---|", *lines, ""])


def page() -> str:
    names = {heading: [name for _, name in keys] for heading, keys in itertools.groupby(entries(), lambda key: key[0])}  # type: ignore[index]
    local = {
        cls.stands_for.__name__: [name for name in dir(cls) if name[0] != "_" and hasattr(cls.stands_for, name)]
        for cls in LOCAL
    }
    return (
        INTRODUCTION
        + _table("Functions and classes", "Module", {module: names[module] for module in MODULES})
        + _table("Methods and attributes", "Type", {heading: names[heading] for heading in CLASSES})
        + _table("Methods of collections that the body makes", "Type", local)
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
