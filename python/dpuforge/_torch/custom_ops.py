"""Custom operators inside PyTorch: as one node of an export, and as a kernel."""

from __future__ import annotations

import contextlib
import json
import operator
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import torch
from torch._library.custom_ops import CustomOpDef
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from dpuforge import _core
from dpuforge._bridge.calling_convention import Array, to_array
from dpuforge._bridge.registrations import REGISTRATIONS, Kernel, Registration
from dpuforge._core import Error

Meta: TypeAlias = tuple[list[int], str]  # A shape, and the name of a dtype.
Outline: TypeAlias = tuple[list[Meta], pytree.TreeSpec]

_MAX_REMEMBERED = 4096
_outlines: dict[str, Outline] = {}  # Of the eager calls, by operator and arguments.
_probing = threading.local()


@torch.library.custom_op("dpuforge::custom", mutates_args=())
def _node(
    inputs: list[torch.Tensor], op_type: str, attributes: str, results: str
) -> list[torch.Tensor]:
    values = [_decode(value) for _, value in json.loads(attributes)]
    return [
        x.clone() for x in pytree.tree_leaves(REGISTRATIONS[op_type].function(*inputs, *values))
    ]


@_node.register_fake
def _node_shapes(
    inputs: list[torch.Tensor], op_type: str, attributes: str, results: str
) -> list[torch.Tensor]:
    return _fakes(inputs[0], json.loads(results))


def _fakes(like: torch.Tensor, metas: Sequence[Meta]) -> list[torch.Tensor]:
    """A first extent of -1 depends on the data."""
    counted = metas[0][0][:1] == [-1]
    rows = [torch.library.get_ctx().new_dynamic_size()] if counted else []
    return [
        like.new_empty([*rows, *shape[counted:]], dtype=getattr(torch, dtype))
        for shape, dtype in metas
    ]


def _encode(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple) and not any(
        isinstance(x, list | tuple | str | None) for x in value
    ):
        return [_encode(item, name) for item in value]
    if isinstance(value, float):
        return {"real": repr(float(value))}  # JSON has no infinity or NaN.
    if isinstance(value, bool | int | str | None):
        return value
    raise Error(
        f"attribute '{name}' must be a number, a list of numbers, a string or None, not {value!r}"
    )


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    return float(value["real"]) if isinstance(value, dict) else value


def _meta(x: torch.Tensor) -> Meta:
    return [int(extent) for extent in x.shape], str(x.dtype).removeprefix("torch.")


def _key(registration: Registration, args: Sequence[Any]) -> str:
    return repr(
        (registration.op_type, [_meta(x) if isinstance(x, torch.Tensor) else x for x in args])
    )


def _outline(registration: Registration, result: Any) -> Outline:
    leaves, spec = pytree.tree_flatten(result)
    if not leaves or not all(isinstance(x, torch.Tensor) for x in leaves):
        raise Error(f"the custom operator '{registration.op_type}' must return only tensors")
    return [_meta(x) for x in leaves], spec


def _is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(extent, int) for extent in value)


def _probe(registration: Registration, make_args: Callable[[str], Sequence[Any]]) -> Outline:
    """Asks the shape rule, or else runs the function. A new thread is outside any tracing."""

    def run() -> Outline:
        _probing.active = True
        if registration.shape_rule is None:
            return _outline(registration, registration.function(*make_args("cpu")))
        shapes = registration.shape_rule(*make_args("meta"))
        return _outline(
            registration,
            pytree.tree_map(
                lambda x: torch.empty(x, device="meta") if _is_shape(x) else x,
                shapes,
                is_leaf=_is_shape,
            ),
        )

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


def is_exporting() -> bool:
    return torch.compiler.is_exporting() and not getattr(_probing, "active", False)


def run_eagerly(registration: Registration, args: Sequence[Any]) -> Any:
    result = registration.function(*args)
    if (
        registration.shape_rule is None
        and len(_outlines) < _MAX_REMEMBERED
        and not torch.compiler.is_compiling()
    ):
        _outlines[_key(registration, args)] = _outline(registration, result)
    return result


def _bounded_outline(registration: Registration, args: Sequence[Any]) -> Outline:
    """Only the results' other extents count, so two rows stand in for a number that varies."""

    def fixed(x: torch.Tensor) -> Meta:
        shape = [size if isinstance(size, int) else 2 for size in x.shape]
        return shape, str(x.dtype).removeprefix("torch.")

    metas = {i: fixed(x) for i, x in enumerate(args) if isinstance(x, torch.Tensor)}
    results, spec = _probe(
        registration,
        lambda device: [
            _blanks([metas[i]], device)[0] if i in metas else x for i, x in enumerate(args)
        ],
    )
    return [([-1, *shape[1:]], dtype) for shape, dtype in results], spec


def make_exportable(registration: Registration) -> None:
    """For an existing operator, whose library may not have told PyTorch its results' shapes."""

    def shapes(*args: Any) -> Any:
        results, spec = _bounded_outline(registration, args)
        like = next(x for x in args if isinstance(x, torch.Tensor))
        return pytree.tree_unflatten(_fakes(like, results), spec)

    with contextlib.suppress(RuntimeError):  # It has.
        torch.library.register_fake(registration.op_type, shapes)


def trace(registration: Registration, args: Sequence[Any]) -> Any:
    count = len(args) - len(registration.attrs)
    tensors, values = args[:count], args[count:]
    if count < 1 or not all(isinstance(x, torch.Tensor) for x in tensors):
        raise Error(
            f"the custom operator '{registration.op_type}' must take one or more tensors "
            "and then its "
            f"{len(registration.attrs)} attributes; name every other argument in attrs_list"
        )
    attributes = [
        (name, _encode(value, name)) for name, value in zip(registration.attrs, values, strict=True)
    ]
    if registration.bound is not None:
        results, spec = _bounded_outline(registration, args)
    elif any(free_unbacked_symbols(x) for x in tensors):
        raise Error(
            f"the custom operator '{registration.op_type}' takes a tensor whose size depends on "
            "the data; give register_custom_op a `bound` for its results"
        )
    else:
        metas = [_meta(x) for x in tensors]
        results, spec = _outlines.get(_key(registration, args)) or _probe(
            registration, lambda device: [*_blanks(metas, device), *values]
        )
    return pytree.tree_unflatten(
        _node(list(tensors), registration.op_type, json.dumps(attributes), json.dumps(results)),
        spec,
    )


def _blanks(metas: Sequence[Meta], device: str) -> list[torch.Tensor]:
    return [
        torch.zeros(shape, dtype=getattr(torch, dtype), device=device) for shape, dtype in metas
    ]


def is_operator(function: Any) -> bool:
    return isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket | CustomOpDef)


def find_operator(op_type: str) -> Any:
    """The operator of that name that this process has defined, or None."""
    space, _, name = op_type.partition("::")
    if not space.isidentifier() or not name.isidentifier():
        return None
    packet = getattr(getattr(torch.ops, space, None), name, None)
    return packet if isinstance(packet, torch._ops.OpOverloadPacket) else None


def _named_arguments(call: _core.CustomCall, tensors: Sequence[torch.Tensor]) -> dict[str, Any]:
    remaining, attrs = iter(tensors), call.attrs
    named: dict[str, Any] = {}
    for name, kind in call.arguments:
        if kind == "tensor":
            named[name] = next(remaining)
        elif kind.startswith("["):
            named[name] = [next(remaining) if mark == "T" else None for mark in kind[1:-1]]
        elif kind == "dtype":
            named[name] = getattr(torch, attrs[name])
        else:
            named[name] = attrs.get(name)
    return named


def _user_arguments(
    call: _core.CustomCall, registration: Registration, tensors: Sequence[torch.Tensor]
) -> list[Any]:
    """For the user's function: by an existing operator's schema, or tensors and then attributes."""
    overload = getattr(find_operator(call.type), call.overload, None)
    if overload is None:
        return [*tensors, *(call.attrs.get(name) for name in registration.attrs)]
    named = _named_arguments(call, tensors)
    values = {a.name: named.get(a.name, a.default_value) for a in overload._schema.arguments}
    if registration.attrs and all(name in values for name in registration.attrs):
        return [*tensors, *(values[name] for name in registration.attrs)]
    return list(values.values())


def _harmless_overload(call: _core.CustomCall) -> Any:
    """A model file chooses the operator, so it must not be one that opens a file."""
    overload = getattr(find_operator(call.type), call.overload, None)
    if not isinstance(overload, torch._ops.OpOverload) or call.type == "dpuforge::custom":
        return None
    names = [argument.name for argument in overload._schema.arguments]
    return None if any("file" in name or "path" in name for name in names) else overload


def make_kernel(call: _core.CustomCall, registration: Registration | None) -> Kernel | None:
    overload = _harmless_overload(call)
    if registration is None and overload is None:
        return None

    def evaluate(tensors: list[torch.Tensor]) -> Any:
        if registration is not None:
            return registration.function(*_user_arguments(call, registration, tensors))
        if overload._schema.is_mutable and not call.type.startswith("aten::"):
            raise Error(
                "it writes to its arguments; make it return its results, with mutates_args=()"
            )
        named = _named_arguments(call, tensors)
        schema = overload._schema.arguments
        by_position = [named.pop(a.name, a.default_value) for a in schema if not a.kwarg_only]
        return overload(*by_position, **named)

    def run(arrays: Sequence[Array]) -> list[Array]:
        try:
            with torch.no_grad():
                result = evaluate([torch.from_numpy(array) for array in arrays])
        except Exception as error:
            raise Error(f"its PyTorch definition raised {type(error).__name__}: {error}") from error
        return [
            to_array(x, "result") for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor)
        ]

    return run


def bound_of(call: _core.CustomCall, registration: Registration) -> int:
    bound = registration.bound
    if not callable(bound):
        return min(bound or 0, 2**31 - 1)
    rows = operator.index(bound(*_user_arguments(call, registration, _blanks(call.inputs, "meta"))))
    if not 0 < rows < 2**31:
        raise Error(f"its bound cannot be {rows}")
    return rows


def infer(call: _core.CustomCall, registration: Registration) -> list[Meta]:
    metas, _ = _probe(
        registration,
        lambda device: _user_arguments(call, registration, _blanks(call.inputs, device)),
    )
    return [(shape, "float32" if "float" in dtype else dtype) for shape, dtype in metas]
