"""Checks a plugin's kernel against the operator's PyTorch definition."""

import os
from typing import Any

import numpy as np

from dpuforge import _core
from dpuforge._api import custom_ops
from dpuforge._api.convert import Model, as_arguments, load_graph
from dpuforge._bridge import paths
from dpuforge._bridge.calling_convention import Array, CallingConvention
from dpuforge._core import Error

_RANDOM_RUNS = 3


def check_custom_op(
    model: Model,
    op_type: str,
    plugin: paths.Path | None = None,
    inputs: Any = None,
    *,
    tolerance: float = 1e-4,
) -> float:
    """Runs `model`, and compares each use of the C++ kernel for `op_type` with PyTorch.

    `model` is a module or a model file at any stage. A module needs `inputs`; a file without them
    is run on random data. Returns the largest error, as a share of a result's largest value.
    Raises `Error`, naming the element, if that is above `tolerance` or an integer differs.
    """
    if plugin is not None:
        custom_ops.load_plugin(plugin)
    if isinstance(model, str | os.PathLike) and str(model).lower().endswith(".xmodel"):
        graph = _core.load_model(os.fsencode(model))
    else:
        graph = load_graph(model, inputs)
    if op_type not in graph.op_types:
        custom = sorted({kind for kind in graph.op_types if not _core.is_built_in(kind)})
        raise Error(f"the model has no '{op_type}'; its custom operators are {custom}")
    session = _core.Session(graph, "host", 1)
    if inputs is None:
        random = np.random.default_rng(0)
        runs = [[_sample(port, random) for port in session.inputs] for _ in range(_RANDOM_RUNS)]
    else:
        runs = [CallingConvention(session).flatten(as_arguments(inputs), {})]
    return max(
        _compare(trial, tolerance)
        for arrays in runs
        for trial in _core.try_kernel(session, op_type, arrays)
    )


def _sample(port: _core.Port, random: np.random.Generator) -> Array:
    if "float" in port.dtype:
        return np.asarray(random.standard_normal(port.shape), np.float32)
    # Wider integers may be indices, of which only 0 is sure to be valid.
    return np.asarray(
        random.integers({"uint8": 256, "bool": 2}.get(port.dtype, 1), size=port.shape), port.dtype
    )


def _compare(trial: _core.Trial, tolerance: float) -> float:
    definition = custom_ops.prepare(trial.call)
    if definition is None:
        raise Error(f"{trial.where} has no PyTorch definition; import the module that defines it")
    inputs, results = trial.arrays()
    worst = 0.0
    for index, (ours, theirs) in enumerate(zip(results, definition(inputs), strict=True)):
        same = (ours == theirs) | ((ours != ours) & (theirs != theirs))
        errors = np.where(same, 0.0, np.inf)
        if theirs.dtype.kind == "f":
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=np.finfo(np.float32).tiny)
            with np.errstate(all="ignore"):
                errors = np.where(
                    same, 0.0, np.nan_to_num(np.abs(ours - theirs) / scale, nan=np.inf)
                )
        at = np.unravel_index(errors.argmax(), errors.shape)
        if errors[at] > tolerance:
            raise Error(
                f"{trial.where}: result {index} at {[int(i) for i in at]} is {ours[at]} "
                f"from the C++ kernel, but {theirs[at]} from PyTorch; "
                f"{np.sum(errors > tolerance)} of {errors.size} elements differ"
            )
        worst = max(worst, float(errors[at]))
    return worst
