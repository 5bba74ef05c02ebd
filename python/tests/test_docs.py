"""Runs the examples of the manual, and follows its links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def files(tmp_path):
    """Those that the examples name."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(30, 30)), rng.normal(size=30)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    np.savetxt(tmp_path / "b.csv", b)
    np.savetxt(
        tmp_path / "a.mtx", a.ravel(), header="%MatrixMarket matrix array real general\n30 30", comments=""
    )
    rows = "".join(f"ad{row % 7},{row % 3 // 2}\n" for row in range(300))
    for name in ["clicks.csv", "new.csv"]:
        (tmp_path / name).write_text("ad,click\n" + rows)
    return tmp_path


def examples(page):
    """Lines that build, install, benchmark or launch are for .ci/run and its scripts to try."""
    commands = [
        line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("halfstep ")
    ]
    return commands, blocks(page, "python")


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, files):
    commands, code = examples(page)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", "\n".join(commands).replace(" && ", "\n")],
        cwd=files,
        env={**os.environ, "PATH": path},
        check=True,
    )
    subprocess.run([sys.executable, "-c", "\n".join(code)], cwd=files, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings], anchor
