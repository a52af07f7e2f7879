"""Vitis AI's `vart`. Without a DPU, runners compute the same bytes on the CPU."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import xir
from dpuforge import Error, _core
from dpuforge._bridge.calling_convention import Array
from dpuforge_compat import UnsupportedError
from dpuforge_compat.buffers import TensorBuffer, read_input, store_output, writable_output
from dpuforge_compat.sessions import open_session

__all__ = ["Runner", "RunnerExt", "TensorBuffer"]

_Runner = TypeVar("_Runner", bound="Runner")
_OPENING = threading.Lock()
os.register_at_fork(
    before=_OPENING.acquire, after_in_parent=_OPENING.release, after_in_child=_OPENING.release
)


def _session_for(graph: xir.Graph, mode: str) -> _core.Session:
    backends = {"sim": "sim", "ref": "host"}
    if mode in backends:
        return open_session(graph._source, lambda call: None, backends[mode])
    if mode != "run":
        raise UnsupportedError(f"the runner mode {mode!r}", "use 'run', 'sim' or 'ref'")
    with _OPENING:
        process = os.getpid()  # A forked worker cannot use its parent's memory on the DPU.
        if process not in graph._dpu_sessions:
            graph._dpu_sessions[process] = open_session(graph._source, lambda call: None)
        return graph._dpu_sessions[process]


class Runner:
    """Runs one DPU subgraph. Any number of threads may call it."""

    def __init__(
        self,
        inputs: Sequence[xir.Tensor],
        outputs: Sequence[xir.Tensor],
        run: Callable[[list[Array]], list[Array]],
        backend: str,
    ) -> None:
        self._inputs = list(inputs)
        self._outputs = list(outputs)
        self._run = run
        self.backend = (
            backend  # Not in Vitis AI: "host" or "sim" if there is no hardware behind it.
        )
        self._jobs = itertools.count()

    @classmethod
    def create_runner(cls: type[_Runner], subgraph: xir.Subgraph, mode: str = "run") -> _Runner:
        if not isinstance(subgraph, xir.Subgraph):
            raise Error(f"create_runner takes an xir.Subgraph, not {type(subgraph).__name__}")
        if subgraph.get_attrs().get("device") != "DPU":
            raise UnsupportedError(
                f"a runner for '{subgraph.get_name()}', which is not a DPU subgraph,",
                "vitis_ai_library.GraphRunner runs a whole model with its CPU subgraphs",
            )
        session = _session_for(subgraph.get_graph(), mode)
        inputs, outputs = subgraph.get_input_tensors(), subgraph.get_output_tensors()

        def run(arrays: list[Array]) -> list[Array]:
            named = {tensor.name: array for tensor, array in zip(inputs, arrays)}
            results = session.run_subgraph(subgraph.get_name(), named)
            return [results[tensor.name] for tensor in outputs]

        return cls(inputs, outputs, run, session.backend)

    def get_input_tensors(self) -> list[xir.Tensor]:
        return list(self._inputs)

    def get_output_tensors(self) -> list[xir.Tensor]:
        return list(self._outputs)

    def execute_async(
        self, inputs: Sequence[Any], outputs: Sequence[Any], enable_dynamic_array: bool = False
    ) -> tuple[int, int]:
        """Fills `outputs`, and returns (job, status) when that is done. A failure raises."""
        for kind, given, tensors in (
            ("inputs", inputs, self._inputs),
            ("outputs", outputs, self._outputs),
        ):
            if len(given) != len(tensors):
                names = ", ".join(tensor.name for tensor in tensors)
                raise Error(
                    f"there are {len(tensors)} {kind} ({names}), but {len(given)} were given"
                )
        sources = [read_input(*pair) for pair in zip(self._inputs, inputs)]
        targets = [writable_output(*pair) for pair in zip(self._outputs, outputs)]
        counts = {len(source) for source in sources} | {
            target.size // tensor.get_element_num()
            for tensor, target in zip(self._outputs, targets)
        }
        if len(counts) > 1:
            raise Error(f"the arrays hold different numbers of samples: {sorted(counts)}")
        samples = [self._run([source[i] for source in sources]) for i in range(counts.pop())]
        for tensor, target, *results in zip(self._outputs, targets, *samples):
            store_output(tensor, np.stack(results), target)
        return next(self._jobs), 0

    def wait(self, job: tuple[int, int] | int, timeout: int = -1) -> int:
        """The status, which is 0: a job is over when `execute_async` returns."""
        return 0


class RunnerExt(Runner):
    """A runner that makes buffers: new ones in each call, which `numpy.asarray` views in place."""

    def get_inputs(self) -> list[TensorBuffer]:
        return [TensorBuffer.of(tensor) for tensor in self._inputs]

    def get_outputs(self) -> list[TensorBuffer]:
        return [TensorBuffer.of(tensor) for tensor in self._outputs]
