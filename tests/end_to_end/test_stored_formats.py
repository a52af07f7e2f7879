"""Every release's files keep their meaning. As a script, this stores those of the present one."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import ROOT, assert_matches, run, snr_db
from onnx import helper, numpy_helper
from onnx_models import onnx_model

import dpuforge

STORE = ROOT / "tests/formats"
TEST_MODE = ("quantize", "net.onnx", "--quant_mode=test")


@pytest.fixture(params=sorted(STORE.glob("*")), ids=lambda path: path.name)
def samples(request, tmp_path, monkeypatch):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return np.load("x.npy")


def test_the_float_model_computes_the_same(samples):
    assert_matches(dpuforge.Session("net.xmodel")(samples), np.load("float/y.npy"), 1e-5)


def test_quantized_and_compiled_models_give_the_same_bytes(samples):
    dpuforge.compile("plain/net_int.xmodel", "B512", "new.xmodel")
    dpuforge.compile("net_kv260.xmodel", "B1600", "again.xmodel")
    for model in ("plain/net_int", "net_kv260", "new", "again"):
        for backend in ("host", "sim"):
            result = dpuforge.Session(f"{model}.xmodel", backend)(samples)
            assert_matches(result, np.load("plain/y.npy"), 0)


def test_tuned_parameters_give_the_same_bytes(samples):
    run("dpuforge", *TEST_MODE, "--output_dir=tuned")
    assert_matches(dpuforge.Session("tuned/net_int.xmodel")(samples), np.load("tuned/y.npy"), 0)


def test_a_calibration_keeps_the_layers_that_it_was_made_for(samples):
    """Later releases may take other layers to the DPU."""
    run("dpuforge", *TEST_MODE, "--output_dir=.", cwd="curves")
    assert_matches(dpuforge.Session("curves/net_int.xmodel")(samples), np.load("curves/y.npy"), 0)


def test_a_calibration_still_quantizes_the_model(samples):
    """It fixes the positions. How weights are rounded to them may improve."""
    run("dpuforge", *TEST_MODE, "--output_dir=plain")
    real, stored = np.load("float/y.npy"), np.load("plain/y.npy")
    assert (
        snr_db(dpuforge.Session("plain/net_int.xmodel")(samples), real) > snr_db(stored, real) - 1
    )


def test_the_runner_prints_and_writes_the_same(samples):
    assert run("dpuforge", "disasm", "net_kv260.xmodel").stdout == Path("net_kv260.s").read_text()
    run("dpuforge-run", "net_kv260.xmodel", "x.npy", "--output_dir=.", "--trace=new.json")
    assert Path("y.npy").read_bytes() == Path("plain/y.npy").read_bytes()

    def kinds(path):
        return {
            (e["ph"], e.get("cat"), *sorted(e)) for e in json.loads(path.read_text())["traceEvents"]
        }

    assert kinds(Path("new.json")) >= kinds(Path("trace.json"))


def random_weights(generator, shapes):
    return [
        numpy_helper.from_array(generator.normal(0, 0.3, shape).astype(np.float32), name)
        for name, shape in shapes.items()
    ]


def store_curves(folder):
    """A SiLU, a hard swish, a gate from a dense layer, and a tiny layer between CPU steps."""
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 1, 1), "w3": (8, 8), "w4": (6, 8, 3, 3)}
    weights = random_weights(np.random.default_rng(1), {**shapes, "w5": (1, 6, 1, 1)})
    weights.append(numpy_helper.from_array(np.array([2, 3]), "axes"))
    steps = [
        ("Conv", "x w1", "a"),
        ("Sigmoid", "a", "b"),
        ("Mul", "a b", "silu"),
        ("Conv", "silu w2", "c"),
        ("HardSwish", "c", "swish"),
        ("GlobalAveragePool", "swish", "d"),
        ("Flatten", "d", "e"),
        ("MatMul", "e w3", "f"),
        ("HardSigmoid", "f", "g"),
        ("Unsqueeze", "g axes", "gate"),
        ("Mul", "swish gate", "h"),
        ("Conv", "h w4", "i"),
        ("Abs", "i", "j"),
        ("Conv", "j w5", "k"),
        ("Neg", "k", "l"),
        ("Floor", "l", "m"),
        ("Add", "k m", "y"),
    ]
    nodes = [helper.make_node(kind, inputs.split(), [result]) for kind, inputs, result in steps]
    folder.mkdir()
    onnx.save(onnx_model(nodes, (1, 3, 8, 8), weights), folder / "net.onnx")
    for command in (
        "dpuforge quantize net.onnx --quant_mode=calib --data=../x.npy --output_dir=. --finetune",
        f"dpuforge {' '.join(TEST_MODE)} --output_dir=.",
        "dpuforge-run net_int.xmodel ../x.npy --output_dir=.",
    ):
        run(*command.split(), cwd=folder)
    (folder / "net_int.xmodel").unlink()


def store(folder):
    """Two DPU subgraphs, with an operator for the CPU between them."""
    generator = np.random.default_rng(0)
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (8, 4, 3, 3)}
    weights = random_weights(generator, shapes)
    nodes = [
        helper.make_node("Conv", ["x", "w1", "b1"], ["conv"], pads=[1] * 4),
        helper.make_node("Relu", ["conv"], ["relu"]),
        helper.make_node("Conv", ["relu", "w2"], ["depthwise"], pads=[1] * 4, group=8),
        helper.make_node("Add", ["relu", "depthwise"], ["sum"]),
        helper.make_node("MaxPool", ["sum"], ["pool"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Floor", ["pool"], ["floor"]),
        helper.make_node("ConvTranspose", ["floor", "w3"], ["y"], strides=[2, 2]),
    ]
    folder.mkdir(parents=True)
    onnx.save(onnx_model(nodes, (1, 3, 8, 8), weights), folder / "net.onnx")
    np.save(folder / "x.npy", generator.normal(size=(4, 3, 8, 8)).astype(np.float32))
    calibrate = "dpuforge quantize net.onnx --quant_mode=calib --data=x.npy"
    for command in (
        "dpuforge convert net.onnx",
        "dpuforge-run net.xmodel x.npy --output_dir=float",
        f"{calibrate} --output_dir=plain",
        f"{calibrate} --output_dir=tuned --finetune",
        *(f"dpuforge {' '.join(TEST_MODE)} --output_dir={name}" for name in ("plain", "tuned")),
        "dpuforge-run tuned/net_int.xmodel x.npy --output_dir=tuned",
        "dpuforge compile plain/net_int.xmodel --target=kv260",
        "dpuforge-run net_kv260.xmodel x.npy --output_dir=plain --trace=trace.json",
    ):
        run(*command.split(), cwd=folder)
    (folder / "tuned/net_int.xmodel").unlink()
    listing = run("dpuforge", "disasm", "net_kv260.xmodel", cwd=folder).stdout
    (folder / "net_kv260.s").write_text(listing)
    store_curves(folder / "curves")


if __name__ == "__main__":
    store(STORE / dpuforge.__version__)
