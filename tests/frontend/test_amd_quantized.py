"""Files from AMD's quantizers, against PyTorch and arithmetic by hand."""

import numpy as np
import pytest
import torch
from amd_models import AmdModel
from torch.nn import functional

import dpuforge

RANDOM = np.random.default_rng(0)


def on_grid(position, *shape):
    return torch.tensor(RANDOM.integers(-64, 64, shape) / 2**position, dtype=torch.float32)


def rounded(x, position):
    return torch.floor(x * 2**position + 0.5).clamp(-128, 127) / 2**position


def planes_first(function, x, *others, **options):
    return function(x.movedim(-1, 1), *others, **options).movedim(1, -1)


X, ROWS = on_grid(4, 1, 4, 5, 6), on_grid(4, 1, 9, 6)
GAINS, OFFSETS, MEANS, SPREADS = *on_grid(5, 3, 6), on_grid(5, 6).abs() + 0.1
DENSE, TAPS = on_grid(6, 7, 120), on_grid(6, 4, 3, 6)
AFFINE = {"weight": GAINS, "bias": OFFSETS}
STATISTICS = {"gamma": GAINS, "beta": OFFSETS, "moving_mean": MEANS, "moving_var": SPREADS}
SLIDING = {"kernel": [3], "stride": [2], "pad": [1, 1], "pad_mode": "FLOOR"}

# The input, the other arguments, the attributes and the result.
OPERATORS = {
    "scale": (X, {"scale": GAINS, "bias": OFFSETS}, {"axis": 3}, X * GAINS + OFFSETS),
    "batchnorm": (
        X,
        STATISTICS,
        {"axis": 3, "epsilon": 0.01},
        planes_first(functional.batch_norm, X, MEANS, SPREADS, GAINS, OFFSETS, eps=0.01),
    ),
    "groupnorm": (
        X,
        AFFINE,
        {"num_groups": 2, "eps": 0.01},
        planes_first(functional.group_norm, X, 2, **AFFINE, eps=0.01),
    ),
    "instancenorm": (X, {}, {"eps": 0.01}, planes_first(functional.instance_norm, X, eps=0.01)),
    "l2_normalize": (X, {}, {"axis": [3]}, functional.normalize(X, dim=3)),
    "inner-product": (X, {"weights": DENSE}, {"axis": 1}, X.flatten(1) @ DENSE.T),
    "conv1d": (
        ROWS,
        {"weights": TAPS},
        SLIDING,
        planes_first(functional.conv1d, ROWS, TAPS.mT, stride=2, padding=1),
    ),
    "maxpool1d": (ROWS, {}, SLIDING, planes_first(functional.max_pool1d, ROWS, 3, 2, 1)),
    "prelu": (X, {"weight": GAINS}, {}, planes_first(functional.prelu, X, GAINS)),
    "hard-tanh": (X, {}, {}, functional.hardtanh(X)),
    "selu": (X, {}, {}, functional.selu(X)),
    "celu": (X, {}, {"alpha": 0.5}, functional.celu(X, 0.5)),
    "stack": (X, {}, {"axis": 2}, X.unsqueeze(2)),
    "placeholder": (X, {}, {}, X),
}


@pytest.mark.parametrize("kind", OPERATORS)
def test_an_operator_that_only_amd_writes(kind, tmp_path):
    x, args, attrs, expected = OPERATORS[kind]
    model = AmdModel()
    model.op(kind, expected.shape, model.data(x.shape), args=args, **attrs)
    ours = dpuforge.Session(model.save(tmp_path / "net.xmodel"))(x.numpy())
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_prior_boxes(tmp_path):
    model = AmdModel()
    sizes = {"min_sizes": [4.0], "max_sizes": [9.0], "aspect_ratio": [4.0], "flip": True}
    inputs = model.data([1, 1, 2, 1]), model.data([1, 10, 20, 3])
    model.op("priorbox", [1, 2, 32], *inputs, **sizes, clip=True, variance=[0.1, 0.1, 0.2, 0.2])
    session = dpuforge.Session(model.save(tmp_path / "net.xmodel"))
    boxes, variances = session(*(np.zeros(x.shape, np.float32) for x in session.inputs))[0]
    first_cell = np.array([[3, 3, 7, 7], [2, 2, 8, 8], [1, 4, 9, 6], [4, 1, 6, 9]])
    expected = np.concatenate([first_cell, first_cell + np.array([10, 0, 10, 0])])
    np.testing.assert_allclose(boxes.reshape(8, 4) * [20, 10, 20, 10], expected, atol=1e-5)
    np.testing.assert_allclose(variances, [0.1, 0.1, 0.2, 0.2] * 8)


def test_a_refusal_gives_its_reason(tmp_path):
    model = AmdModel()
    model.op("hard-softmax", X.shape, model.data(X.shape))
    with pytest.raises(dpuforge.Error, match="a softmax circuit that the DPUCZDX8G lacks"):
        dpuforge.Session(model.save(tmp_path / "net.xmodel"))(X.numpy())


def convolution(model, source, x):
    weights = on_grid(8, 6, 1, 1, 6)
    window = {"kernel": [1, 1], "stride": [1, 1], "pad": [0] * 4, "pad_mode": "FLOOR"}
    args = {"weights": model.fix(weights, 8)}
    return model.op("conv2d", x.shape, source, args=args, **window), x @ weights.flatten(1).T


def two_sides(model, source, x):
    """They have different positions."""
    sides = [(*convolution(model, source, x), position) for position in (4, 5)]
    return [model.fix(y, p) for y, _, p in sides], [rounded(y, p) for _, y, p in sides]


def flatten_and_dense(model, source, x):
    """PyTorch flattens with the channels first, and the rounding comes after the flatten."""
    name, y = convolution(model, source, x)
    name = model.op("transpose", [1, 6, 4, 5], model.op("relu", x.shape, name), order=[0, 3, 1, 2])
    name = model.fix(model.op("flatten", [1, 120], name, start_axis=1, end_axis=3), 5)
    product = model.op(
        "matmul", [1, 7], name, model.fix(DENSE, 6), transpose_a=False, transpose_b=True
    )
    return product, rounded(y.relu().movedim(-1, 1).flatten(1), 5) @ DENSE.T


def dense_of_tensorflow(model, source, x):
    sizes = model.op("stack", [2, 1], [1], [120], axis=0)
    name = model.op("reshape", [1, 120], source, args={"shape": sizes})
    product = model.op(
        "matmul", [1, 7], name, model.fix(DENSE.T, 6), transpose_a=False, transpose_b=False
    )
    return product, x.flatten(1) @ DENSE.T


def leaky_sum(model, source, x):
    names, (a, b) = two_sides(model, source, x)
    name = model.op("leaky-relu", x.shape, model.op("add", x.shape, *names), alpha=26 / 256)
    return name, functional.leaky_relu(a + b, 26 / 256)


def difference(model, source, x):
    names, (a, b) = two_sides(model, source, x)
    return model.op("sub", x.shape, *names), a - b


def another_grid(model, source, x):
    name, y = convolution(model, source, x)
    return convolution(model, model.fix(model.fix(name, 5), 3), rounded(rounded(y, 5), 3))


def scale_and_relu(model, source, x):
    args = {"scale": model.fix(GAINS, 5), "bias": model.fix(OFFSETS, 5)}
    name = model.op("relu", x.shape, model.op("scale", x.shape, source, args=args, axis=3))
    return name, (x * GAINS + OFFSETS).relu()


@pytest.mark.parametrize(
    "middle",
    [flatten_and_dense, dense_of_tensorflow, leaky_sum, difference, another_grid, scale_and_relu],
)
def test_it_is_one_subgraph_with_the_values_that_the_file_means(middle, tmp_path):
    model = AmdModel()
    name, y = middle(model, model.fix(model.data(X.shape), 4), X)
    model.fix(name, 3)
    path = model.save(tmp_path / "net.xmodel")
    report = dpuforge.compile(path, "kv260", tmp_path / "dpu.xmodel")
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    for file, backend in ((path, "host"), (tmp_path / "dpu.xmodel", "sim")):
        np.testing.assert_array_equal(dpuforge.Session(file, backend)(X.numpy()), rounded(y, 3))
