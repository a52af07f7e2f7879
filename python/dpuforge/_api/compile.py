"""Compiles a quantized model."""

import json
import warnings
from dataclasses import dataclass, field
from typing import Any

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._core import Error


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
class CompileReport:
    """What a compilation did. Printing it gives a summary."""

    target: str
    fingerprint: str
    dpu_subgraphs: list[SubgraphReport]
    cpu_ops: list[CpuPlacement]
    unseen_modes: list[str]
    summary: str = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.summary


def _subgraph_report(item: dict[str, Any]) -> SubgraphReport:
    for part in (item, *item["layers"]):
        part["estimate"] = Estimate(**part["estimate"])
    item["layers"] = [LayerReport(**layer) for layer in item["layers"]]
    return SubgraphReport(**item)


def compile(
    model: paths.Path, target: paths.Path | int, output: paths.Path, *, schedule: str = "fast"
) -> CompileReport:
    """Compiles a quantized xmodel, or a compiled one again, and writes the result to `output`.

    `target` is a board ("kv260"), a size ("B1600"), a full DPU name, a fingerprint or the path of
    an arch.json. `schedule="serial"` emits the naive plan with no overlap, for debugging.
    """
    if schedule not in ("fast", "serial"):
        raise Error(f"schedule must be 'fast' or 'serial', not {schedule!r}")
    text, summary = _core.compile(
        paths.encode(model, "model"),
        paths.encode_target(target),
        paths.output_path(output, model),
        schedule == "serial",
    )
    fields = json.loads(text)
    fields["dpu_subgraphs"] = [_subgraph_report(item) for item in fields["dpu_subgraphs"]]
    fields["cpu_ops"] = [CpuPlacement(**item) for item in fields["cpu_ops"]]
    for message in fields["warnings"]:
        warnings.warn(_core.printable(message), stacklevel=2)
    return CompileReport(**fields, summary=summary.rstrip())
