"""Every Python example in the README and the manual runs. The examples of one page share their names."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("samples/*.md"), *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S))


def run_page(page, backend, folder):
    (script := folder / "example.py").write_text(examples(page), encoding="utf-8")
    environment = os.environ | {"PARALLELGPU_BACKEND": backend}
    done = subprocess.run([sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


# The page on Dask runs with the cluster's tests.
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p.stem != "cluster"], ids=lambda page: page.stem)
def test_examples_run(page, backend, tmp_path):
    run_page(page, backend, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
