"""Small ONNX models, built node by node."""

import onnx
from onnx import TensorProto, helper


def onnx_model(nodes, shape=(1, 4), constants=(), functions=()):
    """From the input `x` to the result `y`."""
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "net", [x], [onnx.ValueInfoProto(name="y")], constants)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 19)], functions=functions
    )
