"""An xmodel in the place of an Ultralytics network."""

import os
from typing import Any

import torch
from ultralytics import YOLO

from dpuforge._api.session import Session
from dpuforge._bridge import paths
from dpuforge._core import Error


class Network(torch.nn.Module):
    """It has the attributes that Ultralytics reads of a network."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.task = session.task
        self.names = dict(enumerate(session.class_names))
        self.stride = torch.tensor([32.0])
        self.yaml = {"channels": session.inputs[0].shape[1]}
        if session.keypoints:
            self.kpt_shape = session.keypoints
        self.placement = torch.nn.Parameter(torch.empty(0), requires_grad=False)

    @property
    def end2end(self) -> bool:
        return self.session.head == "boxes"

    @end2end.setter
    def end2end(self, wanted: bool) -> None:
        """An xmodel has the one head that it was made with."""

    def __deepcopy__(self, memo: Any) -> "Network":
        return self

    def forward(self, pictures: torch.Tensor, **unused: Any) -> Any:
        outputs = self.session(pictures)
        if isinstance(outputs, tuple):
            return [torch.from_numpy(output) for output in outputs]
        return torch.from_numpy(outputs)


class Deployed(YOLO):  # type: ignore[misc]
    def __init__(self, model: paths.Path, backend: str, threads: int) -> None:
        session = Session(model, backend, threads)
        tensors = 2 if session.task == "segment" else 1
        if (
            not session.task
            or session.head not in ("", "yolov8", "boxes")
            or len(session.outputs) != tensors
        ):
            raise Error(f"'{os.fspath(model)}' does not have the outputs of an Ultralytics model")
        super().__init__(os.path.abspath(model), task=session.task)
        self.model = Network(session)
        # The input has one size, so pictures must be padded to all of it.
        self._fixed = {"imgsz": session.inputs[0].shape[2:], "rect": False, "device": "cpu"}

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return super().predict(*args, **{**kwargs, **self._fixed})

    def val(self, *args: Any, **kwargs: Any) -> Any:
        return super().val(*args, **{"batch": 1, **kwargs, **self._fixed})
