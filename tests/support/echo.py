"""Models whose results show what the programs gave them."""

import numpy as np
import onnx
from helpers import run
from onnx import helper

import dpuforge


def save_onnx(nodes, inputs, outputs=("y",), element=onnx.TensorProto.FLOAT):
    ports = [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "net", ports, results)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), "net.onnx")
    dpuforge.convert("net.onnx", None, output="net.xmodel")


def save_echo(*shape, **options):
    """`net.onnx` and `net.xmodel` in the current folder, which return their input."""
    save_onnx([helper.make_node("Identity", ["x"], ["y"])], {"x": shape}, **options)


def seen(*arguments, model="net.xmodel"):
    run("dpuforge-run", model, *arguments, "--output_dir=out")
    return np.load("out/y.npy")


def refusal(*arguments, model="net.xmodel", code=1):
    return run("dpuforge-run", model, *arguments, code=code).stderr
