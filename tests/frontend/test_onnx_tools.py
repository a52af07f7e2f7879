"""ONNX as quantizers and optimisers write it, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from helpers import Lambda, settled, snr_db
from onnx import helper, numpy_helper
from onnxruntime import quantization
from torch import nn

import dpuforge

pytestmark = pytest.mark.filterwarnings("ignore")
RANDOM = np.random.default_rng(0)
MS, QONNX = "com.microsoft", "qonnx.custom_op.general"


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def levels(*shape, dtype=np.uint8):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape).astype(dtype)


def grid(step, zero, dtype=np.uint8):
    return np.float32(step), dtype(zero)


class Graph:
    """From the input `x`. An operand is a name, a constant or None."""

    def __init__(self, x):
        self.x, self.nodes, self.constants = x, [], []

    def __call__(self, kind, *operands, domain="", **attrs):
        names = []
        for operand in operands:
            if not (operand is None or isinstance(operand, str)):
                name = f"c{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
                operand = name
            names.append(operand or "")
        result = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [result], domain=domain, **attrs))
        return result

    def rounded(self, x, *parts):
        return self("DequantizeLinear", self("QuantizeLinear", x, *parts), *parts)

    def save(self, folder):
        kind = helper.np_dtype_to_tensor_dtype(self.x.dtype)
        ports = (
            [helper.make_tensor_value_info("x", kind, self.x.shape)],
            [onnx.ValueInfoProto(name=self.nodes[-1].output[0])],
        )
        sets = [helper.make_opsetid(*entry) for entry in (("", 17), (MS, 1), (QONNX, 1))]
        graph = helper.make_graph(self.nodes, "net", *ports, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=9), folder / "net.onnx")
        return folder / "net.onnx"


def reference(path, x):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(path, options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def imported(path, x):
    dpuforge.convert(path, path.with_suffix(".xmodel"))
    return dpuforge.Session(path.with_suffix(".xmodel"))(x)


def compiled(path, x):
    report = dpuforge.compile(path, "kv260", path.with_name("dpu.xmodel"))
    return dpuforge.Session(path.with_name("dpu.xmodel"), "sim")(x), report


A, B, OUT = grid(0.05, 120), grid(0.02, 100), grid(0.11, 90)
MAP = levels(1, 4, 6, 6)
WINDOW = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
BIAS = np.int32([900, -40, 7])

# The input, the operands after it, and the attributes.
MICROSOFT = {
    "QLinearAdd": (MAP, [*A, levels(6), *B, *OUT], {}),
    "QLinearMul": (MAP, [*A, levels(4, 1, 1), *B, *OUT], {}),
    "QLinearSigmoid": (MAP, [*A, *grid(1 / 256, 0)], {}),
    "QLinearLeakyRelu": (MAP, [*A, *OUT], {"alpha": 0.2}),
    "QLinearSoftmax": (MAP, [*B, *grid(1 / 256, 0)], {"axis": 1, "opset": 13}),
    "QLinearAveragePool": (MAP, [*A, *B], WINDOW),
    "QLinearGlobalAveragePool": (MAP, [*A, *B], {"channels_last": 1}),
    "QGemm": (levels(2, 5), [*A, levels(3, 5), *B, BIAS, *grid(0.3, 128)], {"transB": 1}),
    "DynamicQuantizeMatMul": (floats(2, 5), [levels(5, 3), *B, floats(3)], {}),
    "MatMulIntegerToFloat": (levels(2, 5), [levels(5, 3), A[0], B[0], A[1], B[1], floats(3)], {}),
    "FusedConv": (
        floats(1, 4, 6, 6),
        [floats(3, 4, 3, 3), floats(3), floats(1, 3, 6, 6)],
        {**WINDOW, "activation": "HardSigmoid", "activation_params": [0.1, 0.4]},
    ),
    "FusedGemm": (
        floats(2, 5),
        [floats(5, 3), floats(3)],
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
    ),
    "FusedMatMul": (floats(2, 5, 4), [floats(3, 5)], {"transA": 1, "transB": 1, "alpha": 0.5}),
    "Gelu": (floats(9), [], {}),
    "BiasGelu": (floats(2, 9), [floats(9)], {}),
    "FastGelu": (floats(2, 9), [floats(9)], {}),
    "QuickGelu": (floats(9), [], {"alpha": 1.0}),
    "SkipLayerNormalization": (floats(1, 3, 8), [floats(1, 3, 8), *floats(3, 8)], {}),
    "SkipSimplifiedLayerNormalization": (floats(1, 3, 8), [floats(1, 3, 8), floats(8)], {}),
    "Attention": (floats(1, 5, 8), [floats(8, 24), floats(24)], {"num_heads": 2}),
    "MultiHeadAttention": (floats(1, 5, 8), [*floats(2, 1, 3, 8), floats(24)], {"num_heads": 4}),
    "NhwcMaxPool": (MAP, [], WINDOW),
}


@pytest.mark.parametrize("kind", MICROSOFT)
def test_an_operator_of_onnx_runtime(kind, tmp_path):
    x, operands, attrs = MICROSOFT[kind]
    graph = Graph(x)
    graph(kind, "x", *operands, domain=MS, **attrs)
    ours, theirs = imported(graph.save(tmp_path), x), reference(tmp_path / "net.onnx", x)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    tolerance = 1e-4 if ours.dtype.kind == "f" else 1
    np.testing.assert_allclose(ours.astype(float), theirs, rtol=1e-5, atol=tolerance)


def exported_network(folder):
    def forward(stem, side, head, x):
        y = stem(x).relu()
        y = torch.cat([nn.functional.leaky_relu(side(y), 0.1) + y, y], 1)
        y = nn.functional.max_pool2d(y, 2)
        return head(nn.functional.adaptive_avg_pool2d(y, 1).flatten(1))

    layers = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3, padding=1), nn.Linear(16, 10)
    x = torch.randn(1, 3, 18, 18)
    path = folder / "float.onnx"
    torch.onnx.export(
        settled(Lambda(forward, *layers), x), x, path, dynamo=False, input_names=["x"]
    )
    return path


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter(floats(16, 1, 3, 18, 18))

    def get_next(self):
        x = next(self.left, None)
        return None if x is None else {"x": x}


def as_operators(source, path):
    form = quantization.QuantFormat.QOperator
    kinds = dict.fromkeys(("activation_type", "weight_type"), quantization.QuantType.QUInt8)
    quantization.quantize_static(source, path, Samples(), form, **kinds)


def dynamically(source, path):
    quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)


def optimised(source, path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(source, options)


@pytest.mark.parametrize(
    ("tool", "mark"),
    [(as_operators, "QLinearConv"), (dynamically, "ConvInteger"), (optimised, "FusedConv")],
)
def test_what_onnx_runtime_saves_is_one_subgraph(tool, mark, tmp_path):
    path, x = tmp_path / "net.onnx", floats(1, 3, 18, 18)
    tool(exported_network(tmp_path), path)
    assert mark in {node.op_type for node in onnx.load(path).graph.node}
    dpuforge.quantize(path, [(x,) for x in floats(16, *x.shape)], output=tmp_path / "int.xmodel")
    ours, report = compiled(tmp_path / "int.xmodel", x)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(ours, reference(path, x)) > 25


def power(position):
    return grid(2.0**-position, 0, np.int8)


def power_conv(graph, x, outputs, inputs):
    weights = graph("DequantizeLinear", levels(outputs, inputs, 3, 3, dtype=np.int8), *power(9))
    return graph("Conv", x, weights, **WINDOW)


def amd_concat(graph, x):
    sides = [graph("Relu", power_conv(graph, x, 4, 3)) for _ in range(2)]
    return graph.rounded(graph("Concat", *sides, axis=1), *power(5))


def amd_leaky_sum(graph, x):
    sides = [graph.rounded(power_conv(graph, x, 8, 3), *power(position)) for position in (5, 4)]
    return graph.rounded(graph("LeakyRelu", graph("Add", *sides), alpha=26 / 256), *power(4))


def moves_between_q_and_dq(graph, x):
    y = graph("QuantizeLinear", power_conv(graph, x, 8, 3), *power(5))
    y = graph("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2])
    return graph("DequantizeLinear", graph("Reshape", y, np.int64([1, 8, 2, 8])), *power(5))


@pytest.mark.parametrize("middle", [amd_concat, amd_leaky_sum, moves_between_q_and_dq])
def test_powers_of_two_compile_as_they_are(middle, tmp_path):
    x = levels(1, 3, 8, 8, dtype=np.int8)
    graph = Graph(x)
    y = middle(graph, graph("DequantizeLinear", "x", *power(6)))
    graph("QuantizeLinear", power_conv(graph, y, 4, 8), *power(3))
    ours, report = compiled(graph.save(tmp_path), x)
    assert (len(report.dpu_subgraphs), report.cpu_ops, report.warnings) == (1, [], [])
    assert ours.dtype == np.int8
    # The DPU rounds a tie up, and ONNX to the even number.
    assert np.abs(ours.astype(int) - reference(tmp_path / "net.onnx", x)).max() <= 1


@pytest.mark.parametrize(
    ("attrs", "bits", "expected"),
    [
        ({"signed": 1, "narrow": 0}, 3, [-4, -2, 0, 0, 2, 3]),
        ({"signed": 1, "narrow": 1}, 3, [-3, -2, 0, 0, 2, 3]),
        ({"signed": 0, "narrow": 0}, 2, [0, 0, 0, 0, 2, 3]),
        ({"signed": 1, "narrow": 0, "rounding_mode": "FLOOR"}, 3, [-4, -2, -1, 0, 2, 3]),
        ({"signed": 1, "narrow": 0, "rounding_mode": "HALF_UP"}, 3, [-4, -2, 0, 1, 3, 3]),
        ({"signed": 1, "narrow": 0}, 1, [-1, -1, -1, 1, 1, 1]),
    ],
)
def test_the_roundings_of_qonnx(attrs, bits, expected, tmp_path):
    graph = Graph(np.float32([[-9, -1.5, -0.25, 0.5, 2.5, 9]]) / 2)
    graph("Quant", "x", *np.float32([0.5, 0, bits]), domain=QONNX, **attrs)
    assert (2 * imported(graph.save(tmp_path), graph.x)).tolist() == [expected]


def test_activations_of_four_bits_keep_their_levels_on_the_dpu(tmp_path):
    graph = Graph(floats(1, 3, 8, 8))
    y = graph("Relu", power_conv(graph, graph.rounded("x", *power(5)), 8, 3))
    y = graph("Quant", y, *np.float32([0.3, 0, 4]), domain=QONNX, signed=0, narrow=0)
    power_conv(graph, y, 4, 8)
    path = graph.save(tmp_path)
    ours, report = compiled(path, graph.x)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(ours, imported(path, graph.x)) > 20


@pytest.mark.parametrize("is_result", [False, True])
def test_a_grid_that_cuts_values_short_still_does(is_result, tmp_path):
    graph = Graph(floats(1, 3, 8, 8))
    y = graph.rounded(power_conv(graph, graph.rounded("x", *power(5)), 8, 3), *grid(0.003, 50))
    if not is_result:
        power_conv(graph, y, 4, 8)
    path = graph.save(tmp_path)
    dpuforge.quantize(path, [(x,) for x in floats(16, 1, 3, 8, 8)], output=tmp_path / "int.xmodel")
    ours, report = compiled(tmp_path / "int.xmodel", graph.x)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(ours, reference(path, graph.x)) > 25


def test_without_data_an_input_needs_a_range(tmp_path):
    graph = Graph(floats(1, 3, 8, 8))
    graph.rounded(power_conv(graph, "x", 4, 3), *OUT)
    with pytest.raises(dpuforge.Error, match=r"'x'.*data"):
        compiled(graph.save(tmp_path), graph.x)


def test_a_layout_for_one_processor_is_named(tmp_path):
    graph = Graph(floats(1, 8, 4, 4))
    graph("ReorderInput", "x", domain="com.microsoft.nchwc")
    with pytest.raises(dpuforge.Error, match="ORT_ENABLE_EXTENDED"):
        imported(graph.save(tmp_path), graph.x)
