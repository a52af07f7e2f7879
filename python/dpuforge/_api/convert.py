"""From what users call a model to a graph."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._bridge.meaning import ClassNames, Meaning
from dpuforge._bridge.report import warn_of
from dpuforge._core import Error
from dpuforge._tensorflow import export as tensorflow
from dpuforge._ultralytics import export as ultralytics

if TYPE_CHECKING:
    import torch

Model: TypeAlias = "torch.nn.Module | torch.export.ExportedProgram | paths.Path"


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """A tuple or list is the arguments; anything else is the only one."""
    if inputs is None:
        return ()
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def is_from_pytorch(model: Any) -> bool:
    return any(kind.__module__.startswith("torch.") for kind in type(model).__mro__)


def load_graph(
    model: Model,
    inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    any_stage: bool = False,
    meaning: Meaning | None = None,
) -> _core.Graph:
    """A float graph, or with `any_stage` also a quantized or compiled one from a file."""
    meaning = meaning or Meaning()
    shapes = [list(getattr(x, "shape", ())) for x in as_arguments(inputs)]
    if ultralytics.is_ultralytics(model):
        with tempfile.TemporaryDirectory() as folder:
            size = shapes[0][2:] if shapes else []
            path = ultralytics.to_onnx(ultralytics.load(model), Path(folder), size)
            graph = _core.import_file(os.fsencode(path), shapes, meaning.ends)
    elif tensorflow.is_keras(model):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.tflite")
            path.write_bytes(tensorflow.keras_to_tflite(model, shapes))
            graph = _core.import_file(os.fsencode(path), shapes, meaning.ends)
    elif isinstance(model, str | os.PathLike):
        load = _core.load_at_any_stage if any_stage else _core.import_file
        graph = load(os.fsencode(model), shapes, meaning.ends)
    else:
        graph = _export(model, inputs, kwargs, meaning.ends)
    meaning.record_in(graph)
    warn_of(graph.notes)
    return graph


def _export(
    model: Any, inputs: Any, kwargs: Mapping[str, Any] | None, ends: Sequence[str]
) -> _core.Graph:
    if not is_from_pytorch(model):
        raise Error(
            f"model must be a torch.nn.Module or the path of a model, not {type(model).__name__}"
        )
    from dpuforge._torch import detectors  # PyTorch is needed only from here on.
    from dpuforge._torch.capture import export

    if detectors.is_detector(model) and not kwargs:
        calls = [detectors.example_for(model)] if inputs is None else detectors.one_by_one(inputs)
        inputs = calls[0] if len(calls) == 1 else inputs
    return export(model, as_arguments(inputs), dict(kwargs or {}), ends).graph


def convert(
    model: Model,
    example_inputs: Any = None,
    output: paths.Path | None = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    outputs: Sequence[str] = (),
    preprocessing: Mapping[str, Any] | None = None,
    task: str = "",
    head: str = "",
    class_names: ClassNames = (),
    keypoints: Sequence[int] = (),
) -> None:
    """Writes `model` as a float xmodel.

    `model` is a `torch.nn.Module`, a Keras or Ultralytics model, or the path of a model. Only the
    first needs `example_inputs`, unless the model leaves sizes open, so the output may come second:
    `convert("net.onnx", "net.xmodel")`.

    `outputs` names tensors or submodules at which the model ends. The arguments after it are
    recorded for `Session.predict` and the runner, as the flags of the same names are.
    """
    if output is None and isinstance(example_inputs, str | os.PathLike):
        example_inputs, output = None, example_inputs
    if output is None:
        raise Error("convert needs the path of the xmodel to write; give it as `output`")
    path = paths.output_path(output, model)
    meaning = Meaning(outputs, preprocessing, task, head, class_names, keypoints)
    load_graph(model, example_inputs, example_kwargs, meaning=meaning).save(path)
