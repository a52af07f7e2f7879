"""ONNX files as exporters and editing tools write them."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from onnx.helper import make_node

import dpuforge


def tensor(name, shape=None):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def save(folder, nodes, shape, functions=(), **constants):
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "net", [tensor("x", shape)], [tensor("y")], stored)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("own", 1)]
    model = helper.make_model(graph, opset_imports=opsets, functions=functions)
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


def run(path, x):
    dpuforge.convert(path, path.with_suffix(".xmodel"))
    return dpuforge.Session(path.with_suffix(".xmodel"))(x)


@pytest.mark.parametrize("scale", [1 / 3, 0.2, 0.6, 0.8, 1.1, 1.2, 5 / 3, 2.4, 3.0])
@pytest.mark.parametrize(
    ("mode", "coordinates", "rounding"),
    [("nearest", "asymmetric", "floor"), ("nearest-exact", "half_pixel", "round_prefer_ceil")],
)
def test_nearest_resize_picks_pytorchs_pixels(scale, mode, coordinates, rounding, tmp_path):
    x = torch.arange(30.0 * 90).view(1, 1, 30, 90)
    attrs = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    node = make_node("Resize", ["x", "", "scales"], ["y"], mode="nearest", **attrs)
    path = save(tmp_path, [node], x.shape, scales=np.float32([1, 1, scale, scale]))
    np.testing.assert_array_equal(run(path, x), F.interpolate(x, scale_factor=scale, mode=mode))


def test_nodes_branches_and_functions_in_any_order(tmp_path):
    body = [make_node("Add", ["b", "a"], ["c"]), make_node("Mul", ["a", "a"], ["b"])]
    function = helper.make_function("own", "F", ["a"], ["c"], body, [helper.make_opsetid("", 13)])
    inner = [make_node("Neg", ["u"], ["v"]), make_node("F", ["late"], ["u"], domain="own")]
    branch = helper.make_graph(inner, "branch", [], [tensor("v")])
    nodes = [
        make_node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch),
        make_node("Abs", ["x"], ["late"]),
    ]
    path = save(tmp_path, nodes, [1, 2], [function], yes=np.array(True))
    assert run(path, np.float32([[-2, 3]])).tolist() == [[-6, -12]]


def test_a_cycle_is_an_error(tmp_path):
    nodes = [make_node("Add", ["x", "y"], ["t"]), make_node("Relu", ["t"], ["y"])]
    with pytest.raises(dpuforge.Error, match="cycle"):
        dpuforge.convert(save(tmp_path, nodes, [1, 2]), output=tmp_path / "net.xmodel")


def test_an_open_first_axis_is_a_batch_only_if_its_rows_are_apart(tmp_path):
    x = torch.randn(5, 3)
    path = save(tmp_path, [make_node("Softmax", ["x"], ["y"], axis=1)], ["n", 3])
    np.testing.assert_allclose(run(path, x), x.softmax(1), atol=1e-6)
    path = save(tmp_path, [make_node("Softmax", ["x"], ["y"], axis=0)], ["n", 3])
    with pytest.raises(dpuforge.Error, match=r"rows affect each other.*input_shape"):
        run(path, x)
    dpuforge.convert(path, x, tmp_path / "net.xmodel")
    np.testing.assert_allclose(
        dpuforge.Session(tmp_path / "net.xmodel")(x), x.softmax(0), atol=1e-6
    )
