"""What torchvision's detectors need, to be taken as they are."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import dpuforge.nn  # noqa: F401  It defines the operator.
from dpuforge._bridge.meaning import Meaning
from dpuforge._core import Error


def _is(model: Any, *names: str) -> bool:
    return any(
        kind.__module__.startswith("torchvision.models.detection.") and kind.__name__ in names
        for kind in type(model).__mro__
    )


def is_detector(model: Any) -> bool:
    return _is(model, "SSD", "FCOS", "RetinaNet", "GeneralizedRCNN")


def refuse_two_stages(model: torch.nn.Module) -> None:
    for name, part in model.named_modules():
        if _is(part, "GeneralizedRCNN"):
            backbone = f"{name}.backbone".removeprefix(".")
            raise Error(
                f"{type(part).__name__} is a two-stage detector, whose second stage runs on "
                "regions that the first one chooses, and the DPU runs only fixed shapes. Use SSD, "
                "FCOS, RetinaNet or a YOLO model, or deploy its backbone with "
                f"outputs=['{backbone}']"
            )


def one_by_one(batch: Any) -> list[tuple[Any]]:
    """A call for each picture of a batch, which is a list, a tensor, or one with its targets."""
    nested = (
        isinstance(batch, tuple | list) and len(batch) > 0 and getattr(batch[0], "ndim", 4) == 4
    )
    pictures = batch[0] if nested else batch
    if getattr(pictures, "ndim", 0) == 4:
        return [(picture[None],) for picture in pictures]
    return [
        ([picture],) for picture in (pictures if isinstance(pictures, tuple | list) else [pictures])
    ]


def example_for(model: Any) -> tuple[Any]:
    """A picture that the model need not scale."""
    width, height = model.transform.fixed_size or [model.transform.min_size[-1]] * 2
    return (torch.zeros(1, 3, height, width),)


def meaning_of(model: Any) -> Meaning:
    fit = "stretch" if model.transform.fixed_size else "corner"
    return Meaning(preprocessing={"fit": fit}, task="detect", head="boxes")


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Any:
    return torch.ops.dpuforge.nms(boxes, scores, iou_threshold, idxs)


@contextlib.contextmanager
def exportable_nms() -> Iterator[None]:
    """`batched_nms` branches on the number of boxes, which an export cannot. Models hold the
    function itself, so its code is replaced and not its name."""
    boxes = sys.modules.get("torchvision.ops.boxes")
    if boxes is None:
        yield
        return
    code, boxes.batched_nms.__code__ = boxes.batched_nms.__code__, _batched_nms.__code__
    try:
        yield
    finally:
        boxes.batched_nms.__code__ = code
