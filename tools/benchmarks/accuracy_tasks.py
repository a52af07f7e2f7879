"""The networks, data and metrics of the accuracy benchmark."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from box_metrics import Boxes, boxes_of, mean_average_precision, suppressed
from numpy.typing import NDArray
from PIL import Image

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Task:
    metric: Literal["agreement", "top-1", "mAP"]
    prepare: Callable[[Image.Image], Array]  # To height, width and channels.
    # Of one picture's outputs: which cells pass the threshold, the class, or the boxes. Boxes are
    # measured in the longer side of the picture.
    decide: Callable[[Sequence[Array]], Array]
    hub_name: str = ""  # Of timm, or with a slash of Hugging Face's transformers.
    centred: bool = False  # The picture is padded on both sides, and not only right and below.


def _resized(picture: Image.Image, width: int, height: int) -> Array:
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32)


def _letterboxed(picture: Image.Image, side: int, centred: bool) -> Array:
    width, height = (round(side * extent / max(picture.size)) for extent in picture.size)
    left, top = ((side - extent) // 2 * centred for extent in (width, height))
    values = np.full((side, side, 3), 114, np.float32)
    values[top : top + height, left : left + width] = _resized(picture, width, height)
    return values


def _classifier(
    hub_name: str,
    mean: Sequence[float] = (0.485, 0.456, 0.406),
    deviation: Sequence[float] = (0.229, 0.224, 0.225),
) -> Task:
    def prepare(picture: Image.Image) -> Array:
        values = np.asarray(picture)[16:240, 16:240] / 255
        return np.asarray((values - mean) / deviation)

    return Task("top-1", prepare, lambda y: np.asarray(y[0].argmax()), hub_name)


def _yolov8_boxes(outputs: Sequence[Array]) -> Boxes:
    places, scores = np.split(outputs[0][0].T, [4], axis=1)
    return suppressed(boxes_of(scores.argmax(1), scores.max(1), places / 640))


def _yolox_boxes(outputs: Sequence[Array]) -> Boxes:
    offsets, sizes, objects, scores = np.split(outputs[0][0], [2, 4, 5], axis=1)
    cells = np.array([(x, y, n) for n in (52, 26, 13) for y in range(n) for x in range(n)])
    places = np.hstack([offsets + cells[:, :2], np.exp(sizes)]) / cells[:, 2:]
    return suppressed(boxes_of(scores.argmax(1), objects[:, 0] * scores.max(1), places))


TASKS = {
    "yolov8n": Task(
        "mAP", lambda picture: _letterboxed(picture, 640, True) / 255, _yolov8_boxes, centred=True
    ),
    "yolox_nano": Task(
        "mAP", lambda picture: _letterboxed(picture, 416, False)[..., ::-1], _yolox_boxes
    ),
    "fastestdet": Task(
        "agreement",
        lambda picture: _resized(picture, 352, 352)[..., ::-1] / 255,
        lambda y: y[0][0, 0].clip(0) ** 0.6 * y[0][0, 5:].max(0).clip(0) ** 0.4 > 0.65,
    ),
    "ultraface_rfb_320": Task(
        "agreement",
        lambda picture: (_resized(picture, 320, 240) - 127) / 128,
        lambda y: y[0][0, :, 1] > 0.7,
    ),
    "yunet_n_320": Task(
        "agreement",
        lambda picture: _resized(picture, 320, 320)[..., ::-1],
        lambda y: np.concatenate([(y[i] * y[i + 3]).ravel() for i in range(3)]) > 0.5,
    ),
    "resnet18": _classifier("resnet18.a1_in1k"),
    "resnet50": _classifier("resnet50.a1_in1k"),
    "mobilenetv2": _classifier("mobilenetv2_100.ra_in1k"),
    "mobilenetv3_large": _classifier("mobilenetv3_large_100.ra_in1k"),
    "mobilenetv3_small": _classifier("mobilenetv3_small_100.lamb_in1k"),
    "efficientnet_b0": _classifier("efficientnet_b0.ra_in1k"),
    "efficientnetv2_b0": _classifier("tf_efficientnetv2_b0.in1k"),
    "convnext_atto": _classifier("convnext_atto.d2_in1k"),
    "vit_tiny": _classifier("vit_tiny_patch16_224.augreg_in21k_ft_in1k", [0.5] * 3, [0.5] * 3),
    "vit_base": _classifier("google/vit-base-patch16-224", [0.5] * 3, [0.5] * 3),
}


def _rows(shared: Path, split: str) -> list[dict[str, str]]:
    with open(shared / "images/labels.csv") as table:
        return [row for row in csv.DictReader(table) if row["split"] == split]


def _pictures(shared: Path, task: Task, split: str) -> list[Path]:
    if task.metric == "mAP":
        return sorted((shared / "coco/images" / {"calib": "train", "eval": "val"}[split]).iterdir())
    return [shared / "images" / row["file"] for row in _rows(shared, split)]


def _labelled_boxes(shared: Path, task: Task, picture: Path) -> Boxes:
    path = shared / "coco/labels/val" / f"{picture.stem}.txt"
    rows = np.array(path.read_text().split() if path.exists() else [], float).reshape(-1, 5)
    with Image.open(picture) as opened:
        extents = np.array(opened.size) / max(opened.size)
    places = rows[:, 1:] * np.tile(extents, 2)
    places[:, :2] += (1 - extents) / 2 * task.centred
    return boxes_of(rows[:, 0], np.ones(len(rows)), places)


def samples(shared: Path, task: Task, split: str) -> Iterator[Array]:
    for path in _pictures(shared, task, split):
        values = task.prepare(Image.open(path).convert("RGB"))
        yield np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)


def decisions(shared: Path, task: Task, run: Callable[[Array], Any]) -> list[Array]:
    outputs = (run(x) for x in samples(shared, task, "eval"))
    return [task.decide(y if isinstance(y, tuple | list) else [y]) for y in outputs]


def score(shared: Path, task: Task, ours: Sequence[Array], exact: Sequence[Array]) -> float:
    """Top-1 or mAP in percent, or the F1 score between the detections of two models."""
    if task.metric == "mAP":
        pictures = _pictures(shared, task, "eval")
        return mean_average_precision(ours, [_labelled_boxes(shared, task, x) for x in pictures])
    found, wanted = np.stack(ours), np.stack(exact)
    if task.metric == "top-1":
        return float(100 * np.mean(found == [int(row["label"]) for row in _rows(shared, "eval")]))
    return float(2 * np.sum(found & wanted) / (found.sum() + wanted.sum()))
