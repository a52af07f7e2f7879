"""Rules about the source tree."""

import json
import os
import re

import pytest
from helpers import ROOT, run

USES = {
    "base": [],
    "xir": ["base"],
    "dpu": ["base"],
    "op_registry": ["xir", "dpu"],
    "passes": ["op_registry"],
    "vision": ["op_registry"],
    "frontend": ["passes", "vision"],
    "runtime": ["vision"],
    "data": ["runtime"],
    "quantizer": ["passes", "runtime"],
    "compiler": ["passes", "runtime"],
    "inspector": ["compiler", "quantizer"],
    "steps": ["compiler", "data", "frontend", "quantizer"],
}


def reachable(folder):
    return {folder}.union(*map(reachable, USES[folder]))


@pytest.mark.parametrize("folder", USES)
def test_a_library_includes_only_what_it_may_use(folder):
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc")]
    assert sources
    for path in sources:
        text = path.read_text()
        assert set(re.findall(r'#include "(\w+)/', text)) <= reachable(folder), path
        if "runtime/sim/simulator/" in text:
            assert path.parent.name in ("sim", "simulator", "self_test"), path
        assert not re.search(r"#include <(torch|ATen|opencv2|gflags)/", text), path


STAGES = {
    "compiler": ["partition", "lower", "schedule", "codegen", "estimate"],
    "quantizer": ["statistics", "prepare", "positions", "equalize", "apply", "tune", "mend"],
}


@pytest.mark.parametrize("folder", STAGES)
def test_a_stage_includes_only_those_before_it(folder):
    stages = STAGES[folder]
    assert {path.name for path in (ROOT / folder).iterdir() if path.is_dir()} == set(stages)
    for index, stage in enumerate(stages):
        for path in (ROOT / folder / stage).iterdir():
            included = re.findall(rf'#include "{folder}/(\w+)', path.read_text())
            assert set(included) <= set(stages[: index + 1]), path


def test_no_test_file_is_imported():
    for path in (ROOT / "tests").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) test_", path.read_text(), re.MULTILINE), path


def test_nothing_aborts():
    for folder in [*USES, "cli", "python/bindings"]:
        for path in (ROOT / folder).rglob("*.cc"):
            assert not re.search(r"\b(CHECK\w*|assert|abort|exit)\(|FATAL", path.read_text()), path


def test_the_operator_page_is_what_the_program_prints():
    page = (ROOT / "docs/operators.md").read_text()
    assert page == run("dpuforge", "ops", "--markdown").stdout, "run `make docs`"


def test_no_operator_is_known_by_a_part_of_its_type():
    part = re.compile(r"\b(op\w*|def)(\.|->)type(\(\))?\.(starts_with|ends_with|r?find|substr)\(")
    for folder in [*USES, "cli", "python/bindings"]:
        for path in (ROOT / folder).rglob("*.cc"):
            assert not part.search(path.read_text()), path


@pytest.mark.parametrize("name", ["positions/solver.cc", "equalize/channel_ties.cc"])
def test_the_solver_and_the_channel_ties_name_no_operator(name):
    types = {op["type"] for op in json.loads(run("dpuforge", "ops", "--json").stdout)["operators"]}
    text = (ROOT / "quantizer" / name).read_text()
    assert "conv2d" in types
    assert not types & set(re.findall(r'"([^"\n]*)"', text))


def test_the_host_backend_names_int8_operators_in_one_table():
    text = "".join(path.read_text() for path in (ROOT / "runtime/host").iterdir())
    rest, tables = re.subn(r"kTunedKernels =[^;]*;", "", text)
    assert tables == 1
    assert '-fix"' not in rest


@pytest.mark.parametrize("target", ["demo", "test"])
def test_make_leaves_the_active_environment_alone(target):
    def commands(*settings):
        environment = {"PATH": os.defpath, "VIRTUAL_ENV": "/active"}
        return run("make", "--dry-run", target, *settings, cwd=ROOT, env=environment).stdout

    assert f'"{ROOT}/.venv/bin/python" -m pip' in commands()
    assert "/active" not in commands()
    assert '"/given/bin/python" -m pip' in commands("VENV=/given")
