"""Holds the worked example of docs/compiler.md to what the programs print and write."""

import json
import os
import re
import struct
import sys
from pathlib import Path

import pytest
from helpers import ROOT, run

PAGE = (ROOT / "docs/compiler.md").read_text()


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Runs the page's blocks: their folder, their variables, and what each command printed."""
    folder, variables, printed = tmp_path_factory.mktemp("example"), {}, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        for language, code in re.findall(r"^```(\w+) run\n(.*?)^```$", PAGE, re.M | re.S):
            if language == "python":
                exec(compile(code, "compiler.md", "exec"), variables)
            else:
                printed[code] = run("bash", "-eo", "pipefail", "-c", code).stdout
    return folder, variables, printed


@pytest.mark.parametrize("step", ["=layers", "=segments", "=banks", "=tasks", "disasm"])
def test_the_page_shows_what_is_printed(example, step):
    [(code, text)] = [item for item in example[2].items() if step in item[0]]
    assert PAGE.split(f"{code}```\n\n```text\n")[1].split("```")[0] == text


def test_the_positions_are_the_quantizers(example):
    folder, variables, _ = example
    info = json.loads((folder / "conv/quant_info.json").read_text())
    rows = re.findall(r"^\| `(\S+)` \| (\d+) \| ([\d.]+) \| (\d+) \|$", PAGE, re.M)
    assert {name: [[8, int(p)]] for name, p, _, _ in rows} == info["output"] | info["param"]
    for _, position, value, integer in rows:
        assert round(float(value) * 2 ** int(position)) == int(integer)
    assert float(rows[-1][2]) == round(variables["block"](variables["maps"]).max().item(), 2)


def test_the_words_are_in_the_file(example):
    words = [int(word, 16) for word in re.search(r"```hex\n(.*)\n", PAGE)[1].split()]
    assert struct.pack("<5I", *words) in (example[0] / "conv_B512.xmodel").read_bytes()


def test_an_unknown_stage_is_a_wrong_call():
    result = run("dpuforge", "compile", "no.xmodel", "--target=B512", "--dump=rows", code=2)
    assert "the stages are layers, segments, banks, tasks" in result.stderr
