"""Measures models against labelled data."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dpuforge import _core
from dpuforge._api.convert import Model, load_graph
from dpuforge._api.prediction import options_of
from dpuforge._api.session import Session
from dpuforge._bridge import paths
from dpuforge._bridge.calibration import progress_bar
from dpuforge._bridge.meaning import ClassNames, Meaning
from dpuforge._core import Error


@dataclass(frozen=True)
class Evaluation:
    """The figures of the model's task, as fractions; the others are None. It prints as a table.

    `map` is of boxes or rotated boxes. `classes` has that, or the overlap, for each class.
    """

    model: str
    task: str
    samples: int
    summary: str = field(repr=False)
    top1: float | None = None
    top5: float | None = None
    map: float | None = None
    map50: float | None = None
    map75: float | None = None
    mask_map: float | None = None
    mask_map50: float | None = None
    miou: float | None = None
    pixel_accuracy: float | None = None
    classes: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return self.summary


class Comparison(list[Evaluation]):
    """The evaluations of several models, which print side by side."""

    def __init__(self, scores: Sequence[_core.Score]) -> None:
        texts = (_core.describe_scores([score]) for score in scores)
        super().__init__(Evaluation(**json.loads(a), summary=b.rstrip()) for a, b in texts)
        self._summary = _core.describe_scores(scores)[1].rstrip()

    def __str__(self) -> str:
        return self._summary


def choose(
    data: paths.Path, labels: paths.Path | None = None, split: str = "", subset_len: int = 0
) -> _core.Choice:
    if not isinstance(subset_len, int) or not 0 <= subset_len < 2**32:
        raise Error(f"subset_len must be a whole number from 0, not {subset_len!r}")
    given = b"" if labels is None else paths.encode(labels, "labels")
    return _core.Choice(paths.encode(data, "data"), given, str(split), subset_len)


def _name(model: Any) -> str:
    named = isinstance(model, str | os.PathLike)
    return os.fsencode(model).decode(errors="replace") if named else type(model).__name__


def evaluate(
    model: "Model | Session | Sequence[Model]",
    data: paths.Path,
    *,
    labels: paths.Path | None = None,
    split: str = "",
    subset_len: int = 0,
    confidence: float = _core.evaluation_confidence,
    iou: float | None = None,
    max_detections: int = 300,
    backend: str = "auto",
    threads: int = 0,
    example_inputs: Any = None,
    preprocessing: Mapping[str, Any] | None = None,
    task: str = "",
    head: str = "",
    class_names: ClassNames = (),
    keypoints: Sequence[int] = (),
) -> Any:
    """Measures a float, quantized or compiled model, or an open session, and gives an `Evaluation`.

    A list of models gives a `Comparison`. `data` is a data.yaml, a COCO file or a folder, as for
    `dpuforge evaluate`, whose flags the other arguments are.
    """
    choice = choose(data, labels, split, subset_len)
    options = options_of(confidence, iou, max_detections)
    meaning = Meaning((), preprocessing, task, head, class_names, keypoints)
    models: Sequence[Any] = model if isinstance(model, list | tuple) else [model]
    if isinstance(model, Session):
        if meaning != Meaning():
            raise Error("a session's task and preprocessing are fixed; give the model's path")
        sessions = iter([model._session])
    else:
        graphs = [load_graph(x, example_inputs, any_stage=True, meaning=meaning) for x in models]
        sessions = (
            _core.Session(graph, str(backend) if graph.is_compiled else "host", threads)
            for graph in _core.share_descriptions(graphs)
        )
    scores = []
    for source, session in zip(models, sessions, strict=True):
        with progress_bar("Evaluating") as progress:
            scores.append(_core.evaluate(session, _name(source), choice, options, progress))
    return Comparison(scores) if models is model else Comparison(scores)[0]
