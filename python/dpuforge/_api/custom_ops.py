"""Registers custom operators, and stands in for their C++ kernels."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._bridge.registrations import REGISTRATIONS, Kernel, Registration
from dpuforge._core import Error


class Context:
    """Stands in for autograd's `ctx`. Nothing is kept, since gradients flow through the body."""

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors


def register_custom_op(
    op_type: str,
    attrs_list: Sequence[str] | None = None,
    mapping_to_xir: bool = False,
    *,
    shape_rule: Callable[..., Any] | None = None,
    bound: int | Callable[..., int] | None = None,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function one operator of the model, which a plugin can then supply for the board.

    The function takes a `ctx`, then tensors, then the attributes that `attrs_list` names; it is
    called without `ctx`. It returns a tensor, or a tuple or list of them.

    If `op_type` names an existing operator, such as "aten::roll", a `torch.library` one or
    "onnx::Det", that operator stays whole and the function becomes its definition. With
    `mapping_to_xir`, `op_type` names one of `dpuforge ops`, which the call becomes.

    `shape_rule` takes the function's arguments, with tensors that have no data, and returns such a
    tensor or a shape for each result. Without one, the function is run to find them.

    If the number of rows in its results depends on the data, `bound` is the most that there can
    be, or a function that takes the same as `shape_rule` and returns it. All results have as many
    rows. Only such an operator takes tensors whose own number of rows depends on the data.
    """
    if not isinstance(op_type, str) or not op_type:
        raise Error("op_type must be a name; write @register_custom_op('my_op')")
    attrs = tuple(attrs_list or ())
    if isinstance(attrs_list, str) or not all(isinstance(name, str) for name in attrs):
        raise Error(f"attrs_list must be a list of names, not {attrs_list!r}")
    if not (bound is None or callable(bound) or (isinstance(bound, int) and bound > 0)):
        raise Error(f"bound must be a number of rows above 0, or a function, not {bound!r}")
    if _core.is_built_in(op_type) and not mapping_to_xir:
        raise Error(
            f"'{op_type}' is a built-in operator; choose another name, or pass mapping_to_xir=True"
        )
    if mapping_to_xir and not _core.is_built_in(op_type):
        raise Error(f"mapping_to_xir needs a type that `dpuforge ops` lists, not '{op_type}'")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        from dpuforge._torch import custom_ops  # PyTorch is needed only from here on.

        is_operator = custom_ops.is_operator(function)
        origin = (
            getattr(function, "__module__", ""),
            getattr(function, "__qualname__", repr(function)),
        )
        # A notebook cell that is run again defines the same function anew.
        if op_type in REGISTRATIONS and (
            REGISTRATIONS[op_type].origin != origin or "<" in origin[1]
        ):
            raise Error(
                f"the custom operator '{op_type}' is registered already; choose another name"
            )

        def without_context(*args: Any, **kwargs: Any) -> Any:
            return (
                function(*args, **kwargs) if is_operator else function(Context(), *args, **kwargs)
            )

        registration = Registration(op_type, without_context, attrs, shape_rule, origin, bound)
        REGISTRATIONS[op_type] = registration
        if custom_ops.find_operator(op_type) is not None:
            if bound is not None:
                custom_ops.make_exportable(registration)
            return function if is_operator else without_context

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not custom_ops.is_exporting():
                return custom_ops.run_eagerly(
                    registration, _positional(function, is_operator, args, kwargs)
                )
            return custom_ops.trace(registration, _positional(function, is_operator, args, kwargs))

        return call

    return decorate


def _positional(
    function: Callable[..., Any], is_operator: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """All the arguments by position, defaults included."""
    if is_operator:
        return (*args, *kwargs.values())
    bound = inspect.signature(function).bind(None, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise Error(
            "a custom operator cannot have keyword-only arguments, "
            f"such as {next(iter(bound.kwargs))!r}"
        )
    return bound.args[1:]


def load_plugin(path: paths.Path) -> None:
    """Loads a shared library with kernels for custom operators. They serve the whole process."""
    _core.load_plugin(paths.encode(path, "a plugin"))


def prepare(call: _core.CustomCall) -> Kernel | None:
    """The operator's PyTorch definition, if this process has one."""
    # Only PyTorch's own operators are worth importing it for. A model file imports nothing else.
    if "torch" not in sys.modules and not call.type.startswith("aten::"):
        return None
    try:
        from dpuforge._torch import custom_ops
    except ImportError:
        return None
    return custom_ops.make_kernel(call, REGISTRATIONS.get(call.type))


def _infer(call: _core.CustomCall) -> list[tuple[list[int], str]]:
    if call.type not in REGISTRATIONS:
        return []
    from dpuforge._torch import custom_ops

    return custom_ops.infer(call, REGISTRATIONS[call.type])


def _bound(call: _core.CustomCall) -> int:
    if call.type not in REGISTRATIONS:
        return 0
    from dpuforge._torch import custom_ops

    return custom_ops.bound_of(call, REGISTRATIONS[call.type])


# Where a session that is being made finds the kernels that no plugin has.
KERNEL_SOURCE: ContextVar[Callable[[_core.CustomCall], Kernel | None]] = ContextVar(
    "kernel_source", default=prepare
)

_core.set_custom_op_host(
    REGISTRATIONS.__contains__, lambda call: KERNEL_SOURCE.get()(call), _infer, _bound
)
