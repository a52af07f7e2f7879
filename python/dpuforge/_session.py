"""Runs a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpuforge import _core, _paths
from dpuforge._calls import CallingConvention, to_array
from dpuforge._core import Error


class Session:
    """A float, quantized or compiled xmodel, ready to run.

    `backend` runs the DPU subgraphs: "host" computes their operators, and "sim" executes their
    machine code. Both give the same bytes. `threads=0` means one per core.
    """

    def __init__(self, model: _paths.Path, backend: str = "host", threads: int = 1) -> None:
        if not isinstance(threads, int) or abs(threads) >= 2**31:
            raise Error(f"threads must be a small whole number, not {threads!r}")
        self._session = _core.Session(_paths.encode(model, "model"), str(backend), threads)
        self._convention = CallingConvention(self._session)
        self.backend = backend

    @property
    def inputs(self) -> list[_core.Port]:
        """The `name`, `shape` and `dtype` of each input tensor."""
        return self._session.inputs

    @property
    def outputs(self) -> list[_core.Port]:
        """The `name`, `shape` and `dtype` of each output tensor."""
        return self._session.outputs

    @property
    def dpu_subgraphs(self) -> list[_core.DpuSubgraph]:
        """The `name` and `target` of each, and its `inputs` and `outputs` as name to shape."""
        return self._session.dpu_subgraphs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Arrays or tensors in, arrays out: the model's own layout and nesting, any batch size."""
        return self._convention.nest(self._session.run(self._convention.flatten(args, kwargs)))

    def run_subgraph(self, name: str, inputs: Mapping[str, Any]) -> dict[str, NDArray[np.int8]]:
        """Runs one DPU subgraph on raw int8 tensors, by their names in the xmodel."""
        if not isinstance(inputs, Mapping):
            raise Error("the inputs of a subgraph are a dict from tensor name to int8 array")
        arrays = {str(key): to_array(value, key) for key, value in inputs.items()}
        return self._session.run_subgraph(str(name), arrays)
