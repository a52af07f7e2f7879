"""Ending a model at named tensors."""

import re

import numpy as np
import onnx
import pytest
import torch
from echo import save_onnx
from helpers import assert_matches, run
from onnx import helper
from torch import nn

import dpuforge


class Net(nn.Module):
    def __init__(self, ending):
        super().__init__()
        self.body, self.head, self.ending = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 2, 1), ending

    def forward(self, x):
        maps = self.body(x)
        first = self.head(maps.relu_())
        return self.ending(first, self.head(maps[..., ::2]))


X = torch.linspace(-1, 1, 48).reshape(1, 3, 4, 4)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_module_ends_at_submodules_before_code_that_cannot_be_exported():
    model = Net(lambda a, b: a if a.sum() > 0 else b)
    with pytest.raises(dpuforge.Error, match=r"outputs=\['head'\]"):
        dpuforge.convert(model, X, "net.xmodel")
    dpuforge.convert(model, X, "net.xmodel", outputs=["body", "head"])
    maps = model.body(X)
    heads = [model.head(maps.relu()), model.head(maps.relu()[..., ::2])]
    assert_matches(dpuforge.Session("net.xmodel")(X), {"body": maps, "head": heads}, 1e-6)
    assert "forward" not in vars(model) and not model.head._forward_hooks


@pytest.mark.parametrize("name", ["net.pt2", "net.onnx"])
def test_an_error_names_the_tensors_to_cut_at(name):
    model = Net(lambda a, b: (a.unique(), b)).eval()
    if name == "net.pt2":
        torch.export.save(torch.export.export(model, (X,)), name)
    else:
        torch.onnx.export(model, (X,), name, dynamo=False)
    advice = re.search(r"--outputs=\S+", run("dpuforge", "convert", name, code=1).stderr)[0]
    run("dpuforge", "convert", name, advice)
    model.ending = lambda *both: both
    expected = model(X)
    assert_matches(dpuforge.Session("net.xmodel")(X), expected, 1e-6)


def test_a_saved_program_ends_at_a_module_as_that_left_it():
    model = Net(lambda a, b: a).eval()
    torch.export.save(torch.export.export(model, (X,)), "net.pt2")
    run("dpuforge", "convert", "net.pt2", "--outputs=body")
    assert_matches(dpuforge.Session("net.xmodel")(X), model.body(X), 1e-6)
    assert (
        "did you mean 'body'"
        in run("dpuforge", "convert", "net.pt2", "--outputs=bdy", code=2).stderr
    )


def test_an_operator_without_a_kernel_names_them_too():
    nodes = [
        helper.make_node("Relu", ["x"], ["r"], "first"),
        helper.make_node("Relu", ["r"], ["y"]),
    ]
    save_onnx(nodes, {"x": (1, 4)})
    model = onnx.load("net.onnx")
    model.graph.node[1].op_type, model.graph.node[1].domain = "EfficientNMS_TRT", "trt"
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, (1, 4)))
    onnx.save(model, "net.onnx")
    np.save("x.npy", np.float32([[-1, 2, 3, 1]]))
    deploy = ("dpuforge", "deploy", "net.onnx", "--data=x.npy", "--target=kv260")
    assert "--outputs=r " in run(*deploy, code=1).stderr
    run(*deploy, "--outputs=first")
    assert dpuforge.Session("net_kv260.xmodel", "host")(np.load("x.npy")).tolist() == [[0, 2, 3, 1]]
    assert (
        "cannot be cut"
        in run(
            "dpuforge", "convert", "net.xmodel", "--outputs=r", "--output=x.xmodel", code=2
        ).stderr
    )
