"""The module that stands in for a float one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from dpuforge import _core
from dpuforge._calls import Array, CallingConvention


class QuantModel(torch.nn.Module):
    """Takes and returns what the float module does, but computes with the C++ engine."""

    def __init__(
        self,
        run: Callable[[Sequence[Array]], list[Array]],
        convention: CallingConvention,
        result_spec: pytree.TreeSpec,
    ) -> None:
        super().__init__()
        self.run = run
        self.last_inputs: list[Array] = []
        self._convention = convention
        self._result_spec = result_spec
        # Evaluation loops ask `next(model.parameters())` for the device.
        self.placement = torch.nn.Parameter(torch.empty(0), requires_grad=False)
        self.eval()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        self.last_inputs = self._convention.flatten(args, kwargs)
        arrays = self.run(self.last_inputs)
        inputs = pytree.tree_leaves((args, kwargs))
        device = next((x.device for x in inputs if isinstance(x, torch.Tensor)), "cpu")
        leaves = self._convention.leaves(arrays, lambda array: torch.from_numpy(array).to(device))
        return pytree.tree_unflatten(leaves, self._result_spec)


def stand_in(graph: _core.Graph, result_spec: pytree.TreeSpec) -> QuantModel:
    session = _core.Session(graph, "host", torch.get_num_threads())
    return QuantModel(session.run, CallingConvention(session), result_spec)
