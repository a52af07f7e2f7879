"""Runs a model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpuforge import _core
from dpuforge._api.prediction import Prediction, options_of, to_pixels
from dpuforge._bridge import paths
from dpuforge._bridge.calling_convention import CallingConvention, to_array
from dpuforge._core import Error


class Session:
    """A float, quantized or compiled xmodel, ready to run.

    `backend` runs the DPU subgraphs: "xrt" or "vivado" is the hardware, "host" computes their
    operators, and "sim" executes their machine code. All give the same bytes. "auto" is the
    hardware if there is any, and otherwise "host", with one warning in a process; a DPU that cannot
    be used is an error. `threads=0` means one per processor.

    Any number of threads may call a session, and `frames` samples run at once; 0 leaves that to the
    backend. `xclbin`, `packet` and `timeout`, in seconds, are for the "xrt" backend.

    A pickle or copy holds the model itself. A forked process may use a session that it inherits,
    unless that runs on hardware.
    """

    def __init__(
        self,
        model: paths.Path,
        backend: str = "auto",
        threads: int = 1,
        *,
        frames: int = 0,
        xclbin: paths.Path | None = None,
        packet: str = "pairs",
        timeout: float = 10.0,
    ) -> None:
        for name, count in (("threads", threads), ("frames", frames)):
            if not isinstance(count, int) or abs(count) >= 2**31:
                raise Error(f"{name} must be a small whole number, not {count!r}")
        if not isinstance(timeout, (int, float)):
            raise Error(f"timeout must be a number of seconds, not {timeout!r}")
        self._session = _core.Session(
            paths.encode(model, "model"),
            str(backend),
            threads,
            frames,
            b"" if xclbin is None else paths.encode(xclbin, "xclbin"),
            str(packet),
            timeout,
        )
        self._convention = CallingConvention(self._session)
        recorded = json.loads(_core.task_of(self._session))
        # What the model records of its outputs' meaning. Each may be empty.
        self.task: str = recorded["task"]
        self.head: str = recorded["head"]
        self.class_names: list[str] = recorded["names"]
        self.keypoints: list[int] = recorded["keypoints"]

    @property
    def backend(self) -> str:
        """The one in use; never "auto"."""
        return self._session.backend

    @property
    def why_no_dpu(self) -> str:
        """Why "auto" became "host" for a compiled model, and otherwise empty."""
        return self._session.why_no_dpu

    @property
    def frames(self) -> int:
        """How many samples run at once."""
        return self._session.frames

    @property
    def inputs(self) -> list[_core.Port]:
        """The `name`, `shape` and `dtype` of each input tensor."""
        return self._session.inputs

    @property
    def outputs(self) -> list[_core.Port]:
        """The `name`, `shape` and `dtype` of each output tensor.

        The sizes of its `counted_axes` depend on the data, and `shape` has their bounds.
        """
        return self._session.outputs

    @property
    def dpu_subgraphs(self) -> list[_core.DpuSubgraph]:
        """The `name` and `target` of each, and its `inputs` and `outputs` as name to shape."""
        return self._session.dpu_subgraphs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Arrays or tensors in, arrays out: the model's own layout and nesting, any batch size."""
        return self._convention.nest(self._session.run(self._convention.flatten(args, kwargs)))

    def predict(
        self,
        picture: Any,
        confidence: float = 0.25,
        iou: float | None = None,
        *,
        max_detections: int = 300,
        top: int = 5,
        rgb: bool = False,
    ) -> Prediction:
        """What the model finds in a picture of any size, as `dpuforge-run` gives it.

        `picture` is a path, a PIL image, or an array of height, width and colours. An array has
        blue first, as in OpenCV, unless `rgb` is set.
        """
        options = options_of(confidence, iou, max_detections, top)
        return Prediction(_core.predict(self._session, to_pixels(picture, rgb), options))

    def run_subgraph(self, name: str, inputs: Mapping[str, Any]) -> dict[str, NDArray[np.int8]]:
        """Runs one DPU subgraph on raw int8 tensors, by their names in the xmodel."""
        if not isinstance(inputs, Mapping):
            raise Error("the inputs of a subgraph are a dict from tensor name to int8 array")
        arrays = {str(key): to_array(value, key) for key, value in inputs.items()}
        return self._session.run_subgraph(str(name), arrays)
