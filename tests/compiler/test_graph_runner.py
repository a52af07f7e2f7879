"""Compiled models suit AMD's GraphRunner, and keep every value."""

import numpy as np
import pytest
import torch
from helpers import Lambda, assert_matches
from torch import nn

import dpuforge
import xir

TAILS = {
    "an inner softmax": lambda fc, y: y.view(1, 4, 4, 64).transpose(2, 1).softmax(1),
    "a softmax over rows": lambda fc, y: y.softmax(2),
    "a softmax before axes of 1": lambda fc, y: y.exp().sum((2, 3), True).flatten(2).softmax(1),
    "a sum over rows": lambda fc, y: y.sigmoid().sum(2),
    "a sum of all": lambda fc, y: y.tanh().sum(),
    "a maximum over two axes": lambda fc, y: y.sin().amax((1, 3)),
    "a bias": lambda fc, y: fc(y.mean((2, 3))),
    "rectifiers": lambda fc, y: (-y.sin()).relu() + nn.functional.relu6(9 * y.cos()),
    "a result that is used again": lambda fc, y: (s := y.sin(), s.exp()),
}


def compiled(tail, folder):
    model, x = (
        Lambda(lambda conv, fc, x: tail(fc, conv(x)), nn.Conv2d(3, 16, 1), nn.Linear(16, 9)),
        torch.randn(1, 3, 8, 8),
    )
    dpuforge.quantize(
        model.eval(),
        [x],
        output=folder / "q.xmodel",
        keep_float=["Linear"] if tail is TAILS["a bias"] else [],
    )
    report = dpuforge.compile(folder / "q.xmodel", "kv260", folder / "c.xmodel")
    expected = dpuforge.Session(folder / "q.xmodel")(x)
    assert_matches(dpuforge.Session(folder / "c.xmodel", "sim")(x), expected, tolerance=0)
    return report, xir.Graph.deserialize(folder / "c.xmodel").toposort()


@pytest.mark.parametrize("name", TAILS)
def test_it_has_every_kernel_and_would_compute_rightly(name, tmp_path):
    report, ops = compiled(TAILS[name], tmp_path)
    assert report.graph_runner_lacks == []
    for op in ops:
        last = op.get_output_tensor().ndim - 1
        if op.get_type() == "softmax":
            assert op.get_attr("axis") in (last, -1)
        if op.get_type() in ("reduction_sum", "reduction_max"):
            assert (list(op.get_attr("axis")), op.get_attr("keep_dims")) == ([last], True)
        assert op.get_type() != "matmul" or op.get_input_num() == 2


def test_the_report_names_the_kernels_that_it_lacks(tmp_path):
    report, _ = compiled(lambda fc, y: nn.functional.group_norm(y, 2).log_softmax(1), tmp_path)
    assert report.graph_runner_lacks == ["group_norm", "log-softmax"]
    assert "GraphRunner has no kernel for them: group_norm, log-softmax" in str(report)


def test_tokens_cross_with_a_first_dimension_of_1(tmp_path):
    model, x = nn.TransformerEncoderLayer(32, 2, 48).eval(), torch.randn(17, 1, 32)
    dpuforge.quantize(model, [x], output=tmp_path / "q.xmodel")
    dpuforge.compile(tmp_path / "q.xmodel", "kv260", tmp_path / "c.xmodel")
    session = dpuforge.Session(tmp_path / "c.xmodel", "sim")
    shapes = [x for s in session.dpu_subgraphs for x in (*s.inputs.values(), *s.outputs.values())]
    assert {shape[0] for shape in shapes} == {1}
    assert [1, 17, 1, 32] in shapes
    np.testing.assert_array_equal(session(x), dpuforge.Session(tmp_path / "q.xmodel")(x))
