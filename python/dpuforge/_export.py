"""Captures a PyTorch module as the functional graph that the C++ importer reads."""

import contextlib
import io
import sys
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from dpuforge import _core
from dpuforge._converted import with_fake_quantization
from dpuforge._core import Error
from dpuforge._custom import REGISTRATIONS

Call = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Exported:
    graph: _core.Graph
    result_spec: pytree.TreeSpec
    source: Any
    used_members: frozenset[str]  # Of the source: those with weights that the graph reads.


@contextlib.contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Eval mode, without a lasting change to the user's module."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        for part, _ in modes:
            part.training = False
        yield
    finally:
        for part, training in modes:
            part.training = training


def _samples(call: Call, start: int, stop: int) -> Call:
    sliced: Call = pytree.tree_map_only(
        torch.Tensor, lambda x: (x[start:stop] if x.ndim else x).clone(), call
    )
    return sliced


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _is_batch(module: torch.nn.Module, call: Call) -> bool:
    """Whether the inputs are several samples that the module treats one by one."""
    sizes = {x.shape[0] if x.ndim else 0 for x in _tensors(call)}
    if len(sizes) != 1 or min(sizes) < 2:
        return False
    try:
        with torch.no_grad():
            parts = (_samples(call, *span) for span in ((0, 2), (0, 1), (1, 2)))
            both, first, second = (_tensors(module(*args, **kwargs)) for args, kwargs in parts)
        for together, *apart in zip(both, first, second, strict=True):
            joined = torch.stack(apart) if apart[0].shape[:1] != (1,) else torch.cat(apart)
            scale = float(together.double().nan_to_num().abs().max())
            torch.testing.assert_close(joined, together, rtol=0, atol=1e-3 * scale, equal_nan=True)
    except Exception:  # Whatever the module raises, it cannot take these samples apart.
        return False
    return True


def _decompositions() -> Any:
    """Operators that we or the user know stay whole; the others break down to core ATen."""
    table = torch.export.default_decompositions()
    kept = {f"aten::{name.removesuffix('.default')}" for name in _core.known_aten_operators()}
    # Its decomposition gives another second result than the operator does.
    kept.add("aten::_scaled_dot_product_flash_attention_for_cpu")
    for operator in list(table.keys()):
        if operator.name() in kept or operator.name().split(".")[0] in REGISTRATIONS:
            table.pop(operator)
    return table


def _user_line(error: Exception) -> str:
    libraries = (Path(torch.__file__).parent, Path(__file__).parent, Path(contextlib.__file__))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.line and not any(path.is_relative_to(library) for library in libraries):
            return f" at {path.name}:{frame.lineno} ({frame.line})"
    return ""


def _capture(module: torch.nn.Module, call: Call) -> torch.export.ExportedProgram:
    if not _tensors(call):
        raise Error("a module needs example inputs, with at least one tensor")
    with _evaluating(module):
        # A tensor that is passed twice would be traced as one input.
        call = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), call)
        if REGISTRATIONS:  # A custom operator remembers the shapes that real data gives it.
            with torch.no_grad():
                args, kwargs = _samples(call, 0, sys.maxsize)
                module(*args, **kwargs)
        return torch.export.export(
            module, *(_samples(call, 0, 1) if _is_batch(module, call) else call)
        )


def _used_members(model: torch.nn.Module, program: torch.export.ExportedProgram) -> frozenset[str]:
    read = {node.name for node in program.graph.nodes if node.users}
    specs = program.graph_signature.input_specs
    paths = {spec.target for spec in specs if spec.target and spec.arg.name in read}
    weights = dict(model.named_parameters(remove_duplicate=False))
    used = {id(weights[path]) for path in paths & weights.keys()}
    paths |= {path for path, tensor in weights.items() if id(tensor) in used}  # Their other names.
    return frozenset(path.split(".")[0] for path in paths)


def export(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Exported:
    if not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        raise Error(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        model = model.module
    name = type(model).__name__
    archive = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's, about its own internals.
            call = pytree.tree_map_only(np.ndarray, torch.tensor, (args, kwargs))
            is_module = isinstance(model, torch.nn.Module)
            program = _capture(with_fake_quantization(model), call) if is_module else model
            program = program.run_decompositions(_decompositions())
            torch.export.save(program, archive)
    except Error:
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0]
        raise Error(
            f"PyTorch cannot export {name}{_user_line(error)}: {cause}. Check the example inputs; "
            "if the code there depends on the values in a tensor, cut the model before it, "
            "or wrap that code with dpuforge.register_custom_op"
        ) from error
    graph = _core.import_pt2(archive.getvalue(), name)
    used = _used_members(model, program) if is_module else frozenset()
    return Exported(graph, program.call_spec.out_spec, model, used)
