"""From an Ultralytics model to an ONNX file, through its own exporter.

`dpuforge` calls `main` for a .pt file, with that path, a folder and perhaps a height and a
width. The outcome is in result.json in the folder.
"""

import contextlib
import importlib.util
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dpuforge._core import Error, is_checkpoint


def is_ultralytics(model: Any) -> bool:
    """A .pt file counts, since the user has named it."""
    if isinstance(model, str | os.PathLike):
        return is_checkpoint(os.fsencode(model))
    return any(kind.__module__ == "ultralytics.engine.model" for kind in type(model).__mro__)


def require(*packages: str) -> None:
    if not all(importlib.util.find_spec(name) for name in packages):
        raise Error("this needs Ultralytics; run `pip install 'dpuforge[ultralytics]'`")


def load(model: Any) -> Any:
    if not isinstance(model, str | os.PathLike):
        return model
    path = os.fspath(model)
    way_out = "save any other PyTorch model with torch.export.save, as a .pt2 file"
    if not importlib.util.find_spec("ultralytics"):
        raise Error(
            f"'{path}' is read as an Ultralytics checkpoint, which needs "
            f"`pip install 'dpuforge[ultralytics]'`; {way_out}"
        )
    from ultralytics import YOLO

    try:
        with _quiet():
            return YOLO(os.path.abspath(path))
    except Exception as error:  # A pickle may raise anything.
        cause = str(error).strip().split("\n")[0]
        raise Error(f"'{path}' is not an Ultralytics checkpoint ({cause}); {way_out}") from error


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """It also keeps the exporter from hiding the GPUs from the rest of the program."""
    logger, devices = logging.getLogger("ultralytics"), os.environ.get("CUDA_VISIBLE_DEVICES")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        if devices is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = devices


def stem_of(model: Any) -> str:
    return Path(model.ckpt_path or model.cfg or "model").stem


def training_data(model: Any) -> str:
    """What it was trained on, if that is on this machine."""
    settings = (model.ckpt or {}).get("train_args") or {}
    data = str(model.overrides.get("data") or settings.get("data") or "")
    return data if os.path.exists(data) else ""


def to_onnx(model: Any, folder: Path, size: Sequence[int] = ()) -> Path:
    """The file is in `folder`, and not beside the weights, where the user may have one."""
    if isinstance(model.model, str | os.PathLike):
        return Path(model.model)
    require("onnx")
    place = getattr(model.model, "pt_path", None)
    model.model.pt_path = str(folder / f"{stem_of(model)}.pt")
    try:
        with _quiet():
            options = {"imgsz": list(size)} if size else {}
            return Path(model.export(format="onnx", simplify=False, device="cpu", **options))
    except Exception as error:
        raise Error(f"Ultralytics cannot export '{stem_of(model)}' to ONNX: {error}") from error
    finally:
        model.model.pt_path = place


def main(path: str, folder: str, *size: str) -> None:
    os.environ["YOLO_AUTOINSTALL"] = "false"  # It would install any module that a pickle names.
    try:
        model = load(path)
        exported = to_onnx(model, Path(folder), [int(extent) for extent in size])
        result = {"model": str(exported), "data": training_data(model)}
    except Error as error:
        result = {"error": str(error)}
    Path(folder, "result.json").write_text(json.dumps(result))
