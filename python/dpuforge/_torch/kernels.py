"""Our operators in PyTorch, with gradients. Tests hold them to the C++ kernels."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Attrs: TypeAlias = dict[str, Any]  # With the result's `shape` and `dtype`.
Kernel: TypeAlias = Callable[..., Tensor]  # Takes the attributes, then the operands.

FIRST = (0, 3, 1, 2)  # From channels last to channels first, and back.
LAST = (0, 2, 3, 1)


def _plain(function: Callable[..., Tensor]) -> Kernel:
    return lambda _, *operands: function(*operands)


def _narrow_float(a: Attrs, x: Tensor) -> Tensor:
    narrow = torch.float16 if a["digits"] == 11 else torch.bfloat16
    return x.clamp(-a["max"], a["max"]).to(narrow).to(x.dtype)


_SAME_NAME = """abs acos acosh add asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc exp
expm1 floor fmod hypot less log log10 log1p log2 mul neg pow relu remainder round sigmoid sin sinh
sqrt sub tan tanh trunc where"""

# They work in any layout.
ELEMENTWISE: dict[str, Kernel] = {
    "bit-and": _plain(torch.bitwise_and),
    "bit-or": _plain(torch.bitwise_or),
    "bit-xor": _plain(torch.bitwise_xor),
    "cast": lambda a, x: x.to(a["dtype"]),
    "check-index": lambda a, x: torch.where(x < 0, x + a["extent"], x),
    "clamp": lambda a, x: x.clamp(a.get("min", -torch.inf), a.get("max", torch.inf)),
    "div": lambda _, x, y: x.div(y, rounding_mode=None if x.is_floating_point() else "trunc"),
    "elu": lambda a, x: F.elu(x, a.get("alpha", 1.0)),
    "equal": _plain(torch.eq),
    "floor-div": _plain(torch.floor_divide),
    "gelu": _plain(F.gelu),
    "gelu-tanh": lambda _, x: F.gelu(x, approximate="tanh"),
    "hard-sigmoid": _plain(F.hardsigmoid),
    "hard-swish": _plain(F.hardswish),
    "identity": lambda _, x: x,
    "leaky-relu": lambda a, x: F.leaky_relu(x, a["alpha"]),
    "less-equal": _plain(torch.le),
    "max": _plain(torch.maximum),
    "min": _plain(torch.minimum),
    "mish": _plain(F.mish),
    "narrow-float": _narrow_float,
    "not-equal": _plain(torch.ne),
    "parametric-relu": lambda _, x, slopes: torch.where(x < 0, x * slopes, x),
    "relu6": _plain(F.relu6),
    "softplus": _plain(F.softplus),
    "swish": _plain(F.silu),
}
ELEMENTWISE.update((name, _plain(getattr(torch, name))) for name in _SAME_NAME.split())


def _padded(a: Attrs, x: Tensor, fill: float = 0) -> tuple[Tensor, tuple[int, int]]:
    """The map, and the padding that is still to be applied on both sides."""
    left, right, top, bottom = a["pad"]
    width, height = a["kernel"]
    if (left, top) == (right, bottom) and 0 <= 2 * left <= width and 0 <= 2 * top <= height:
        return x, (top, left)
    return F.pad(x, a["pad"], value=fill), (0, 0)


def _kernels(weights: Tensor, depthwise: bool) -> Tensor:
    return weights.transpose(0, 1).flatten(0, 1).unsqueeze(1) if depthwise else weights


def _convolution(depthwise: bool) -> Kernel:
    def convolve(a: Attrs, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        x, padding = _padded(a, x)
        stride, dilation = a["stride"][::-1], a.get("dilation", [1, 1])[::-1]
        return F.conv2d(
            x, _kernels(weights, depthwise), bias, stride, padding, dilation, a["group"]
        )

    return convolve


def _transposed(depthwise: bool) -> Kernel:
    def convolve(a: Attrs, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        groups, (left, _, top, _) = a["group"], a["pad"]
        kernels = _kernels(weights, depthwise).unflatten(0, (groups, -1)).transpose(1, 2)
        stride, dilation = a["stride"][::-1], a.get("dilation", [1, 1])[::-1]
        y = F.conv_transpose2d(
            x, kernels.flatten(0, 1).flip(2, 3), None, stride, 0, 0, groups, dilation
        )
        _, height, width, _ = a["shape"]
        y = F.pad(y, (-left, width + left - y.shape[3], -top, height + top - y.shape[2]))
        return y if bias is None else y + bias.view(-1, 1, 1)

    return convolve


def _max_pool(a: Attrs, x: Tensor) -> Tensor:
    x, padding = _padded(a, x, -torch.inf)
    return F.max_pool2d(x, a["kernel"][::-1], a["stride"][::-1], padding)


def _average_pool(a: Attrs, x: Tensor) -> Tensor:
    def pool(values: Tensor) -> Tensor:
        values, padding = _padded(a, values)
        return F.avg_pool2d(values, a["kernel"][::-1], a["stride"][::-1], padding)

    return pool(x) if a.get("count_include_pad", True) else pool(x) / pool(torch.ones_like(x))


def _resize(a: Attrs, x: Tensor) -> Tensor:
    size, corners = a["shape"][1:3], a.get("align_corners", False)
    centres = a.get("half_pixel_centers", False)
    if a["mode"] == "NEAREST":
        return F.interpolate(x, size, mode="nearest-exact" if centres else "nearest")
    return F.interpolate(x, size, mode="bilinear", align_corners=corners)


def _pixel_shuffle(a: Attrs, x: Tensor) -> Tensor:
    return (F.pixel_shuffle if a["upscale"] else F.pixel_unshuffle)(x, a["scale"])


# They take and give maps, and weights, with the channels first.
ON_MAPS: dict[str, Kernel] = {
    "avgpool2d": _average_pool,
    "conv2d": _convolution(depthwise=False),
    "depthwise-conv2d": _convolution(depthwise=True),
    "maxpool2d": _max_pool,
    "pixel-shuffle": _pixel_shuffle,
    "resize": _resize,
    "transposed-conv2d": _transposed(depthwise=False),
    "transposed-depthwise-conv2d": _transposed(depthwise=True),
}


def _reduction(function: Callable[..., Tensor]) -> Kernel:
    return lambda a, x: function(x, a["axis"], keepdim=True)


def _product(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    for axis in axes:
        x = x.prod(axis, keepdim)
    return x


def _concat(a: Attrs, *parts: Tensor) -> Tensor:
    return torch.cat(parts, a["axis"])


def _slice(a: Attrs, x: Tensor) -> Tensor:
    for axis, run in enumerate(a["runs"]):
        if run:
            first, count, step = run
            low, high = sorted((first, first + (count - 1) * step))
            x = x[(slice(None),) * axis + (slice(low, high + 1, abs(step)),)]
            x = x if step > 0 else x.flip(axis)
    return x


def _pad(a: Attrs, x: Tensor) -> Tensor:
    if a["mode"] == "CONSTANT":
        amounts = [amount for pair in reversed(a["pairs"]) for amount in pair]
        return F.pad(x, amounts, value=(a.get("constant_values") or [0])[0])
    for axis, pair in enumerate(a["pairs"]):
        if any(pair):
            sources = np.pad(np.arange(x.shape[axis]), pair, a["mode"].lower())
            x = x.index_select(axis, torch.tensor(sources.tolist(), device=x.device))
    return x


def _floor(x: Tensor) -> Tensor:
    """Gradients pass as if it did nothing."""
    return x.floor().detach() + (x - x.detach()) if x.requires_grad else x.floor()


def _ramps(a: Attrs, x: Tensor) -> Tensor:
    """Begins and ends with steps that the DPU lacks, so an export needs no scales in between."""
    channels = a["shape"][-1]
    shape = [channels] + [1] * (x.ndim - 1 - a["axis"] % x.ndim) + [-1]  # The ramps come last.
    slopes, offsets = (
        x.new_tensor(np.reshape(a[key], (-1, channels)).T.reshape(shape).tolist())
        for key in ("slopes", "offsets")
    )
    lines = _floor(x[..., None] * slopes + (offsets + 0.5))
    mean, *others = lines.clamp(-128.0 * a["signed"], 127.0).unbind(-1)
    for levels in others:
        mean = _floor((mean + levels + 1) / 2)
    if not a["gates"]:
        return (mean / 128).clamp(-1.0, 127 / 128)
    nudge = 1 / 1024  # It settles ties, which ONNX would round to even.
    return torch.where(x < 0, x * (mean - nudge) / 128, x * (mean + nudge) / 128)


# They work in any layout, once `axis`, `runs` and `pairs` follow it. The result keeps its rank.
ON_AXES: dict[str, Kernel] = {
    "argmax": lambda a, x: x.argmax(a["axis"], keepdim=True).to(a["dtype"]),
    "argmin": lambda a, x: x.argmin(a["axis"], keepdim=True).to(a["dtype"]),
    "concat": _concat,
    "cumulative-max": lambda a, x: x.cummax(a["axis"]).values,
    "cumulative-min": lambda a, x: x.cummin(a["axis"]).values,
    "cumulative-product": lambda a, x: x.cumprod(a["axis"]),
    "cumulative-sum": lambda a, x: x.cumsum(a["axis"]),
    "gather-channels": lambda a, x: x.index_select(
        a["axis"], torch.tensor(a["channels"], device=x.device)
    ),
    "log-softmax": lambda a, x: x.log_softmax(a["axis"]),
    "pad": _pad,
    "ramps": _ramps,
    "reduction_max": _reduction(torch.amax),
    "reduction_mean": _reduction(torch.mean),
    "reduction_min": _reduction(torch.amin),
    "reduction_product": _reduction(_product),
    "reduction_sum": _reduction(torch.sum),
    "softmax": lambda a, x: x.softmax(a["axis"]),
    "strided_slice": _slice,
}


def _matmul(a: Attrs, x: Tensor, y: Tensor, bias: Tensor | None = None) -> Tensor:
    x = x.mT if a.get("transpose_a") else x
    if a.get("transpose_b") and y.ndim == 2:
        return F.linear(x, y, bias)
    product = x @ (y.mT if a.get("transpose_b") else y)
    return product if bias is None else product + bias


def _group_norm(a: Attrs, x: Tensor, gains: Tensor, offsets: Tensor) -> Tensor:
    return F.group_norm(
        x.movedim(-1, 1), a.get("num_groups", 1), gains, offsets, a["epsilon"]
    ).movedim(1, -1)


def _head_matmul(a: Attrs, x: Tensor, y: Tensor) -> Tensor:
    def apart(tokens: Tensor) -> Tensor:
        return torch.unflatten(tokens, 2, (a["heads"], -1)).transpose(1, 2)

    if a["transpose_b"]:
        return apart(x) @ apart(y).mT
    return (x @ apart(y)).transpose(1, 2).flatten(2)


def _attention_softmax(a: Attrs, x: Tensor) -> Tensor:
    """Gradients are those of the softmax that is not rounded."""
    if "hidden" in a:
        hidden = x.new_tensor(a["hidden"]) != 0
        x = x.reshape(-1, len(hidden)).masked_fill(hidden, -torch.inf)
    scales = x.new_tensor(a.get("scales", [1.0])).view(-1, 1, 1)
    x = x.reshape(-1, len(scales), *[1, *a["shape"]][-2:])
    if a.get("position") is None:
        return (x * scales).softmax(-1)
    scores, steps = x.detach().double(), 2.0 ** a["position"]
    scores = (scores - scores.amax(-1, keepdim=True)) * scales.double()
    powers = (scores.exp() * 2**15 + 0.5).floor()
    sums = powers.cumsum(-1)
    halves = x.new_full([1], 2 * steps) / sums[..., -1:].to(x.dtype)
    after, before = (((s.to(x.dtype) * halves).floor() / 2).ceil() for s in (sums, sums - powers))
    shares: Tensor = (after - before).clamp(max=127.0) / steps
    if not x.requires_grad:
        return shares
    exact = (x * scales).softmax(-1)
    return shares + (exact - exact.detach())


def _moments(a: Attrs, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """The mean and one over the deviation, in double precision as the kernels have them."""
    x = x.double()
    mean = x.mean(axes, keepdim=True)
    return mean, 1 / ((x - mean).square().mean(axes, keepdim=True) + a["epsilon"]).sqrt()


def _scaled_layer_norm(a: Attrs, x: Tensor) -> Tensor:
    scales, gains, offsets = (x.new_tensor(a[key]) for key in ("scales", "gains", "offsets"))
    x = x * scales
    mean, factor = (moment.to(x.dtype) for moment in _moments(a, x, [-1]))
    return (x - mean) * factor * gains + offsets


def _scaled_group_norm(a: Attrs, x: Tensor) -> Tensor:
    scales, gains, offsets = (
        x.new_tensor(np.reshape(a[key], (a["num_groups"], -1)).tolist())
        for key in ("scales", "gains", "offsets")
    )
    groups = x.reshape(-1, int(np.prod(a["shape"][1:-1])), *scales.shape)
    mean, factor = _moments(a, groups * scales, [1, 3])
    gains = factor * gains.double()
    slopes, offsets = gains * scales.double(), offsets.double() - gains * mean
    return groups * slopes.to(x.dtype) + offsets.to(x.dtype)


def _strided_view(a: Attrs, x: Tensor) -> Tensor:
    places = sum(
        steps * index for steps, index in zip(a["steps"], np.indices(a["shape"]), strict=True)
    )
    return x.flatten()[torch.as_tensor(places + a["offset"], device=x.device)]


def _resample(a: Attrs, x: Tensor) -> Tensor:
    counts = torch.tensor(a["counts"], device=x.device)
    owners = torch.tensor(np.repeat(np.arange(len(a["counts"])), a["counts"]), device=x.device)
    taps = x.movedim(a["axis"], -1)[..., a["sources"]]
    result = x.new_zeros((*taps.shape[:-1], len(counts)))
    if "weights" in a:
        result = result.index_add(-1, owners, taps * x.new_tensor(a["weights"]))
    else:
        result = result.scatter_reduce(-1, owners.expand_as(taps), taps, "amax", include_self=False)
    return result.movedim(-1, a["axis"])


def _from_start(indices: Tensor, extent: int) -> Tensor:
    """A negative index counts from the end."""
    return torch.where(indices < 0, indices + extent, indices).long()


# They take the tensors as the xmodel has them.
AS_STORED: dict[str, Kernel] = {
    "attention-softmax": _attention_softmax,
    "broadcast": lambda a, x: x.expand([-1 if n == 1 else n for n in a["shape"]]),
    "gather-elements": lambda a, x, indices: x.gather(
        a["axis"], _from_start(indices, x.shape[a["axis"]])
    ),
    "group_norm": _group_norm,
    "head-matmul": _head_matmul,
    "layer_norm": lambda a, x, gains, offsets: F.layer_norm(
        x, gains.shape, gains, offsets, a["epsilon"]
    ),
    "matmul": _matmul,
    "permute": lambda a, x: x.permute(a["order"]),
    "resample": _resample,
    "reshape": lambda _, x: x,
    "scaled-group-norm": _scaled_group_norm,
    "scaled-layer-norm": _scaled_layer_norm,
    "sort-indices": lambda a, x: x.argsort(
        dim=a["axis"], descending=a["descending"], stable=True
    ).narrow(a["axis"], 0, a["count"]),
    "strided-view": _strided_view,
    "take": lambda a, x, indices: x.index_select(
        a["axis"], _from_start(indices.flatten(), x.shape[a["axis"]])
    ),
    "transpose": lambda a, x: x.permute(a["order"]),
}
