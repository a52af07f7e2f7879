"""The ONNX backend node tests."""

import pytest
from conformance import NARROWED, PASSED, WRONG
from onnx_suite import run_suite

pytestmark = pytest.mark.slow

# Operators whose every case passes, unless it has an element type or an empty tensor that is
# refused.
EXPECTED = """Abs Add ArgMax ArgMin AveragePool Clip Concat Conv ConvTranspose CumSum DepthToSpace
Div Einsum Expand Gather GatherElements GatherND Gemm GridSample GroupNormalization GRU
InstanceNormalization LayerNormalization LeakyRelu LogSoftmax MatMul Mul Pad Pow PRelu ReduceMean
ReduceSum Relu Reshape RNN ScatterElements ScatterND Slice Softmax Split Sub Tile TopK Transpose
Upsample Where"""


def test_no_case_is_wrong_and_the_common_operators_pass(tmp_path):
    results = list(run_suite(tmp_path))
    assert [(name, detail) for _, name, verdict, detail in results if verdict == WRONG] == []
    narrowed = {name for _, name, verdict, _ in results if verdict == NARROWED}
    assert narrowed <= {"test_log1p_near_negative_one_float64"}
    excused = ("element type", "no elements", "not a tensor", "ONNX leaves open")
    failed = [
        (name, detail)
        for operator, name, verdict, detail in results
        if operator in EXPECTED.split()
        and verdict != PASSED
        and not any(cause in detail for cause in excused)
    ]
    assert failed == []
    assert {operator for operator, _, verdict, _ in results if verdict == PASSED} >= {
        *EXPECTED.split()
    }
