"""Calibration and quantization in one call."""

import itertools
from collections.abc import Iterable, Sized
from typing import Any

from tqdm import tqdm

from dpuforge import _core, _paths
from dpuforge._calls import CallingConvention
from dpuforge._core import Error
from dpuforge._models import Model, as_arguments, load_float_graph


def quantize(
    model: Model,
    batches: Iterable[Any],
    output: _paths.Path,
    finetune: bool = False,
    *,
    threads: int = 0,
) -> None:
    """Calibrates `model` on `batches` and writes the quantized xmodel.

    Each batch is a tuple of the model's inputs, or its only input. They are read once, one at a
    time, so a generator will do. The result does not depend on their sizes or order.
    """
    if finetune:
        raise Error("fine-tuning is not available in this release; pass finetune=False")
    path = _paths.output_path(output, model)
    if not isinstance(batches, Iterable) or hasattr(batches, "shape"):
        raise Error("batches must be a list or iterator of batches, such as [(x,)]")
    remaining = iter(batches)
    first = next(remaining, None)
    if first is None:
        raise Error("there are no calibration batches; give at least one")

    graph = load_float_graph(model, first, None)
    calibrator = _core.Calibrator(graph, threads)
    convention = CallingConvention(calibrator.session)
    total = len(batches) if isinstance(batches, Sized) else None
    with tqdm(
        itertools.chain([first], remaining), "Calibrating", total, leave=False, disable=None
    ) as bar:
        for index, batch in enumerate(bar):
            try:
                calibrator.observe(convention.flatten(as_arguments(batch), {}))
            except Error as error:
                raise Error(f"batch {index}: {error}") from None
    _core.quantize(graph, calibrator.finish()).save(path)
