"""PyTorch's own samples, for a spread of operators."""

import pytest
import torch
from conformance import PASSED
from opinfo_suite import OPERATORS, SAMPLES, run_operator

pytestmark = pytest.mark.slow

SPREAD = """add div.floor_rounding remainder pow clamp where argmax var logsumexp cumsum topk sort
gather scatter_reduce.mean index_put index_select cat split_with_sizes meshgrid.variadic_tensors
unfold einsum matmul nn.functional.conv3d nn.functional.conv_transpose2d nn.functional.max_pool2d
nn.functional.avg_pool2d nn.functional.adaptive_avg_pool2d nn.functional.group_norm
nn.functional.layer_norm nn.functional.pad.reflect nn.functional.interpolate.bicubic
nn.functional.interpolate.nearest nn.functional.grid_sample nn.functional.pixel_shuffle logit
nn.functional.embedding_bag"""


@pytest.mark.parametrize("name", SPREAD.split())
def test_operator_passes_its_samples(name, tmp_path):
    # Convolutions and means of integers are left to PyTorch.
    results = run_operator(
        OPERATORS[name], tmp_path, [torch.float32] if "conv" in name or ".avg" in name else SAMPLES
    )
    assert results
    assert [detail for verdict, detail in results if verdict != PASSED] == []
