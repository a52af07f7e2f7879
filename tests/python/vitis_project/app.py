"""A board's script as Vitis AI's users write it. It names nothing of dpuforge."""

import re
from pathlib import Path

import numpy as np

import vart
import vitis_ai_library
import xir


def dumped(tensor):
    name = re.sub(r"\W", "_", re.sub(r"\(\d+\)$", "", tensor.name).removesuffix("_fix"))
    path = Path("quantize_result/deploy_check_data_int/RotatedFcos") / f"{name}_fix.bin"
    return np.fromfile(path, np.int8).reshape(tensor.dims)


graph = xir.Graph.deserialize("compiled/fcos.xmodel")
for subgraph in graph.get_root_subgraph().toposort_child_subgraph():
    if not subgraph.has_attr("device") or subgraph.get_attr("device").upper() != "DPU":
        continue
    runner = vart.Runner.create_runner(subgraph, "run")
    inputs = [dumped(tensor) for tensor in runner.get_input_tensors()]
    outputs = [np.empty(tuple(t.dims), np.int8, order="C") for t in runner.get_output_tensors()]
    runner.wait(runner.execute_async(inputs, outputs))
    same = all(map(np.array_equal, outputs, map(dumped, runner.get_output_tensors())))
    print("same" if same else "differs", subgraph.get_name())

runner = vitis_ai_library.GraphRunner.create_graph_runner(graph)
inputs, outputs = runner.get_inputs(), runner.get_outputs()
scale = 2 ** inputs[0].get_tensor().get_attr("fix_point")
np.asarray(inputs[0])[...] = np.floor(np.load("picture.npy") * scale + 0.5).clip(-128, 127)
runner.wait(runner.execute_async(inputs, outputs))
np.savez("board", *(np.array(output).transpose(0, 3, 1, 2) for output in outputs))
