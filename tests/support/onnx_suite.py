"""The ONNX backend node tests. Run this file as a script to print the counts."""

import collections
import functools
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from conformance import PASSED, judge, print_summary
from onnx.backend.test.case.node import collect_testcases

# Deployed models hold these as constants. The suite feeds them as inputs, so they are stored first.
SHAPING_INPUTS = {
    "AffineGrid": [1], "CenterCropPad": [1], "Col2Im": [1, 2], "Compress": [1],
    "ConstantOfShape": [0], "CumProd": [1], "CumSum": [1], "Dropout": [1, 2], "Expand": [1],
    "OneHot": [1], "Pad": [1, 3], "Range": [0, 1, 2], "Reshape": [1], "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4], "Split": [1], "Squeeze": [1], "Tile": [1], "TopK": [1],
    "Unsqueeze": [1], "Upsample": [1],
}  # fmt: skip


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def stored_model(case):
    """The model with its shaping inputs as constants, and the other inputs."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs = [as_array(value) for value in case.data_sets[0][0]]
    shaping = {
        node.input[i]
        for node in model.graph.node
        for i in SHAPING_INPUTS.get(node.op_type, [1] if node.op_type.startswith("Reduce") else [])
        if i < len(node.input)
    }
    fed = []
    for port, value in zip(model.graph.input, inputs, strict=True):
        if port.name in shaping:
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.asarray(value), port.name)
            )
        else:
            fed.append(value)
    return model, fed


def run_case(case, folder):
    model, fed = stored_model(case)
    expected = [as_array(value) for value in case.data_sets[0][1]]
    onnx.save(model, folder / "case.onnx")
    types = {port.type.tensor_type.elem_type for port in (*model.graph.input, *model.graph.output)}
    # We compute in float32, and the references round as they go.
    tolerance = (
        2e-2
        if onnx.TensorProto.BFLOAT16 in types
        else 4e-3
        if onnx.TensorProto.FLOAT16 in types
        else case.rtol
    )

    def for_numpy(value):
        return value.astype(np.float32) if getattr(value, "dtype", None) == "bfloat16" else value

    return judge(
        folder / "case.onnx", [*map(for_numpy, fed)], [*map(for_numpy, expected)], folder, tolerance
    )


@functools.cache
def single_node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


def run_suite(folder):
    """Yields the operator, name, verdict and detail of each case."""
    for case in single_node_cases():
        yield case.model.graph.node[0].op_type, case.name, *run_case(case, folder)


if __name__ == "__main__":
    verdicts = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for operator, name, verdict, detail in run_suite(Path(scratch)):
            verdicts[operator].append(verdict)
            if verdict != PASSED:
                print(operator, name, verdict, detail.removeprefix(scratch), file=sys.stderr)
    print("onnx", onnx.__version__)
    print_summary(verdicts)
