"""Whole networks, from PyTorch to machine code."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import assert_backends_equal, deploy, settled, snr_db
from PIL import Image

import dpuforge

pytestmark = pytest.mark.slow


def photographs(shared, split):
    with open(shared / "images/labels.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == split]
    pixels = np.stack([Image.open(shared / "images" / row["file"]) for row in rows])
    values = pixels[:, 16:240, 16:240] / np.float32(255)
    values = (values - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    return torch.tensor(values).permute(0, 3, 1, 2), np.array([int(row["label"]) for row in rows])


def assert_xir_reads(folder):
    if not shutil.which("xir"):
        pytest.skip("AMD's `xir` is not installed")
    for path in folder.glob("*.xmodel"):
        listing = subprocess.run(["xir", "subgraph", path], capture_output=True, check=True)
        assert (b"device=DPU" in listing.stdout) == (path.name == "compiled.xmodel")


def test_resnet18_keeps_its_accuracy(shared, tmp_path):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    calibration, _ = photographs(shared, "calib")
    pictures, labels = photographs(shared, "eval")
    quant_model, compiled, report = deploy(model, [(x,) for x in calibration.split(25)], tmp_path)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert_backends_equal(quant_model, compiled, (pictures[:4],))
    assert_xir_reads(tmp_path)

    with torch.no_grad():
        exact = torch.cat([model(batch) for batch in pictures.split(20)]).numpy()
    rounded = dpuforge.Session(compiled, threads=0)(pictures)
    float_top1, int8_top1 = (100 * np.mean(x.argmax(1) == labels) for x in (exact, rounded))
    assert float_top1 > 80
    assert float_top1 - int8_top1 <= 2


@pytest.mark.parametrize("name", ["efficientnet_b0.ra_in1k", "mobilenetv3_large_100.ra_in1k"])
def test_networks_with_curves_run_whole_and_keep_their_classes(name, shared, tmp_path):
    model = timm.create_model(name, pretrained=True).eval()
    calibration, pictures = (photographs(shared, split)[0][:64] for split in ("calib", "eval"))
    quant_model, compiled, report = deploy(model, [(calibration,)], tmp_path)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert_backends_equal(quant_model, compiled, (pictures[:1],))
    assert_xir_reads(tmp_path)
    with torch.no_grad():
        agree = quant_model(pictures).argmax(1) == model(pictures).argmax(1)
    assert agree.float().mean() > 0.85


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("mobilenet_v2", "kv260"),
        ("mobilenet_v3_large", "B2304"),
        ("resnet50", "B512"),
        ("googlenet", "B4096"),
    ],
)
def test_random_weights_are_one_subgraph_and_exact(name, target, tmp_path):
    pictures = torch.randn(4, 3, 224, 224)
    options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
    model = settled(torchvision.models.get_model(name, **options), pictures)
    quant_model, compiled, report = deploy(model, [(pictures,)], tmp_path, target)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert_backends_equal(quant_model, compiled, (pictures[:2],))
    assert snr_db(quant_model(pictures), model(pictures)) > 3  # The equal outputs are not trivial.
    assert_xir_reads(tmp_path)
