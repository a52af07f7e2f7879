"""Runs the blocks of the docs that are fenced as ```sh run or ```python run.

A page's blocks run in order, in one folder and with one set of Python variables. The tutorial
starts with nothing, and any other page with what docs_start.py leaves: net.pt2, photos/,
labels.csv, model, x, y and batches.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

BLOCK = re.compile(r"^```(\w+) run\n(.*?)^```$", re.M | re.S)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
START = Path(__file__).with_name("docs_start.py")

# Vitis AI's names, as if python/compat were installed.
COMPAT = "".join(
    f"""{name}() {{ python -c 'from dpuforge_compat.{name} import *; exit(main())' "$@"; }}\n"""
    for name in ("vai_c_xir", "xdputil")
)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, runpy.run_path(str(START))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_commands_run(page, start, tmp_path, monkeypatch):
    variables = {"__name__": "__main__"}
    if page.name != "tutorial.md":
        shutil.copytree(start[0], tmp_path, dirs_exist_ok=True)
        variables = start[1] | variables
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python/compat"), prepend=os.pathsep)
    for language, code in BLOCK.findall(page.read_text()):
        assert language in ("sh", "python")
        if language == "sh":
            subprocess.run(
                ["bash", "-eo", "pipefail", "-c", COMPAT + code], check=True, timeout=300
            )
        else:
            exec(compile(code, page.name, "exec"), variables)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
