"""Names from files reach the terminal as text, whoever prints them."""

import json
import os
import re
import subprocess
import sys
import warnings

import numpy as np
import onnx
import pytest
from helpers import ROOT, program_path
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import dpuforge
from dpuforge import _core

NAME = "é\x1b[31m\x07\r\x7f\x9b日"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
DATA = NAME + os.fsdecode(b"\x9b\xff.npy")
LINES = f"{NAME}\nforged"


def printed(program, *arguments, code=0, **options):
    done = subprocess.run([program_path(program), *arguments], capture_output=True, **options)
    assert done.returncode == code, done.stderr
    return done.stdout.decode(), done.stderr.decode()  # Both must be UTF-8.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terminal")
    nodes = [
        helper.make_node("Conv", [f"{NAME}x", "w"], ["c"], name=f"{NAME}\nforged conv"),
        helper.make_node("Tanh", ["c"], [f"{NAME}y"], name=f"{NAME}\nforged tanh"),
    ]
    ports = [
        [helper.make_tensor_value_info(NAME + name, 1, shape)]
        for name, shape in (("x", [1, 3, 8, 8]), ("y", None))
    ]
    weights = [numpy_helper.from_array(np.full((4, 3, 3, 3), 1 / 32, "f4"), "w")]
    graph = helper.make_graph(nodes, NAME, *ports, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, folder / "m.onnx")
    x = np.random.default_rng(0).normal(size=(2, 3, 8, 8)).astype("f4")
    np.save(folder / DATA, x)
    np.save(folder / f"{LINES}.npy", x * np.nan)
    dpuforge.quantize(folder / "m.onnx", [x], output=folder / "q.xmodel")
    dpuforge.compile(folder / "q.xmodel", "kv260", folder / "c.xmodel")
    return folder


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["dpuforge", "convert", "m.onnx", f"--output={NAME}.xmodel"], 0),
        (
            [
                "dpuforge",
                "deploy",
                "m.onnx",
                f"--data={DATA}",
                "--target=kv260",
                "--output=d.xmodel",
            ],
            0,
        ),
        (["dpuforge", "profile", "c.xmodel"], 0),
        (["dpuforge", "disasm", "c.xmodel"], 0),
        (["dpuforge", "inspect", "c.xmodel", "--verbose"], 0),
        (["dpuforge", "profile", DATA], 1),
        (["dpuforge", "convert", "m.onnx", f"--output={LINES}.xmodel"], 0),
        (["dpuforge", "quantize", "m.onnx", f"--data={DATA}", f"--output_dir={LINES}"], 0),
        (["dpuforge", "compile", "q.xmodel", "--target=kv260", f"--output={LINES}.xmodel"], 0),
        (["dpuforge", "inspect", "c.xmodel", f"--report={LINES}.html"], 0),
        (["dpuforge", "profile", f"{LINES}.absent"], 1),
        (["dpuforge-run", "c.xmodel", "--verify", "--backend=sim", f"{LINES}.npy"], 1),
        (["dpuforge-run", "c.xmodel", DATA], 0),
        (["dpuforge-run", "c.xmodel", "--benchmark", "--count=2"], 0),
    ],
)
def test_the_programs_print_text(folder, command, code):
    text = "".join(printed(*command, code=code, cwd=folder))
    assert "[31m" in text
    assert CONTROL.findall(text) == []
    assert "\nforged" not in text


def test_json_keeps_a_name_without_printing_its_control_characters(folder):
    text, _ = printed("dpuforge", "profile", "c.xmodel", "--json", cwd=folder)
    assert CONTROL.findall(text) == []
    (subgraph,) = json.loads(text)["dpu_subgraphs"]
    assert any(NAME in layer["name"] for layer in subgraph["layers"])


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("vai_c_xir", ["-x", "q.xmodel", "-a", "kv260", "-o", NAME], 0),
        ("xdputil", ["xmodel", "c.xmodel", "-l"], 0),
        ("xdputil", ["run", "c.xmodel", DATA], 1),
        ("xdputil", ["query", NAME], 2),
    ],
)
def test_the_drop_in_tools_print_text(folder, tool, arguments, code):
    script = f"from dpuforge_compat.{tool} import main; raise SystemExit(main())"
    paths = [*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT / "python/compat")]
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    text = "".join(printed(sys.executable, "-c", script, *arguments, code=code, **options))
    assert "[31m" in text
    assert CONTROL.findall(text) == []


def test_reports_warnings_and_errors_in_python_are_text(folder):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        texts = [str(dpuforge.compile(folder / "q.xmodel", "kv260", folder / "again.xmodel"))]
    session = dpuforge.Session(folder / "c.xmodel", "host")
    for fault in (session, lambda: session(np.zeros(2)), lambda: dpuforge.Session(folder / DATA)):
        with pytest.raises(dpuforge.Error) as caught:
            fault()
        texts.append(str(caught.value))
    assert all("[31m" in text for text in texts)
    assert CONTROL.findall("".join([*texts, *(str(w.message) for w in said)])) == []


@given(st.text(st.characters(codec="utf-8")))
def test_only_control_characters_change(text):
    assert _core.printable(text) == CONTROL.sub(" ", text)
