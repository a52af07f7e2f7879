"""Vitis AI's `GraphRunner`, with custom operators in `vart_op_imp`."""

from __future__ import annotations

import importlib
import re
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

import vart
import xir
from dpuforge import Error, _core
from dpuforge._api import custom_ops
from dpuforge._bridge.calling_convention import Array
from dpuforge._bridge.registrations import Kernel
from dpuforge_compat.buffers import TensorBuffer, dequantize
from dpuforge_compat.sessions import open_session

__all__ = ["GraphRunner"]


def _class_name(op_type: str) -> str:
    # With no dot and no leading underscore, a model can name only a kernel's own module.
    return re.sub("[^0-9A-Za-z]", "_", op_type).lstrip("_") or "op"


def _find_class(op_type: str) -> Any:
    name = _class_name(op_type)
    path = f"vart_op_imp.{name}"
    try:
        module = importlib.import_module(path)
    except ModuleNotFoundError as error:
        if error.name in ("vart_op_imp", path):
            return None
        raise
    if not hasattr(module, name):
        raise Error(f"the module {path} has no class {name}")
    return getattr(module, name)


def _kernel(op: xir.Op, implementation: Any) -> Kernel:
    turn = threading.Lock()  # The object may keep state, and several frames may be in flight.

    def run(arrays: Sequence[Array]) -> list[Array]:
        inputs = list(map(TensorBuffer.of, op.get_input_tensors(), arrays))
        output = TensorBuffer.of(op.get_output_tensor())
        with turn:
            status = implementation.calculate(output=output, input=inputs)
        if isinstance(status, int) and status != 0:
            raise Error(f"its calculate returned {status}")
        return [np.asarray(output)]

    return run


def _open(graph: xir.Graph) -> _core.Session:
    kernels: dict[str, Kernel | None] = {}

    def find_kernel(call: _core.CustomCall) -> Kernel | None:
        if call.op_name not in kernels:
            op, kind = graph._ops[call.op_name], _find_class(call.type)
            kernels[call.op_name] = _kernel(op, kind(op)) if kind else custom_ops.prepare(call)
        if kernels[call.op_name] is None:
            name = _class_name(call.type)
            raise Error(
                f"it has no kernel; put a class {name} in vart_op_imp/{name}.py on Python's "
                "path, or name a plugin from `dpuforge new-op` in DPUFORGE_PLUGINS. Libraries "
                "called libvart_op_imp_*.so are not supported"
            )
        return kernels[call.op_name]

    return open_session(_core.in_stored_layout(graph._source), find_kernel)


class GraphRunner:
    @staticmethod
    def create_graph_runner(graph: xir.Graph) -> vart.RunnerExt:
        """A runner for the whole model, with its CPU subgraphs."""
        if not isinstance(graph, xir.Graph):
            raise Error(f"create_graph_runner takes an xir.Graph, not {type(graph).__name__}")
        session = _open(graph)
        taken, given = (
            [graph._ops[name].get_output_tensor() for name, *_ in ports]
            for ports in _core.ports(graph._source)
        )
        # Scripts for AMD's files count on the order of the names. Ours keep the source model's.
        is_ours = given[0].producer.has_attr("model_output")
        inputs, outputs = (
            x if is_ours else sorted(x, key=xir.Tensor.get_name) for x in (taken, given)
        )

        def run(arrays: list[Array]) -> list[Array]:
            by_tensor = dict(zip(inputs, arrays))
            results = session.run([dequantize(tensor, by_tensor[tensor]) for tensor in taken])
            return [results[given.index(tensor)] for tensor in outputs]

        return vart.RunnerExt(inputs, outputs, run, session.backend)
