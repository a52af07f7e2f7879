"""Real files from other people's tools."""

import csv
import os
import sys

import numpy as np
import onnxruntime as ort
import pytest
from helpers import assert_matches, run, snr_db
from PIL import Image
from tflite_models import LiteRt

import dpuforge
import vart
import xir

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def photographs(shared, split, height, width):
    with open(shared / "images/labels.csv") as table:
        files = [row["file"] for row in csv.DictReader(table) if row["split"] == split]
    pictures = (Image.open(shared / "images" / file).convert("RGB") for file in files)
    return np.stack([x.resize((width, height), Image.BILINEAR) for x in pictures])[:, None]


def deployed(shared, name, folder, *flags):
    data = f"--data={shared}/images", f"--labels={shared}/images/labels.csv", "--split=calib"
    output = folder / "dpu.xmodel"
    flags = *data, "--subset_len=32", "--target=kv260", f"--output={output}", *flags
    run("dpuforge", "deploy", shared / "samples" / name, *flags)
    return dpuforge.Session(output, "host")


@pytest.mark.parametrize(
    ("name", "with_data"),
    [
        ("tiny.vww_96_float.tflite", True),
        ("tiny.vww_96_int8.tflite", True),
        ("tiny.vww_96_int8.tflite", False),
        ("tiny.vww_96_int8.tf2onnx.onnx", True),
    ],
)
def test_visual_wake_words_agree_with_litert(shared, name, with_data, tmp_path):
    if with_data:
        session = deployed(shared, name, tmp_path)
    else:
        dpuforge.compile(shared / "samples" / name, "kv260", tmp_path / "dpu.xmodel")
        session = dpuforge.Session(tmp_path / "dpu.xmodel", "host")
    assert len(session.dpu_subgraphs) == 1
    pixels = photographs(shared, "eval", 96, 96)
    inputs = (pixels ^ 128).view(np.int8) if "int8" in name else pixels / np.float32(255)
    theirs = LiteRt(shared / "samples" / name.replace("tf2onnx.onnx", "tflite"))
    assert np.mean([session(x).argmax() == theirs(x).argmax() for x in inputs]) >= 0.95


def test_a_keras_file_deploys_in_one_command(shared, tmp_path):
    session = deployed(shared, "tiny.resnet.h5", tmp_path, "--divisor=1")
    assert len(session.dpu_subgraphs) == 1
    dpuforge.convert(shared / "samples/tiny.resnet.h5", tmp_path / "float.xmodel")
    exact = dpuforge.Session(tmp_path / "float.xmodel")
    inputs = photographs(shared, "eval", 32, 32).astype(np.float32)
    assert np.mean([session(x).argmax() == exact(x).argmax() for x in inputs]) >= 0.9


@pytest.mark.parametrize(
    ("name", "subgraphs", "least_db"),
    [
        ("OpenSeeFace.mnv3_detection_opt.onnx", 4, 12),
        ("qonnx.quant_model.onnx", 1, 25),
        ("zerodce_on_zcu104.ZeroDCEQ_int.onnx", 1, 25),
    ],
)
def test_onnx_files_deploy(shared, name, subgraphs, least_db, tmp_path):
    session = deployed(shared, name, tmp_path)
    assert len(session.dpu_subgraphs) == subgraphs
    dpuforge.convert(shared / "samples" / name, tmp_path / "float.xmodel")
    exact = dpuforge.Session(tmp_path / "float.xmodel")
    pixels = photographs(shared, "eval", *session.inputs[0].shape[2:])[:4]
    inputs = np.moveaxis(pixels, -1, 2) / np.float32(255)
    assert snr_db(*(np.array([s(x) for x in inputs]) for s in (session, exact))) > least_db


def test_a_model_that_is_only_post_processing(shared, tmp_path):
    path = shared / "samples/depthai_yunet.postproc_yunet_top50_180x320.onnx"
    theirs, random = ort.InferenceSession(path), np.random.default_rng(0)
    inputs = {x.name: random.random(x.shape, np.float32) for x in theirs.get_inputs()}
    dpuforge.deploy(path, [tuple(inputs.values())], "kv260", tmp_path / "dpu.xmodel")
    ours = dpuforge.Session(tmp_path / "dpu.xmodel")(*inputs.values())
    assert_matches(ours, theirs.run(None, inputs)[0], 1e-5)


def noise_for(session):
    return 200 * np.random.default_rng(0).random(session.inputs[0].shape, np.float32) - 100


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("XILINX-DPUxYOLO.CNN_int", "XILINX-DPUxYOLO.CNN_int"),
        ("aibox-reid.refinedet_pruned_0_96", "aibox-reid.refinedet_pruned_0_96"),
        ("densebox.isa0", "densebox.isa1"),
    ],
)
def test_xmodels_run_and_compile(shared, name, twin, tmp_path):
    path = shared / "samples" / f"{name}.xmodel"
    theirs = dpuforge.Session(shared / "samples" / f"{twin}.xmodel", "sim")
    x = noise_for(theirs) / (100 if name.endswith("_int") else 1)
    report = dpuforge.compile(path, "kv260", tmp_path / "dpu.xmodel")
    assert len(report.dpu_subgraphs) == 1
    for file, backend in ((path, "host"), (path, "sim"), (tmp_path / "dpu.xmodel", "sim")):
        assert_matches(dpuforge.Session(file, backend)(x), theirs(x), tolerance=0)


def test_isa0_is_inspected_and_runs_through_vart(shared):
    paths = [shared / f"samples/densebox.isa{number}.xmodel" for number in (0, 1)]
    assert "compiled for ISA0" in run("dpuforge", "inspect", paths[0]).stdout
    x = noise_for(dpuforge.Session(paths[0], "host")).astype(np.int8)
    results = []
    for path in paths:
        graph = xir.Graph.deserialize(str(path))
        children = graph.get_root_subgraph().toposort_child_subgraph()
        (subgraph,) = (child for child in children if child.get_attr("device") == "DPU")
        runner = vart.Runner.create_runner(subgraph, "run")
        outputs = {y.name: np.zeros(y.dims, np.int8) for y in runner.get_output_tensors()}
        runner.wait(runner.execute_async([x], list(outputs.values())))
        results.append(outputs)
    assert all(values.any() for values in results[0].values())
    np.testing.assert_equal(*results)


def test_tflite_needs_no_framework_and_keras_names_the_command(shared, tmp_path):
    for package in ("torch", "tensorflow", "keras", "ai_edge_litert"):
        with open(tmp_path / "sitecustomize.py", "a") as script:
            script.write(f"__import__('sys').modules['{package}'] = None\n")
    options = {"env": {**os.environ, "PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}
    script = "import dpuforge, sys; dpuforge.compile(sys.argv[1], 'kv260', 'dpu.xmodel')"
    run(sys.executable, "-c", script, shared / "samples/tiny.vww_96_int8.tflite", **options)
    assert "CONV" in run("dpuforge", "disasm", tmp_path / "dpu.xmodel").stdout
    refusal = run("dpuforge", "convert", shared / "samples/tiny.resnet.h5", code=1, **options)
    assert "pip install 'dpuforge[tensorflow]'" in refusal.stderr
