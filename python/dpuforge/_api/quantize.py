"""Calibration and quantization, or their analysis, in one call."""

import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any

from tqdm import tqdm

from dpuforge import _core
from dpuforge._api.convert import Model, as_arguments, is_from_pytorch, load_graph
from dpuforge._api.evaluate import Comparison, choose
from dpuforge._bridge import paths
from dpuforge._bridge.calibration import Calibration, progress_bar
from dpuforge._bridge.config import ConfigSource, load_config, load_preprocessing
from dpuforge._bridge.meaning import ClassNames, Meaning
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


_NO_BATCHES = "there are no calibration batches; give at least one, or pictures as `data`"


def _calls(model: Any, batches: Iterable[Any]) -> Iterable[Any]:
    """torchvision's detectors are deployed for one picture at a time."""
    if is_from_pytorch(model) and isinstance(batches, Iterable) and not hasattr(batches, "shape"):
        from dpuforge._torch import detectors

        if detectors.is_detector(model):
            return (call for batch in batches for call in detectors.one_by_one(batch))
    return batches


@dataclass(frozen=True)
class Job:
    """What `quantize` and `deploy` are asked for. `batches` may be a path, in place of `data`."""

    model: Model
    batches: Iterable[Any] | paths.Path | None
    data: paths.Path | None
    example_inputs: Any
    meaning: Meaning
    config: _core.Config
    threads: int
    finetune: bool
    force: bool

    def run(self, output: bytes) -> tuple[_core.Graph, QuantizeReport]:
        """If the model is refused as noise, its calibration is kept beside `output`."""
        self.config.require_dpu()
        load_preprocessing(self.meaning.preprocessing)  # A wrong one is refused before long work.
        batches, data = self.batches, self.data
        if isinstance(batches, str | os.PathLike):
            batches, data = None, batches
        files = None if data is None else choose(data)
        calls = _calls(self.model, () if batches is None else batches)
        first, every = _peek(calls)
        if first is None and files is None and (self.finetune or callable(self.model)):
            raise Error(_NO_BATCHES)
        example = first if self.example_inputs is None else self.example_inputs
        graph = load_graph(self.model, example, meaning=self.meaning)
        if first is None and files is None:
            if "fake-quantize" not in graph.op_types:
                raise Error(_NO_BATCHES)
            graph, notes = _core.adopt_given_scales(graph, self.config)
            warn_of(notes)
            return graph, QuantizeReport(0, [], [], "", "", "")
        if files is not None:
            _core.adopt_class_names(graph, files)
        calibration = Calibration(graph, self.config, self.threads, bool(self.finetune))
        recorded = ""
        if first is None and files is not None:
            with progress_bar("Calibrating") as progress:
                recorded = _core.observe_files(calibration.calibrator, graph, files, progress)
        else:
            _observe(calibration, every, calls)
        info = calibration.finish()
        info.preprocessing = recorded or _core.preprocessing_of(graph)
        report = show(report_of(info))
        quantized = _core.quantize_checked(graph, info, bool(self.force), output)
        if files is None:
            return quantized, report
        with progress_bar("Evaluating") as progress:
            scores = Comparison(
                _core.compare_if_labelled(graph, quantized, files, self.threads, progress)
            )
        if scores:
            print(scores, file=sys.stderr)
        return quantized, replace(report, evaluation=scores)


def quantize(
    model: Model,
    batches: Iterable[Any] | paths.Path | None = None,
    output: paths.Path | None = None,
    finetune: bool = False,
    *,
    data: paths.Path | None = None,
    example_inputs: Any = None,
    threads: int = 0,
    config: ConfigSource = None,
    keep_float: Sequence[str | type] = (),
    force: bool = False,
    outputs: Sequence[str] = (),
    preprocessing: Mapping[str, Any] | None = None,
    task: str = "",
    head: str = "",
    class_names: ClassNames = (),
    keypoints: Sequence[int] = (),
) -> QuantizeReport:
    """Calibrates `model` on `batches`, checks the result and writes the quantized xmodel.

    Each batch is a tuple of the model's inputs, or its only input. They are read once, one at a
    time, so a generator will do. The result does not depend on their sizes or order. A file that
    was quantized elsewhere needs no batches.

    `data` is a folder of pictures, a data.yaml or a COCO file. It calibrates if there are no
    batches, and a module then needs `example_inputs`. If it has labels, float and int8 are
    measured on it.

    `config` is Vitis AI's JSON file, or the same as a dict. `keep_float` lists names or types of
    layers that stay on the CPU. A model with an output that is mostly noise is an error, unless
    `force` is set. `outputs` and the arguments after it are as for `convert`.
    """
    if output is None:
        raise Error("quantize needs the path of the xmodel to write; give it as `output`")
    path = paths.output_path(output, model)
    meaning = Meaning(outputs, preprocessing, task, head, class_names, keypoints)
    settings = load_config(config, keep_float)
    job = Job(model, batches, data, example_inputs, meaning, settings, threads, finetune, force)
    graph, report = job.run(path)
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
    batches = _calls(model, batches)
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
