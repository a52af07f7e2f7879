"""Models that other tools have quantized."""

import json

import numpy as np
import pytest
import torch
import torchvision
from cases import CASES
from helpers import Lambda, assert_backends_equal, deploy, settled, snr_db
from onnxruntime import quantization
from torch import nn
from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

import dpuforge

pytestmark = pytest.mark.filterwarnings("ignore")


def test_powers_of_two_are_kept_and_other_scales_reported(tmp_path):
    model, example = CASES["fake_quantized"]()
    with pytest.warns(
        UserWarning, match=r"1 activations and 1 layers' weights are converted.* \d+.\d dB"
    ):
        quant_model, _, report = deploy(model, [example], tmp_path)
    info = json.loads((tmp_path / "quant_info.json").read_text())
    assert info["output"]["x"] == [[8, 5]]
    assert [[8, 4]] in info["output"].values()
    assert [[8, 7]] in info["param"].values()
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(quant_model(*example), model(*example)) > 25


def assert_deploys(converted, x, folder, least_db):
    with torch.no_grad():
        expected = converted(x)
    with pytest.warns(UserWarning, match="are converted"):
        quant_model, compiled, report = deploy(converted, [(x,)], folder)
    assert [op for op in report.cpu_ops if "conv" in op.type or "quant" in op.type] == []
    assert snr_db(quant_model(x), expected) > least_db
    return quant_model, compiled, report


def through_fx(model, x, convert):
    prepared = quantize_fx.prepare_fx(model, get_default_qconfig_mapping("x86"), (x,))
    prepared(x)
    return convert(prepared)


@pytest.mark.parametrize(
    "convert",
    [
        quantize_fx.convert_fx,
        quantize_fx.convert_to_reference_fx,
        quantize_fx._convert_to_reference_decomposed_fx,
    ],
)
def test_every_form_of_fx(convert, tmp_path):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
            self.side = nn.Sequential(
                nn.Conv2d(8, 8, 1), nn.ReLU6(), nn.BatchNorm2d(8), nn.Hardswish()
            )
            self.gain, self.head = nn.Parameter(torch.rand(8, 1, 1) + 1), nn.Linear(16, 4)

        def forward(self, x):
            y = self.stem(x)
            y = torch.cat([(self.side(y) + y).relu(), y * self.gain], 1)
            return self.head(nn.functional.adaptive_avg_pool2d(y, 1).flatten(1))

    x = torch.randn(8, 3, 8, 8)
    quant_model, compiled, report = assert_deploys(
        through_fx(settled(Net(), x), x, convert), x, tmp_path, 25
    )
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert_backends_equal(quant_model, compiled, (x[:1],))


@pytest.mark.slow
def test_ssd_vgg_quantized_with_fx(tmp_path):
    ssd = torchvision.models.detection.ssd300_vgg16(
        weights=None, weights_backbone=None, num_classes=3
    ).eval()
    x = torch.randn(1, 3, 300, 300)
    raw = Lambda(
        lambda backbone, head, x: head(list(backbone(x).values()))["cls_logits"],
        through_fx(ssd.backbone, x, quantize_fx.convert_fx),
        ssd.head,
    )
    with torch.no_grad():
        expected = raw(x)
    dpuforge.quantize(raw, [x], tmp_path / "ssd_int.xmodel")
    report = dpuforge.compile(tmp_path / "ssd_int.xmodel", "kv260", tmp_path / "ssd.xmodel")
    assert [op for op in report.cpu_ops if "conv" in op.type or "quant" in op.type] == []
    assert snr_db(dpuforge.Session(tmp_path / "ssd.xmodel", threads=0)(x), expected) > 15


@pytest.mark.parametrize("name", ["resnet18", "learned_operands"])
def test_pt2e(name, tmp_path):
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.testing.pt2e._xnnpack_quantizer import (
        XNNPACKQuantizer,
        get_symmetric_quantization_config,
    )

    if name == "resnet18":
        x = torch.randn(1, 3, 64, 64)
        model = settled(torchvision.models.resnet18(), torch.randn(8, 3, 64, 64))
    else:
        model, (x,) = CASES[name]()
    scheme = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))
    prepared = quantize_pt2e.prepare_pt2e(torch.export.export(model, (x,)).module(), scheme)
    prepared(x)
    report = assert_deploys(quantize_pt2e.convert_pt2e(prepared), x, tmp_path, 10)[2]
    assert name != "resnet18" or (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])


def test_onnx_runtimes_qdq_compiles_without_data(tmp_path):
    model, x = (
        nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 4, 1)).eval(),
        torch.randn(1, 3, 16, 16),
    )
    torch.onnx.export(model, (x,), tmp_path / "net.onnx", input_names=["x"], verbose=False)

    class Reader:
        feeds = iter([{"x": x.numpy()}, None])

        def get_next(self):
            return next(self.feeds)

    quantization.quantize_static(
        tmp_path / "net.onnx", tmp_path / "qdq.onnx", Reader(), per_channel=True
    )
    with pytest.warns(UserWarning, match="are converted"):
        report = dpuforge.compile(tmp_path / "qdq.onnx", "kv260", tmp_path / "net.xmodel")
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(np.asarray(dpuforge.Session(tmp_path / "net.xmodel")(x)), model(x)) > 22
