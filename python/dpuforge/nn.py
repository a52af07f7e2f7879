"""Pieces for PyTorch models: quant stubs, fake quantization and non-maximum suppression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dpuforge import _core
from dpuforge._bridge.calling_convention import to_array
from dpuforge._core import Error

__all__ = ["DeQuantStub", "QuantStub", "fake_quantize", "nms"]


@torch.library.custom_op("dpuforge::stub", mutates_args=())
def _stub(x: Tensor, opens: bool) -> Tensor:
    return x.clone()


_stub.register_fake(lambda x, opens: torch.empty_like(x))


class QuantStub(torch.nn.Module):
    """Opens a quantized region. With stubs in a model, all that lies outside stays float."""

    def forward(self, x: Tensor) -> Tensor:
        return _stub(x, True) if torch.compiler.is_exporting() else x


class DeQuantStub(torch.nn.Module):
    """Closes a quantized region."""

    def forward(self, x: Tensor) -> Tensor:
        return _stub(x, False) if torch.compiler.is_exporting() else x


@torch.library.custom_op("dpuforge::nms", mutates_args=())
def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float, groups: Tensor | None) -> Tensor:
    arrays = to_array(boxes.float(), "boxes"), to_array(scores.float(), "scores")
    kinds = None if groups is None else to_array(groups.long(), "groups")
    kept = _core.nms(*arrays, iou_threshold, kinds)
    return torch.tensor(kept, dtype=torch.int64, device=boxes.device)


@_nms.register_fake
def _nms_shape(
    boxes: Tensor, scores: Tensor, iou_threshold: float, groups: Tensor | None
) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, groups: Tensor | None = None
) -> Tensor:
    """The indices of the boxes that non-maximum suppression keeps, by falling score.

    A row of `boxes` is x0, y0, x1, y1, or for a rotated one x, y, width, height and an angle in
    radians that turns the x axis towards the y axis. A box suppresses only within its group.
    """
    kept: Tensor = _nms(boxes.detach(), scores.detach(), float(iou_threshold), groups)
    return kept


def _half_up(x: Tensor) -> Tensor:
    return ((2 * x).floor() * 0.5).ceil()  # Adding one half first could itself round.


_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "half_even": torch.round,
    "half_up": _half_up,
    "half_down": lambda x: -_half_up(-x),
    "std_round": lambda x: x.sign() * _half_up(x.abs()),
}


def fake_quantize(
    x: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int = 0,
    quant_min: float = -128,
    quant_max: float = 127,
    axis: int | None = None,
    round_mode: str = "half_even",
) -> Tensor:
    """`x` rounded to the levels from `quant_min` to `quant_max`, in its own type and on its device.

    With an `axis`, `scale` and `zero_point` have a value for each index along it. Gradients reach
    `x` where it does not saturate. `scale` gets the rounding error there, and the bound elsewhere.
    The DPU's `round_mode` is "half_up".
    """
    if round_mode not in _ROUNDINGS:
        raise Error(f"round_mode cannot be {round_mode!r}; the choices are {', '.join(_ROUNDINGS)}")
    wide = torch.promote_types(x.dtype, torch.float32)
    step, zero = (torch.as_tensor(p, dtype=wide, device=x.device) for p in (scale, zero_point))
    if axis is not None:
        if any(p.numel() not in (1, x.shape[axis]) for p in (step, zero)):
            raise Error(f"scale and zero_point need {x.shape[axis]} values for axis {axis}")
        shape = [-1] + [1] * (x.ndim - 1 - axis % x.ndim)
        step, zero = step.reshape(shape), zero.reshape(shape)
    with torch.no_grad():
        scaled = x.to(wide) * step.reciprocal()
        free = _ROUNDINGS[round_mode](scaled) + zero
        levels = free.clamp(quant_min, quant_max)
    if not (torch.is_grad_enabled() and (x.requires_grad or step.requires_grad)):
        return ((levels - zero) * step).to(x.dtype)
    result: Tensor = _StraightThrough.apply(x, step, levels - zero, scaled, levels == free)
    return result


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, step: Tensor, levels: Tensor, scaled: Tensor, inside: Tensor
    ) -> Tensor:
        slopes = torch.where(inside, levels - scaled, levels) if step.requires_grad else None
        ctx.save_for_backward(inside, slopes)
        ctx.step_shape = step.shape
        return (levels * step).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None, None]:
        inside, slopes = ctx.saved_tensors
        of_step = None if slopes is None else (gradient * slopes).sum_to_size(ctx.step_shape)
        return gradient * inside, of_step, None, None, None
