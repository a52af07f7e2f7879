"""Damaged models give a result or an error, under caps on memory and time."""

import os
import subprocess
import sys

import layers
import onnx
import pytest
import torch
from helpers import ROOT, Lambda
from onnx_suite import single_node_cases, stored_model

import dpuforge

pytestmark = [pytest.mark.slow, pytest.mark.measures_memory]
COPIES = int(os.environ.get("DPUFORGE_DAMAGED_COPIES", "3"))  # Of each model.


def assert_survives(models, mebibytes):
    command = [
        sys.executable,
        ROOT / "tests/support/damage.py",
        str(COPIES),
        str(mebibytes),
        *models,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    outcomes = result.stdout.split()
    assert len(outcomes) == COPIES * len(models)
    assert set(outcomes) == {"ran", "refused"}  # The damage is neither all harmless nor all fatal.


def test_reference_models(shared):
    assert_survives([*shared.glob("vendor/*.xmodel"), *shared.glob("models/*.onnx")], 2048)


def test_every_onnx_operator(tmp_path):
    for number, case in enumerate(single_node_cases()):
        model, _ = stored_model(case)
        if model.ByteSize() < 10_000:
            onnx.save(model, tmp_path / f"{model.graph.node[0].op_type}_{number % 3}.onnx")
    assert_survives(sorted(tmp_path.iterdir()), 256)


def test_exported_layers(tmp_path):
    for name, (build, shape) in list(layers.CASES.items())[::3]:
        program = torch.export.export(build().eval(), (torch.zeros(shape),))
        torch.export.save(program, tmp_path / f"{name}.pt2")
    assert_survives(sorted(tmp_path.iterdir()), 256)


def test_a_product_with_no_room_for_openblas_is_an_error_and_no_hang(tmp_path):
    model, path = Lambda(lambda x: x @ x.sin()), tmp_path / "net.xmodel"
    dpuforge.convert(model, torch.ones(200, 200), output=path)
    script = "import damage, pathlib; damage.cap_memory(64); damage.use(pathlib.Path(r'{}'))"
    command = [sys.executable, "-c", script.format(path)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=60, cwd=ROOT / "tests/support"
    )
    assert "MemoryError" in result.stderr
