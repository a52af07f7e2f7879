"""Published architectures import, with C++ kernels alone, and match their own framework."""

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
from helpers import Lambda, assert_matches, run, settled

import dpuforge
from dpuforge import _core

pytestmark = pytest.mark.slow

CLASSIFIERS = """resnet18 resnet50 mobilenet_v2 mobilenet_v3_large efficientnet_b0 squeezenet1_1
shufflenet_v2_x1_0 densenet121 googlenet regnet_y_400mf convnext_tiny vit_b_32"""
OTHERS = "lraspp_mobilenet_v3_large deeplabv3_mobilenet_v3_large ssdlite320_mobilenet_v3_large"
SIZE = 96


def build(name):
    options = {} if name in CLASSIFIERS else {"weights_backbone": None}
    if name == "googlenet":
        options = {"aux_logits": False, "init_weights": False}
    if name == "vit_b_32":
        options = {"image_size": SIZE}
    model = torchvision.models.get_model(name, **options)
    if name == "vit_b_32":
        torch.nn.init.normal_(model.heads.head.weight)  # It starts as zeros.
    if name.startswith("ssd"):
        return Lambda(lambda body, head, x: head([*body(x).values()]), model.backbone, model.head)
    return model


def assert_native(path):
    assert all(map(_core.is_built_in, _core.load_model(bytes(path)).op_types))


@pytest.mark.parametrize("name", [*CLASSIFIERS.split(), *OTHERS.split()])
def test_torchvision(name, tmp_path):
    pictures = torch.randn(6, 3, SIZE, SIZE)
    model, x = settled(build(name), pictures), pictures[:1]
    dpuforge.convert(model, x, output=tmp_path / "net.xmodel")
    assert_native(tmp_path / "net.xmodel")
    with torch.no_grad():
        expected = model(x)
    expected = dict(expected) if isinstance(expected, dict) else expected
    assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(x), expected, 1e-4)
    (tmp_path / "net.xmodel").unlink()


@pytest.mark.parametrize(
    ("name", "brightest"), [("fastestdet", 1), ("ultraface_rfb_320", 1), ("yunet_n_320", 255)]
)
def test_onnx_detector(name, brightest, shared, tmp_path):
    path = shared / "models" / f"{name}.onnx"
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(path, options)
    (port,) = peer.get_inputs()
    x = np.random.default_rng(0).uniform(0, brightest, port.shape).astype(np.float32)
    expected = peer.run(None, {port.name: x})

    run("dpuforge", "convert", path, f"--output={tmp_path / 'net.xmodel'}")
    assert_native(tmp_path / "net.xmodel")
    session = dpuforge.Session(tmp_path / "net.xmodel")
    assert [p.name for p in session.outputs] == [p.name for p in peer.get_outputs()]
    assert_matches(session(x), expected[0] if len(expected) == 1 else tuple(expected), 1e-4)
