"""Calibration and quantization, or their analysis, in one call."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from dpuforge import _core
from dpuforge._api.convert import Model, as_arguments, load_graph
from dpuforge._bridge import paths
from dpuforge._bridge.calibration import Calibration, progress_bar
from dpuforge._bridge.config import ConfigSource, load_config, load_preprocessing
from dpuforge._bridge.report import QuantizeReport, report_of, show, warn_of
from dpuforge._core import Error


@dataclass(frozen=True)
class LayerAnalysis:
    """`snr_db` includes the errors of earlier layers. `clipped` is the share of the values that
    saturate, and `share` that of the outputs' error which this layer causes."""

    name: str
    type: str
    source: str
    snr_db: float
    clipped: float
    share: float


@dataclass(frozen=True)
class Analysis:
    """Where accuracy is lost, and which layers to keep in float. Printing it gives a table."""

    samples: int
    snr_db: float
    layers: list[LayerAnalysis] = field(repr=False)
    keep_float: list[str]
    summary: str = field(repr=False)

    def __str__(self) -> str:
        return self.summary


def _peek(batches: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    if not isinstance(batches, Iterable) or hasattr(batches, "shape"):
        raise Error("batches must be a list or iterator of batches, such as [(x,)]")
    rest = iter(batches)
    first = next(rest, None)
    return first, itertools.chain([first], rest)


def _observe(calibration: Calibration, batches: Iterable[Any], source: Iterable[Any]) -> None:
    total = len(source) if isinstance(source, Sized) else None
    with tqdm(batches, "Calibrating", total, leave=False, disable=None) as bar:
        for index, batch in enumerate(bar):
            try:
                calibration.calibrator.observe(
                    calibration.convention.flatten(as_arguments(batch), {})
                )
            except Error as error:
                raise Error(f"batch {index}: {error}") from None


_NO_BATCHES = "there are no calibration batches; give at least one"


def quantized(
    model: Model,
    batches: Iterable[Any],
    output: bytes,
    config: _core.Config,
    preprocessing: Mapping[str, Any] | None,
    threads: int,
    finetune: bool,
    force: bool,
) -> tuple[_core.Graph, QuantizeReport]:
    """If the model is refused as noise, its calibration is kept beside `output`."""
    config.require_dpu()
    recorded = load_preprocessing(preprocessing)
    first, every = _peek(batches)
    if first is None and (finetune or callable(model)):
        raise Error(_NO_BATCHES)
    graph = load_graph(model, first)
    if first is None:
        if "fake-quantize" not in graph.op_types:
            raise Error(_NO_BATCHES)
        graph, notes = _core.adopt_given_scales(graph, config, recorded)
        warn_of(notes)
        return graph, QuantizeReport(0, [], [], "", "", "")
    calibration = Calibration(graph, config, threads, bool(finetune))
    _observe(calibration, every, batches)
    info = calibration.finish()
    info.preprocessing = recorded
    report = show(report_of(info))
    return _core.quantize_checked(graph, info, bool(force), output), report


def quantize(
    model: Model,
    batches: Iterable[Any],
    output: paths.Path,
    finetune: bool = False,
    *,
    threads: int = 0,
    config: ConfigSource = None,
    keep_float: Sequence[str | type] = (),
    preprocessing: Mapping[str, Any] | None = None,
    force: bool = False,
) -> QuantizeReport:
    """Calibrates `model` on `batches`, checks the result and writes the quantized xmodel.

    Each batch is a tuple of the model's inputs, or its only input. They are read once, one at a
    time, so a generator will do. The result does not depend on their sizes or order. A file that
    was quantized elsewhere needs no batches.

    `config` is Vitis AI's JSON file, or the same as a dict. `keep_float` lists names or types of
    layers that stay on the CPU. `preprocessing` tells the runner how pictures became the batches.
    A model with an output that is mostly noise is an error, unless `force` is set.
    """
    path = paths.output_path(output, model)
    settings = load_config(config, keep_float)
    graph, report = quantized(
        model, batches, path, settings, preprocessing, threads, finetune, force
    )
    graph.save(path)
    return report


def analyze(
    model: Model,
    batches: Iterable[Any],
    finetune: bool = False,
    *,
    threads: int = 0,
    config: ConfigSource = None,
    keep_float: Sequence[str | type] = (),
) -> Analysis:
    """Calibrates as `quantize` does, then measures each layer on a few of the samples."""
    settings = load_config(config, keep_float)
    first, every = _peek(batches)
    if first is None:
        raise Error(_NO_BATCHES)
    calibration = Calibration(load_graph(model, first), settings, threads, finetune)
    _observe(calibration, every, batches)
    info = calibration.finish()
    with progress_bar("Analyzing") as progress:
        text, summary = calibration.calibrator.analyze(info, progress)
    fields = json.loads(text)
    fields["layers"] = [LayerAnalysis(**layer) for layer in fields["layers"]]
    return Analysis(**fields, summary=summary.rstrip())
