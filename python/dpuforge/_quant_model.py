"""The module that stands in for a float one."""

import copy
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from dpuforge import _core
from dpuforge._calls import Array, CallingConvention
from dpuforge._export import Exported


class QuantModel(torch.nn.Module):
    """Takes and returns what the float module does, but computes with the C++ engine.

    It also has the float module's other attributes and methods, and those methods call this
    module. The layers that were quantized are hidden, since they would compute in float.
    """

    def __init__(
        self,
        run: Callable[[Sequence[Array]], list[Array]],
        convention: CallingConvention,
        exported: Exported,
    ) -> None:
        super().__init__()
        self.run = run
        self.last_inputs: list[Array] = []
        self._convention = convention
        # Evaluation loops ask `next(model.parameters())` for the device.
        self.placement = torch.nn.Parameter(torch.empty(0), requires_grad=False)
        self._exported = exported
        self.eval()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        self.last_inputs = self._convention.flatten(args, kwargs)
        arrays = self.run(self.last_inputs)
        inputs = pytree.tree_leaves((args, kwargs))
        device = next((x.device for x in inputs if isinstance(x, torch.Tensor)), "cpu")
        leaves = self._convention.leaves(arrays, lambda array: torch.from_numpy(array).to(device))
        return pytree.tree_unflatten(leaves, self._exported.result_spec)

    def __getattr__(self, name: str) -> Any:
        exported: Any = self.__dict__.get("_exported")
        own = exported is None or name == "placement" or name.startswith("__")
        if own or not hasattr(exported.source, name):
            return super().__getattr__(name)
        member = getattr(exported.source, name)
        if inspect.ismethod(member) and member.__self__ is exported.source:
            return MethodType(member.__func__, self)
        if isinstance(member, torch.nn.Module) and name in exported.used_members:
            raise AttributeError(
                f"'{name}' is inside the quantized model and cannot be reached alone; call the "
                "whole model, or quantize that part and put its quant_model in its place"
            )
        return member

    def __deepcopy__(self, memo: Any) -> "QuantModel":
        """A copy computes with the same engine, so in "calib" mode its calls calibrate too."""
        return copy.copy(self)


def stand_in(graph: _core.Graph, exported: Exported) -> QuantModel:
    session = _core.Session(graph, "host", torch.get_num_threads())
    return QuantModel(session.run, CallingConvention(session), exported)
