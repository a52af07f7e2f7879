"""What a model finds in a picture."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._core import Error


def options_of(
    confidence: float, iou: float | None, max_detections: int, top: int = 5
) -> _core.PredictOptions:
    try:
        return _core.PredictOptions(confidence, iou, max_detections, top)
    except TypeError:
        raise Error(
            "confidence and iou must be numbers, and max_detections and top whole ones above 0"
        ) from None


def to_pixels(picture: Any, rgb: bool = False) -> NDArray[Any]:
    """Height, width and one or three channels, with blue first."""
    if isinstance(picture, (str, os.PathLike)):
        array: NDArray[Any] = _core.read_picture(os.fsencode(picture))
        return array.view(np.uint16) if array.dtype == np.int16 else array
    if hasattr(picture, "getexif"):
        from PIL import ImageOps

        upright = ImageOps.exif_transpose(picture)
        as_it_is = upright.mode in ("L", "I;16", "I", "F")
        picture, rgb = np.asarray(upright if as_it_is else upright.convert("RGB")), True
    if not isinstance(picture, np.ndarray):
        raise Error(f"a picture is a path, a PIL image or an array, not {type(picture).__name__}")
    array = picture[..., None] if picture.ndim == 2 else picture
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or array.dtype.kind not in "uif":
        raise Error(
            f"a picture is height x width x 3 of uint8, not {array.dtype} {list(picture.shape)}; "
            "call the session itself with a tensor that is prepared already"
        )
    exact = array.dtype.kind == "u" and array.itemsize <= 2
    colours = array[..., :3]
    dtype = array.dtype.newbyteorder("=") if exact else np.dtype(np.float32)
    return np.require(colours[..., ::-1] if rgb else colours, dtype, ["C", "A"])


@dataclass(frozen=True)
class Detection:
    """`box` is x0, y0, x1, y1 in the picture's pixels. `rotated` is x, y, width, height and an
    angle in radians, and each of `keypoints` is x, y and a score."""

    box: tuple[float, ...]
    score: float
    class_id: int
    name: str
    rotated: tuple[float, ...] | None = None
    keypoints: list[tuple[float, float, float]] = field(default_factory=list, repr=False)
    _window: Any = field(default=None, repr=False, compare=False)

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """As large as the picture, and made anew on each use."""
        if self._window is None:
            return None
        (width, height), (x, y, part) = self._window
        whole = np.zeros((height, width), bool)
        whole[y : y + part.shape[0], x : x + part.shape[1]] = part
        return whole


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    score: float
    name: str


class Prediction:
    """The model's task fills `detections`, `top` or `class_map`. It iterates over its detections,
    and prints as the runner does."""

    def __init__(self, answer: _core.Answer) -> None:
        self._answer = answer
        self.width, self.height = answer.size
        self.detections = [self._detection(found) for found in answer.detections]
        self.top = [ClassScore(x.class_id, x.score, x.name) for x in answer.top]
        self.class_map: NDArray[np.int16] | None = answer.class_map()
        self.milliseconds = dict(zip(("prepare", "network", "decode"), answer.milliseconds))

    def _detection(self, found: _core.Detection) -> Detection:
        rotated, window = found.rotated, found.mask()
        return Detection(
            tuple(found.box),
            found.score,
            found.class_id,
            found.name,
            tuple(rotated) if rotated else None,
            found.keypoints,
            window and (self._answer.size, window),
        )

    def __iter__(self) -> Iterator[Detection]:
        return iter(self.detections)

    def __len__(self) -> int:
        return len(self.detections)

    def __getitem__(self, index: int) -> Detection:
        return self.detections[index]

    def __str__(self) -> str:
        return self._answer.text().rstrip()

    def as_dict(self) -> dict[str, Any]:
        """What `dpuforge-run --json` gives for a sample, without its `input`."""
        described: dict[str, Any] = json.loads(self._answer.json())
        return described

    def draw(
        self, picture: Any, output: paths.Path | None = None, *, rgb: bool = False
    ) -> NDArray[np.uint8]:
        """A copy of the picture with the results drawn in, also written to a .jpg or .png `output`.

        It has blue first, unless `rgb` is set.
        """
        drawn: NDArray[np.uint8] = self._answer.draw(to_pixels(picture, rgb))
        if output is not None:
            _core.write_picture(paths.output_path(output, picture), drawn)
        return drawn[..., ::-1].copy() if rgb else drawn
