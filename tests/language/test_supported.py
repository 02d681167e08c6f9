"""Every row of docs/supported.md gives plain Python's answer, and the page is current."""

import importlib.util
from pathlib import Path

import pytest
from examples import APPROXIMATE, EXACT, REGROUPED
from expressions import check

from parallelgpu.frontend.compiler import Compiler
from parallelgpu_cpu import jit, planner

ROOT = Path(__file__).parents[2]
GROUPS = {
    name: (text, ulp)
    for groups, ulp in ((EXACT, 0), (APPROXIMATE, 4), (REGROUPED, 64))
    for name, text in groups.items()
}
# These reach each operation of the IR. The other groups add nothing that depends on the back end.
ARITHMETIC = {"operators", "builtins", "math", "numpy_scalars", "ufuncs", *APPROXIMATE}


@pytest.fixture(scope="module")
def table():
    spec = importlib.util.spec_from_file_location("supported", ROOT / "tools" / "supported.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def reached():
    """The rules that each group's compilation has followed."""
    return {}


def run_group(gpu, name, reached):
    follow, rules = Compiler._follow, reached.setdefault(name, set())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Compiler, "_follow", lambda c, rule, *rest: rules.add(rule) or follow(c, rule, *rest))
        if name not in ARITHMETIC:  # plain scalar code compiles soonest
            patch.setattr(planner.Planner, "layouts", lambda _, extents, axes: [planner.Layout(axes[0])])
            patch.setattr(jit, "Module", lambda text, *_, module=jit.Module: module(text))
        check(gpu, *GROUPS[name])


@pytest.mark.parametrize("name", GROUPS)
def test_examples_agree_with_python(gpu, name, reached):
    run_group(gpu, name, reached)


def test_examples_reach_every_row(gpu, table, reached):
    for name in GROUPS.keys() - reached.keys():
        run_group(gpu, name, reached)
    followed = set().union(*reached.values())
    assert [name for name, rule in table.entries().values() if rule not in followed] == []


def test_page_is_current(table):
    assert (ROOT / "docs" / "supported.md").read_text("utf-8") == table.page(), "run tools/supported.py"
