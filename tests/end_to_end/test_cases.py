"""Networks of the kinds that users fail to deploy, unedited."""

import numpy as np
import pytest
import torch
from cases import CASES, inputs_like
from helpers import assert_backends_equal, assert_matches, deploy, run

import dpuforge

pytestmark = pytest.mark.slow

SIZES = ["B512", "B800", "B1024", "B1152", "B1600", "B2304", "B3136", "B4096"]
ALL_ON_THE_DPU = """plain_resnet dead_channels uneven_channels extreme_scales size_one_dims
shared_weights conv1d_causal padding_modes grouped_shuffle wide_layers unfoldable_batchnorm
fake_quantized"""


@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:.*has no C.. kernel")
@pytest.mark.parametrize("name", CASES)
def test_imports_quantizes_compiles_and_runs(name, tmp_path):
    model, example = CASES[name]()
    torch.export.save(torch.export.export(model, example), tmp_path / "plain.pt2")
    for source in (model, tmp_path / "plain.pt2"):
        dpuforge.convert(source, example, output=tmp_path / "float.xmodel")
        assert_matches(dpuforge.Session(tmp_path / "float.xmodel")(*example), model(*example), 1e-4)
    batches = [inputs_like(example, draw) for draw in range(4)]
    quant_model, compiled, report = deploy(model, batches, tmp_path)
    assert_backends_equal(quant_model, compiled, example)
    assert report.dpu_subgraphs
    (quantized,) = tmp_path.glob("*_int.xmodel")
    for target in SIZES:
        other = dpuforge.compile(quantized, target, tmp_path / "other.xmodel")
        assert all(op.reason for op in other.cpu_ops)
        if name in ALL_ON_THE_DPU.split():
            assert (len(other.dpu_subgraphs), other.cpu_ops) == (1, []), target
        elif name.startswith("rotated_fcos"):  # Two GroupNorms lie one after the other.
            assert len(other.dpu_subgraphs) == 3, target
        convolutions = [op.reason for op in other.cpu_ops if "conv" in op.type]
        if name == "yolo_v8_like":  # The one that decodes the boxes.
            assert ["too small to pay" in reason for reason in convolutions] == [True], target
        elif name != "large_kernels":
            assert convolutions == [], target

    if name == "rotated_fcos":
        assert [op for op in report.cpu_ops if "conv" in op.type] == []
        norms = [op for op in report.cpu_ops if op.type == "group-norm-fix"]
        assert len(norms) == 20
        assert all(op.source.startswith("cases.py:") and "BatchNorm" in op.remedy for op in norms)
        np.save(tmp_path / "x.npy", example[0].numpy())
        run("dpuforge-run", compiled, tmp_path / "x.npy", f"--output_dir={tmp_path}")
        results = tuple(np.load(tmp_path / f"output_{i}.npy") for i in range(2))
        assert_matches(results, quant_model(*example), tolerance=0)
