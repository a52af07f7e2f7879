"""torchvision's detectors, unedited."""

import warnings

import numpy as np
import pytest
import torch
from detectors import noise
from helpers import assert_matches
from torch.utils import _pytree as pytree
from torchvision.models import detection

import dpuforge

pytestmark = pytest.mark.slow

SMALL = {"min_size": 128, "max_size": 128}
MODELS = {
    "ssd300_vgg16": {},
    "ssdlite320_mobilenet_v3_large": {},
    "fcos_resnet50_fpn": SMALL,
    "retinanet_resnet50_fpn": SMALL,
}
PICTURES = [noise(96, 128, seed) for seed in range(3)]
TENSORS = [torch.from_numpy(x[..., ::-1].copy()).permute(2, 0, 1) / 255 for x in PICTURES]


def build(name):
    """With weights that give scores on both sides of the threshold, and no near ties."""
    torch.manual_seed(0)
    model = getattr(detection, name)(weights_backbone=None, num_classes=5, **MODELS[name])
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.constant_(layer.weight, 0.5)
            torch.nn.init.constant_(layer.bias, 1)
    with torch.no_grad():
        model.train()
        maps = list(model.backbone(model.transform.eval()(TENSORS)[0].tensors).values())
        for part in (model.head.classification_head, model.head.regression_head):
            spread = max(x.std() for x in pytree.tree_leaves(part(maps)))
            for path, layer in part.named_modules():
                if (
                    isinstance(layer, torch.nn.Conv2d)
                    and layer.bias is not None
                    and "conv" not in path
                ):
                    layer.weight /= spread
    return model.eval()


@pytest.mark.parametrize("name", MODELS)
def test_it_finds_pytorchs_boxes_and_the_simulator_agrees(name, tmp_path):
    model = build(name)
    dpuforge.convert(model, [TENSORS[0]], tmp_path / "float.xmodel")
    session = dpuforge.Session(tmp_path / "float.xmodel", threads=0)
    for picture, x in zip(PICTURES[:2], TENSORS, strict=False):
        with torch.no_grad():
            expected = model([x])
        assert len(expected[0]["scores"]) > 10
        assert_same_boxes(session([x])[0], expected[0])
        found = session.predict(picture, confidence=0)
        np.testing.assert_allclose([d.box for d in found], session([x])[0]["boxes"], atol=1e-3)

    report = dpuforge.deploy(model, [TENSORS], "kv260", tmp_path / "net.xmodel")
    assert report.dpu_subgraphs
    host, sim = (
        dpuforge.Session(tmp_path / "net.xmodel", x, 0)([TENSORS[0]]) for x in ("host", "sim")
    )
    assert len(host[0]["boxes"]) > 10
    assert_matches(sim, host, 0)


def assert_same_boxes(ours, theirs):
    """Scores that are equal but for rounding may come in either order."""
    assert {key: x.shape for key, x in ours.items()} == {key: x.shape for key, x in theirs.items()}
    a, b = (np.column_stack([x["boxes"], 100 * x["scores"], x["labels"]]) for x in (ours, theirs))
    assert np.abs(a[:, None] - b).max(2).min(0).max() < 0.05


def test_its_own_onnx_export_is_taken_too(tmp_path):
    model = build("ssdlite320_mobilenet_v3_large")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = {"output_names": ["boxes", "scores", "labels"]}
        torch.onnx.export(model, (TENSORS[0][None],), tmp_path / "net.onnx", dynamo=False, **names)
    dpuforge.convert(tmp_path / "net.onnx", tmp_path / "net.xmodel", head="boxes")
    ours = dpuforge.Session(tmp_path / "net.xmodel")(TENSORS[1][None])
    with torch.no_grad():
        assert_same_boxes(
            dict(zip(names["output_names"], ours, strict=True)), model([TENSORS[1]])[0]
        )


def test_a_two_stage_detector_is_refused_with_a_way_out(tmp_path):
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, **SMALL).eval()
    with pytest.raises(dpuforge.Error, match=r"two-stage.*outputs=\['backbone'\]"):
        dpuforge.convert(model, [TENSORS[0]], tmp_path / "net.xmodel")
    dpuforge.convert(model, [TENSORS[0]], tmp_path / "net.xmodel", outputs=["backbone"])
    assert list(dpuforge.Session(tmp_path / "net.xmodel")([TENSORS[0]])) == ["0", "1", "pool"]
