"""Rewrites what PyTorch's `convert_fx` gives, which cannot be exported, with fake quantization."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from dpuforge._core import Error

_LEVELS = {torch.quint8: (0, 255), torch.qint8: (-128, 127)}


def _on_grid(x: Tensor, scale: Any, zero: Any, dtype: torch.dtype = torch.quint8) -> Tensor:
    if dtype not in _LEVELS:
        return x
    scale, zero = torch.as_tensor(scale).float(), torch.as_tensor(zero).int()
    return torch.fake_quantize_per_tensor_affine(x, scale, zero, *_LEVELS[dtype])


def _with_result(function: Callable[..., Tensor], relu: bool = False) -> Callable[..., Tensor]:
    """For the functions whose last two arguments are the grid of their result."""

    def call(*arguments: Any) -> Tensor:
        result = function(*arguments[:-2])
        return _on_grid(result.relu() if relu else result, *arguments[-2:])

    return call


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": _with_result(operator.add),
    "add_relu": _with_result(operator.add, relu=True),
    "cat": _with_result(torch.cat),
    "hardswish": _with_result(F.hardswish),
    "matmul": _with_result(torch.matmul),
    "mul": _with_result(operator.mul),
    "mul_relu": _with_result(operator.mul, relu=True),
}


def _is_converted(module: nn.Module) -> bool:
    return (
        type(module).__module__.startswith("torch.ao.nn.")
        and ".quantized" in type(module).__module__
    )


def _as_float(module: Any) -> nn.Module | None:
    """A float module with the parameters that `module` computes with."""
    kind = type(module).__name__.replace("ReLU", "")
    if "Packed" in kind or "dynamic" in type(module).__module__:
        raise Error(f"{type(module).__name__} is quantized at run time; give the float model")
    if callable(getattr(module, "weight", None)) and (kind == "Linear" or kind.startswith("Conv")):
        keys = "in_features out_features in_channels out_channels kernel_size stride"
        keys += " padding dilation groups padding_mode"
        keys += " output_padding" if "Transpose" in kind else ""
        layer = getattr(nn, kind)(
            **{k: getattr(module, k) for k in keys.split() if hasattr(module, k)}
        )
        layer.weight = nn.Parameter(module.weight().dequantize())
        layer.bias = None if module.bias() is None else nn.Parameter(module.bias().detach())
        return nn.Sequential(layer, nn.ReLU()) if "ReLU" in type(module).__name__ else layer
    base = next(k for k in type(module).__mro__ if k.__module__.startswith("torch.nn."))
    if base is nn.Module:
        return None
    twin: Any = copy.copy(module)
    twin.__class__ = getattr(nn, kind, base) if kind.startswith("B") else base
    if hasattr(module, "get_weight"):  # The reference form.
        twin._parameters = {**module._parameters, "weight": nn.Parameter(module.get_weight())}
    if type(module).__name__ == "ReLU6":
        return nn.ReLU6()
    if kind.startswith("BN"):
        twin.__class__ = getattr(nn, kind.replace("BN", "BatchNorm"))
        return nn.Sequential(twin, nn.ReLU())
    result: nn.Module = twin
    return result


class _Rounded(nn.Module):
    def __init__(self, layer: nn.Module, source: Any) -> None:
        super().__init__()
        self.layer = layer
        self.grid = (
            float(source.scale),
            int(source.zero_point),
            getattr(source, "dtype", torch.quint8),
        )

    def forward(self, x: Tensor) -> Tensor:
        return _on_grid(self.layer(x), *self.grid)


def _translate(module: nn.Module) -> nn.Module:
    if _is_converted(module):
        layer = nn.Identity() if type(module).__name__.endswith("Quantize") else _as_float(module)
        if layer is None:
            raise Error(
                f"the quantized {type(module).__name__} cannot be imported; "
                "use the model from before convert, or PT2E"
            )
        return _Rounded(layer, module) if hasattr(module, "scale") else layer
    twin = copy.copy(module)  # The user's model stays as it is.
    twin._modules = {
        name: _translate(part) if part is not None else None
        for name, part in module._modules.items()
    }
    if not isinstance(module, fx.GraphModule):
        return twin
    graph = copy.deepcopy(module.graph)
    for node in list(graph.nodes):
        if node.op == "call_method" and node.target == "dequantize":
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
        elif node.target is torch.quantize_per_tensor:
            node.target = _on_grid
        elif str(node.target).startswith("quantized.") and node.op == "call_function":
            name = str(node.target).split(".")[1]
            if name not in _FUNCTIONS:
                raise Error(
                    f"{node.target} cannot be imported; use convert_to_reference_fx, or PT2E"
                )
            node.target, node.args, node.kwargs = (
                _FUNCTIONS[name],
                (*node.args, *node.kwargs.values()),
                {},
            )
    return fx.GraphModule(twin, graph)


def with_fake_quantization(model: nn.Module) -> nn.Module:
    """`model` itself, if it has no converted part."""
    return _translate(model) if any(map(_is_converted, model.modules())) else model
