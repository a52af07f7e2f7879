"""Shows where a model's layers would run, and what they would cost."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dpuforge import _core
from dpuforge._api.compile import Estimate, FrameReport, frame_fields
from dpuforge._api.convert import Model, load_graph
from dpuforge._api.quantize import Analysis, analyze
from dpuforge._bridge import paths
from dpuforge._bridge.config import ConfigSource, load_config
from dpuforge._core import Error


@dataclass(frozen=True)
class InspectedLayer:
    """`device` is "DPU" or "CPU", or "USER" for an input or output. `reason` is for the CPU's."""

    name: str
    type: str
    device: str
    shape: list[int]
    source: str
    reason: str
    remedy: str
    estimate: Estimate
    cpu_ms: float = 0


@dataclass(frozen=True)
class Inspection(FrameReport):
    """What the inspector found, and the path of its HTML report. Printing it gives a summary."""

    target: str
    dpu_subgraph_count: int
    estimated_ms: float
    layers: list[InspectedLayer] = field(repr=False)
    analysis: Analysis | None
    report: Path
    summary: str = field(repr=False)

    def __str__(self) -> str:
        return self.summary


def _layer(item: dict[str, Any]) -> InspectedLayer:
    fields = {name: item[name] for name in InspectedLayer.__annotations__}
    fields["estimate"] = Estimate(**item["estimate"])
    return InspectedLayer(**fields)


class Inspector:
    """Vitis AI's inspector, with the real compiler behind it.

    The target is anything that `compile` takes. A compiled model needs none.
    """

    def __init__(self, name_or_fingerprint: paths.Path | int | None = None) -> None:
        self._target = None
        if name_or_fingerprint is not None:
            self._target = paths.encode_target(name_or_fingerprint)
            _core.target_name(self._target)  # A wrong one is refused before any long work.

    def inspect(
        self,
        module: Model,
        input_args: Any = None,
        device: Any = None,
        output_dir: paths.Path = "quantize_result",
        verbose_level: int = 1,
        image_format: str | None = None,
        *,
        input_kwargs: Mapping[str, Any] | None = None,
        batches: Iterable[Any] | None = None,
        config: ConfigSource = None,
        keep_float: Sequence[str | type] = (),
        mhz: float | None = None,
        camera: tuple[int, int] | None = None,
    ) -> Inspection:
        """Writes inspect_<target>.txt and .html, and with "png" or "svg" a picture and its .gv.

        `module` may also be the path of a float, quantized or compiled model. `verbose_level` 0
        prints nothing, 1 the summary and 2 every layer. With `batches`, a float model is calibrated
        and each layer's quantization error is measured. `camera` is the width and height of the
        pictures from which a frame is estimated. `device` is not needed.
        """
        if image_format not in (None, "png", "svg"):
            raise Error(f"image_format must be 'png', 'svg' or None, not {image_format!r}")
        if verbose_level not in (0, 1, 2):
            raise Error(f"verbose_level must be 0, 1 or 2, not {verbose_level!r}")
        if not isinstance(mhz, int | float | None):
            raise Error(f"mhz must be a number, not {mhz!r}")
        if not isinstance(camera, tuple | list | None):
            raise Error(f"camera must be a width and a height, not {camera!r}")
        size = "" if camera is None else "x".join(map(str, camera))
        folder = Path(os.fsdecode(paths.encode(output_dir, "output_dir")))
        settings = load_config(config, keep_float)
        graph = load_graph(module, input_args, input_kwargs, any_stage=True)
        if _core.is_quantized(graph) and (batches is not None or config or keep_float):
            raise Error(
                "batches, config and keep_float need the float model; this one is quantized"
            )
        found = _core.inspect(graph, self._target, mhz, settings, size)
        analysis = None
        if batches is not None:
            analysis = analyze(module, batches, config=config, keep_float=keep_float)
            errors = [(x.name, x.snr_db, x.clipped, x.share) for x in analysis.layers]
            found.add_errors(analysis.samples, analysis.snr_db, errors, analysis.keep_float)
        if verbose_level:
            print(found.text(verbose_level == 2), end="")

        fields = json.loads(found.json())
        stem = folder / f"inspect_{fields['target']}"
        _core.write_file(os.fsencode(f"{stem}.txt"), found.text(True).encode())
        _core.write_file(os.fsencode(f"{stem}.html"), found.html().encode())
        for kind in ("gv", image_format) if image_format else ():
            _core.write_file(os.fsencode(f"{stem}.{kind}"), found.picture(kind))
        return Inspection(
            target=fields["target"],
            dpu_subgraph_count=sum(item["device"] == "DPU" for item in fields["subgraphs"]),
            estimated_ms=fields["estimated_ms"],
            layers=[_layer(item) for item in fields["layers"]],
            analysis=analysis,
            report=Path(f"{stem}.html"),
            summary=found.text(False).rstrip(),
            **frame_fields(fields),
        )
