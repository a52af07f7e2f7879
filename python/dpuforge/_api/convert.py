"""From what users call a model to a graph."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._bridge.report import warn_of
from dpuforge._core import Error

if TYPE_CHECKING:
    import torch

Model: TypeAlias = "torch.nn.Module | torch.export.ExportedProgram | paths.Path"


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """A tuple or list is the arguments; anything else is the only one."""
    if inputs is None:
        return ()
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def load_graph(
    model: Model, inputs: Any, kwargs: Mapping[str, Any] | None = None, any_stage: bool = False
) -> _core.Graph:
    """A float graph, or with `any_stage` also a quantized or compiled one from a file."""
    if isinstance(model, str | os.PathLike):
        shapes = [list(getattr(x, "shape", ())) for x in as_arguments(inputs)]
        load = _core.load_at_any_stage if any_stage else _core.import_file
        graph = load(os.fsencode(model), shapes)
    else:
        graph = _export(model, inputs, kwargs)
    warn_of(graph.notes)
    return graph


def _export(model: Any, inputs: Any, kwargs: Mapping[str, Any] | None) -> _core.Graph:
    if not any(kind.__module__.startswith("torch.") for kind in type(model).__mro__):
        raise Error(
            f"model must be a torch.nn.Module or the path of a model, not {type(model).__name__}"
        )
    from dpuforge._torch.capture import export  # PyTorch is needed only from here on.

    return export(model, as_arguments(inputs), dict(kwargs or {})).graph


def convert(
    model: Model,
    example_inputs: Any = None,
    output: paths.Path | None = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
) -> None:
    """Writes `model` as a float xmodel.

    `model` is a `torch.nn.Module`, or the path of a .pt2, .onnx or float .xmodel file. A file
    needs no `example_inputs`, unless it is an ONNX model that leaves sizes open, so the output may
    come second: `convert("net.onnx", "net.xmodel")`.
    """
    if output is None and isinstance(example_inputs, str | os.PathLike):
        example_inputs, output = None, example_inputs
    if output is None:
        raise Error("convert needs the path of the xmodel to write; give it as `output`")
    path = paths.output_path(output, model)
    load_graph(model, example_inputs, example_kwargs).save(path)
