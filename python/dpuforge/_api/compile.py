"""Compiles a quantized model, or a float one after quantizing it."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dpuforge import _core
from dpuforge._api.convert import Model
from dpuforge._api.quantize import Job
from dpuforge._bridge import paths
from dpuforge._bridge.config import ConfigSource, load_config
from dpuforge._bridge.meaning import ClassNames, Meaning
from dpuforge._bridge.report import QuantizeReport, warn_of
from dpuforge._core import Error
from dpuforge._ultralytics import export as ultralytics


@dataclass(frozen=True)
class Estimate:
    """What the cycle model expects. `busy_cycles` has an entry for each of the four engines."""

    cycles: int
    loaded_bytes: int
    saved_bytes: int
    busy_cycles: dict[str, int]


@dataclass(frozen=True)
class LayerReport:
    name: str
    type: str
    estimate: Estimate


@dataclass(frozen=True)
class SubgraphReport:
    name: str
    operators: int
    instructions: int
    parameter_bytes: int
    workspace_bytes: int
    estimate: Estimate
    layers: list[LayerReport] = field(repr=False)


@dataclass(frozen=True)
class CpuPlacement:
    """An operator that computes on the CPU, and why."""

    name: str
    type: str
    source: str
    reason: str
    remedy: str = ""


@dataclass(frozen=True)
class Frame:
    """The parts of an estimated frame. `limit` is "DPU" or "CPU": the one that sets its rate."""

    preprocessing_ms: float
    dpu_ms: float
    cpu_ms: float
    crossings_ms: float
    decoding_ms: float
    overlap_ms: float
    limit: str
    method: str


@dataclass(frozen=True)
class Change:
    """A change to the model, and the time that it is estimated to take off a frame."""

    change: str
    gain_ms: float


@dataclass(frozen=True, kw_only=True)
class FrameReport:
    """A whole frame on a board: its estimated latency, and the frames a second when pipelined."""

    frame_ms: float
    fps: float
    frame: Frame = field(repr=False)
    changes: list[Change] = field(repr=False)


def frame_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The members of a `FrameReport`, from the JSON of any report."""
    return {
        "frame_ms": fields["frame_ms"],
        "fps": fields["fps"],
        "frame": Frame(**fields["frame"]),
        "changes": [Change(**change) for change in fields["changes"]],
    }


@dataclass(frozen=True)
class CompileReport(FrameReport):
    """What a compilation did. Printing it gives a summary."""

    target: str
    fingerprint: str
    dpu_subgraphs: list[SubgraphReport]
    cpu_ops: list[CpuPlacement]
    unseen_modes: list[str]
    summary: str = field(repr=False)
    warnings: list[str] = field(default_factory=list)
    confirmed_forms: list[str] = field(default_factory=list, kw_only=True)
    graph_runner_lacks: list[str] = field(default_factory=list, kw_only=True)
    quantization: QuantizeReport | None = None  # These two are from `deploy`.
    output: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.summary


def _subgraph_report(item: dict[str, Any]) -> SubgraphReport:
    for part in (item, *item["layers"]):
        part["estimate"] = Estimate(**part["estimate"])
    item["layers"] = [LayerReport(**layer) for layer in item["layers"]]
    return SubgraphReport(**item)


def _report(text: str, summary: str, quantization: QuantizeReport | None = None) -> CompileReport:
    fields = json.loads(text)
    fields["dpu_subgraphs"] = [_subgraph_report(item) for item in fields["dpu_subgraphs"]]
    fields["cpu_ops"] = [CpuPlacement(**item) for item in fields["cpu_ops"]]
    fields |= frame_fields(fields)
    warn_of(fields["warnings"])
    return CompileReport(**fields, summary=summary.rstrip(), quantization=quantization)


def compile(
    model: paths.Path, target: paths.Path | int, output: paths.Path, *, schedule: str = "fast"
) -> CompileReport:
    """Compiles a quantized xmodel, or a compiled one again, and writes the result to `output`.

    `target` is a board ("kv260"), a size ("B1600"), a full DPU name, a fingerprint or the path of
    an arch.json or a board.json. `schedule="serial"` emits the naive plan with no overlap, for
    debugging.
    """
    compilation = _core.Compilation(paths.encode_target(target), str(schedule))
    return _report(
        *compilation.write(paths.encode(model, "model"), paths.output_path(output, model))
    )


def deploy(
    model: Model,
    batches: Iterable[Any] | paths.Path | None = None,
    target: paths.Path | int | None = None,
    output: paths.Path | None = None,
    finetune: bool = False,
    *,
    data: paths.Path | None = None,
    example_inputs: Any = None,
    threads: int = 0,
    config: ConfigSource = None,
    keep_float: Sequence[str | type] = (),
    force: bool = False,
    schedule: str = "fast",
    outputs: Sequence[str] = (),
    preprocessing: Mapping[str, Any] | None = None,
    task: str = "",
    head: str = "",
    class_names: ClassNames = (),
    keypoints: Sequence[int] = (),
) -> CompileReport:
    """Does what `quantize` and then `compile` do, and writes only the compiled model.

    The report's `quantization` is what `quantize` would have returned. An Ultralytics model needs
    no other argument: it is calibrated on its training data, for the KV260, as NAME_kv260.xmodel.
    """
    if isinstance(model, str | os.PathLike) and not os.path.exists(model):
        raise Error(f"cannot read '{os.fsdecode(model)}': there is no such file")
    if ultralytics.is_ultralytics(model):
        model = ultralytics.load(model)
        target = _core.usual_target if target is None else target
        named = os.fsdecode(paths.encode_target(target))
        output = output or f"{ultralytics.stem_of(model)}_{Path(named).stem}.xmodel"
        if batches is None and not (data := data or ultralytics.training_data(model)):
            raise Error(
                "the data that the model was trained on is not on this machine; give data=, with a "
                "data.yaml or a folder of pictures"
            )
    if target is None or output is None:
        raise Error("deploy needs a `target`, such as 'kv260', and the path of its `output`")
    compilation = _core.Compilation(paths.encode_target(target), str(schedule))
    path = paths.output_path(output, model)
    meaning = Meaning(outputs, preprocessing, task, head, class_names, keypoints)
    settings = load_config(config, keep_float)
    job = Job(model, batches, data, example_inputs, meaning, settings, threads, finetune, force)
    graph, report = job.run(path)
    return replace(_report(*compilation.write(graph, path), report), output=os.fsdecode(path))
