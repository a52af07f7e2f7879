"""The networks, data and metrics of the accuracy benchmark."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Task:
    prepare: Callable[[Image.Image], Array]  # To height, width and channels.
    # Of one picture's outputs: which cells pass the threshold, or else the class.
    decide: Callable[[Sequence[Array]], Array]
    timm_name: str = ""


def _resized(picture: Image.Image, width: int, height: int) -> Array:
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32)


def _classifier(timm_name: str) -> Task:
    def prepare(picture: Image.Image) -> Array:
        values = np.asarray(picture)[16:240, 16:240] / 255
        return np.asarray((values - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])

    return Task(prepare, lambda y: np.asarray(y[0].argmax()), timm_name)


TASKS = {
    "fastestdet": Task(
        lambda picture: _resized(picture, 352, 352)[..., ::-1] / 255,
        lambda y: y[0][0, 0].clip(0) ** 0.6 * y[0][0, 5:].max(0).clip(0) ** 0.4 > 0.65,
    ),
    "ultraface_rfb_320": Task(
        lambda picture: (_resized(picture, 320, 240) - 127) / 128, lambda y: y[0][0, :, 1] > 0.7
    ),
    "yunet_n_320": Task(
        lambda picture: _resized(picture, 320, 320)[..., ::-1],
        lambda y: np.concatenate([(y[i] * y[i + 3]).ravel() for i in range(3)]) > 0.5,
    ),
    "resnet18": _classifier("resnet18.a1_in1k"),
    "resnet50": _classifier("resnet50.a1_in1k"),
    "mobilenetv2": _classifier("mobilenetv2_100.ra_in1k"),
    "efficientnet_b0": _classifier("efficientnet_b0.ra_in1k"),
}


def _rows(shared: Path, split: str) -> list[dict[str, str]]:
    with open(shared / "images/labels.csv") as table:
        return [row for row in csv.DictReader(table) if row["split"] == split]


def samples(shared: Path, task: Task, split: str) -> Iterator[Array]:
    for row in _rows(shared, split):
        values = task.prepare(Image.open(shared / "images" / row["file"]).convert("RGB"))
        yield np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)


def decisions(shared: Path, task: Task, run: Callable[[Array], Any]) -> Array:
    outputs = (run(x) for x in samples(shared, task, "eval"))
    return np.stack([task.decide(y if isinstance(y, tuple | list) else [y]) for y in outputs])


def score(shared: Path, task: Task, ours: Array, exact: Array) -> float:
    """Top-1 in percent, or the F1 score between the detections of two models."""
    if task.timm_name:
        return float(100 * np.mean(ours == [int(row["label"]) for row in _rows(shared, "eval")]))
    return float(2 * np.sum(ours & exact) / (ours.sum() + exact.sum()))
