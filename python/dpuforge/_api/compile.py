"""Compiles a quantized model, or a float one after quantizing it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dpuforge import _core
from dpuforge._api.convert import Model
from dpuforge._api.quantize import quantized
from dpuforge._bridge import paths
from dpuforge._bridge.config import ConfigSource, load_config
from dpuforge._bridge.report import QuantizeReport, warn_of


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
    quantization: QuantizeReport | None = None  # From `deploy`.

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
    warn_of(fields["warnings"])
    return CompileReport(**fields, summary=summary.rstrip(), quantization=quantization)


def compile(
    model: paths.Path, target: paths.Path | int, output: paths.Path, *, schedule: str = "fast"
) -> CompileReport:
    """Compiles a quantized xmodel, or a compiled one again, and writes the result to `output`.

    `target` is a board ("kv260"), a size ("B1600"), a full DPU name, a fingerprint or the path of
    an arch.json. `schedule="serial"` emits the naive plan with no overlap, for debugging.
    """
    compilation = _core.Compilation(paths.encode_target(target), str(schedule))
    return _report(
        *compilation.write(paths.encode(model, "model"), paths.output_path(output, model))
    )


def deploy(
    model: Model,
    batches: Iterable[Any],
    target: paths.Path | int,
    output: paths.Path,
    finetune: bool = False,
    *,
    threads: int = 0,
    config: ConfigSource = None,
    keep_float: Sequence[str | type] = (),
    preprocessing: Mapping[str, Any] | None = None,
    force: bool = False,
    schedule: str = "fast",
) -> CompileReport:
    """Does what `quantize` and then `compile` do, and writes only the compiled model.

    The report's `quantization` is what `quantize` would have returned.
    """
    compilation = _core.Compilation(paths.encode_target(target), str(schedule))
    path = paths.output_path(output, model)
    settings = load_config(config, keep_float)
    graph, report = quantized(
        model, batches, path, settings, preprocessing, threads, finetune, force
    )
    return _report(*compilation.write(graph, path), report)
