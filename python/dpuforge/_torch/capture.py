"""Captures a PyTorch module as the functional graph that the C++ importer reads."""

import contextlib
import copy
import io
import re
import traceback
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from dpuforge import _core
from dpuforge._bridge.registrations import REGISTRATIONS
from dpuforge._core import Error
from dpuforge._torch import cutting, detectors
from dpuforge._torch.fx_quantized import with_fake_quantization
from dpuforge._torch.records import from_records, spec_with_records, to_records
from dpuforge._torch.untouched import untouched

Call = tuple[tuple[Any, ...], dict[str, Any]]

# They may give views, though their schemas do not say so. PyTorch's functional form follows a
# write through them only if they are decomposed.
_UNDECLARED_VIEWS = {"aten::broadcast_tensors", "aten::einsum", "aten::meshgrid", "aten::type_as"}
_FEW_ROWS = 8


@dataclass(frozen=True)
class Exported:
    graph: _core.Graph
    result_spec: pytree.TreeSpec
    source: Any
    used_members: frozenset[str]  # Of the source: those with weights that the graph reads.


@contextlib.contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The model as `eval()` leaves it, taking and giving records. Afterwards it is as before."""
    with untouched(model):
        try:
            model.eval()
        except NotImplementedError:  # What `ExportedProgram.module()` gives has no modes.
            for part in model.modules():
                part.training = False
        module = with_fake_quantization(model)
        module.register_forward_pre_hook(
            lambda _, args, kwargs: from_records((args, kwargs)), prepend=True, with_kwargs=True
        )
        module.register_forward_hook(lambda _, args, result: to_records(result))
        yield module


def _rows(call: Call, rows: slice = slice(None)) -> Call:
    """Always copies: a module may write to its inputs, and one tensor is traced as one input."""
    copied: Call = pytree.tree_map_only(
        torch.Tensor, lambda x: (x[rows] if x.ndim else x).detach().clone(), call
    )
    return copied


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _run(model: torch.nn.Module, call: Call) -> list[torch.Tensor]:
    with _evaluating(model) as module, torch.no_grad():
        args, kwargs = _rows(call)
        return [x.clone() for x in _tensors(module(*args, **kwargs))]


def _acts_alike_on_one_row(model: torch.nn.Module, call: Call) -> bool:
    """A veto, for what a graph cannot show: Python code that reads the batch size, and the insides
    of custom operators. Noise keeps a special example, such as zeros, from hiding either."""
    random = torch.Generator().manual_seed(0)

    def noisy(x: torch.Tensor) -> torch.Tensor:
        return x + torch.rand(x.shape, generator=random).to(x) if x.is_floating_point() else x

    call = pytree.tree_map_only(torch.Tensor, noisy, call)
    try:
        together = _run(model, call)
        for row in (slice(1), slice(-1, None)):
            for whole, alone in zip(together, _run(model, _rows(call, row)), strict=True):
                scale = float(whole.double().nan_to_num(posinf=0, neginf=0).abs().max())
                share = 1e-3 if whole.element_size() > 2 else 3e-2
                torch.testing.assert_close(
                    alone if alone.shape[:1] == (1,) else alone[None],
                    whole[row],
                    rtol=0,
                    atol=share * scale if whole.is_floating_point() else 0,
                    equal_nan=True,
                )
    except Exception:  # Whatever the module raises, it cannot take these samples apart.
        return False
    return True


def _has_independent_rows(graph: _core.Graph) -> bool:
    """Of a graph that was exported with several rows, as passes/batch.cc has found."""
    *_, port = _core.ports(graph)[0][0]
    return port.shape[0] == 1 or "samples_apart" in _core.graph_record(graph)[1]


def _known_operators() -> set[str]:
    return {f"aten::{name.removesuffix('.default')}" for name in _core.known_aten_operators()}


def _decompositions(but: set[str]) -> Any:
    """Operators that we or the user know stay whole; the others break down to core ATen."""
    table = torch.export.default_decompositions()
    kept = {name for name in _known_operators() if name.split(".")[0] not in but}
    # Its decomposition gives another second result than the operator does.
    kept.add("aten::_scaled_dot_product_flash_attention_for_cpu")
    for operator in list(table.keys()):
        if operator.name() in kept or operator.name().split(".")[0] in REGISTRATIONS:
            table.pop(operator)
    return table


def _prepared(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """A program of our own, with only the operators that the importer should see."""
    graphs = [
        x.graph for x in program.graph_module.modules() if isinstance(x, torch.fx.GraphModule)
    ]
    calls: list[Any] = [
        node
        for graph in graphs
        for node in graph.nodes
        if isinstance(node.target, torch._ops.OpOverload)
    ]

    def memories(node: torch.fx.Node) -> set[StorageWeakRef]:
        dense = (x for x in _tensors(node.meta.get("val")) if x.layout == torch.strided)
        return {StorageWeakRef(x.untyped_storage()) for x in dense}

    written = set().union(*(memories(node) for node in calls if node.target._schema.is_mutable))
    shared = [node for node in calls if written and memories(node) & written]
    # The functional form cuts all pieces again after each write, which takes quadratic time.
    # It also fails on an input whose shape is changed in place.
    turned = any(
        torch.Tag.inplace_view in node.target.tags
        for node in shared
        if node.target._schema.name != "aten::detach_"
    )
    if turned or any(isinstance(node.meta["val"], list | tuple) for node in shared):
        known = _known_operators() | {"aten::_assert_tensor_metadata"}
        if all(re.sub(r"_(\.|$)", r"\1", node.target.name()) in known for node in calls):
            return copy.copy(program)
    views = {node.target._schema.name for node in shared} & _UNDECLARED_VIEWS
    program = program.run_decompositions(_decompositions(but=views))
    return program


def _user_line(error: Exception) -> str:
    libraries = (Path(torch.__file__).parent, Path(__file__).parents[1], Path(contextlib.__file__))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.line and not any(path.is_relative_to(library) for library in libraries):
            return f" at {path.name}:{frame.lineno} ({frame.line})"
    return ""


def _used_members(model: torch.nn.Module, program: torch.export.ExportedProgram) -> frozenset[str]:
    read = {node.name for node in program.graph.nodes if node.users}
    specs = program.graph_signature.input_specs
    paths = {spec.target for spec in specs if spec.target and spec.arg.name in read}
    weights = dict(model.named_parameters(remove_duplicate=False))
    used = {id(weights[path]) for path in paths & weights.keys()}
    paths |= {path for path, tensor in weights.items() if id(tensor) in used}  # Their other names.
    return frozenset(path.split(".")[0] for path in paths)


def _import(program: torch.export.ExportedProgram, source: Any, ends: Sequence[str]) -> Exported:
    program = _prepared(program)
    root, *parts = copy.deepcopy(program.module_call_graph)
    assert root.signature is not None
    root.signature.in_spec = spec_with_records(root.signature.in_spec)
    root.signature.out_spec = spec_with_records(root.signature.out_spec)
    program._module_call_graph = [root, *parts]
    program._example_inputs = None  # They would be pickled, and are never read.
    archive = io.BytesIO()
    torch.export.save(program, archive)
    graph = _core.import_pt2(archive.getvalue(), type(source).__name__, ends)
    used = _used_members(source, program) if isinstance(source, torch.nn.Module) else frozenset()
    return Exported(graph, root.signature.out_spec, source, used)


def _capture(model: torch.nn.Module, call: Call, ends: Sequence[str]) -> Exported:
    if REGISTRATIONS:  # A custom operator remembers the shapes that real data gives it.
        _run(model, call)
    with _evaluating(model) as module:  # The program shares its weights until it is imported.
        return _import(torch.export.export(module, *_rows(call)), model, ends)


def _capture_one_sample(model: torch.nn.Module, call: Call, ends: Sequence[str]) -> Exported:
    """Or the example as it is, unless its graph proves that the rows are samples."""
    sizes = {x.shape[0] if x.ndim else 0 for x in _tensors(call)}
    if not sizes:
        raise Error("a module needs example inputs, with at least one tensor")
    if len(sizes) > 1 or min(sizes) < 2:
        return _capture(model, call, ends)
    try:
        whole = _capture(model, call, ends)
    except Error:  # A large batch may pass the limit on a tensor's size, which one sample does not.
        if min(sizes) <= _FEW_ROWS:
            raise
        call = _rows(call, slice(_FEW_ROWS))
        whole = _capture(model, call, ends)
        if not (_has_independent_rows(whole.graph) and _acts_alike_on_one_row(model, call)):
            raise
        return _capture(model, _rows(call, slice(1)), ends)
    if _has_independent_rows(whole.graph) and _acts_alike_on_one_row(model, call):
        # The same graph, whatever the example's size.
        return _capture(model, _rows(call, slice(1)), ends)
    return whole


def _export_module(model: torch.nn.Module, call: Call, ends: Sequence[str]) -> Exported:
    if cutting.are_submodules(model, ends):
        with untouched(model):
            calls = cutting.count_calls(model, ends)
            with contextlib.suppress(Exception):  # The part that is cut off may fail.
                _run(model, call)
        with untouched(model):
            cutting.end_at(model, ends, calls.copy())
            return _capture_one_sample(model, call, ())
    detectors.refuse_two_stages(model)
    exported = _capture_one_sample(model, call, ends)
    if detectors.is_detector(model) and len(_core.ports(exported.graph)[1]) == 3 and not ends:
        detectors.meaning_of(model).record_in(exported.graph)
    return exported


def _way_out(model: Any, call: Call) -> str:
    """Names the last child that an export gets past."""
    finished: list[str] = []
    with contextlib.suppress(Exception), _evaluating(model) as module, detectors.exportable_nms():
        finished = cutting.note_finished(module)
        torch.export.export(module, *_rows(call))
    return f" with outputs=['{finished[-1]}']" if finished else " with outputs="


def export(
    model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], ends: Sequence[str] = ()
) -> Exported:
    if not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        raise Error(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        model = model.module
    name = type(model).__name__
    call: Call = (args, kwargs)
    try:
        with warnings.catch_warnings(), detectors.exportable_nms():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's, about its own internals.
            if not isinstance(model, torch.nn.Module):
                return _import(model, model, ends)
            call = pytree.tree_map_only(np.ndarray, torch.tensor, to_records(call))
            return _export_module(model, call, ends)
    except Error:
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0]
        raise Error(
            f"PyTorch cannot export {name}{_user_line(error)}: {cause}. Check the example inputs; "
            "if the code there depends on the values in a tensor, cut the model before it"
            f"{_way_out(model, call)}, or wrap that code with dpuforge.register_custom_op"
        ) from error
