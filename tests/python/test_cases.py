"""Networks of the kinds that users fail to deploy, unedited."""

import numpy as np
import pytest
import torch
from cases import CASES, inputs_like
from helpers import assert_backends_equal, assert_matches, deploy, run

import dpuforge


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

    if name == "rotated_fcos":
        assert [op for op in report.cpu_ops if "conv" in op.type] == []
        norms = [op for op in report.cpu_ops if op.type == "group_norm"]
        assert len(norms) == 20
        assert all(op.source.startswith("cases.py:") and "BatchNorm" in op.remedy for op in norms)
        np.save(tmp_path / "x.npy", example[0].numpy())
        run("dpuforge-run", compiled, tmp_path / "x.npy", f"--output_dir={tmp_path}")
        results = tuple(np.load(tmp_path / f"output_{i}.npy") for i in range(2))
        assert_matches(results, quant_model(*example), tolerance=0)
