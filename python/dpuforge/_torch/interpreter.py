"""Runs a graph in PyTorch, for training and for export to other formats."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from dpuforge import _core
from dpuforge._bridge.calling_convention import to_array
from dpuforge._core import Error
from dpuforge._torch.kernels import AS_STORED, ELEMENTWISE, FIRST, LAST, ON_AXES, ON_MAPS, Attrs

# The DPU's averages and hard sigmoid are exact fractions, which may lie just on a tie.
_PAST_A_TIE = 2.0**-16


@dataclass(frozen=True)
class Step:
    name: str
    type: str
    operands: list[str]
    attrs: Attrs
    where: str


# Computes a `fix` or `fake-quantize` op from its operands.
Rounder: TypeAlias = Callable[[Step, Sequence[Tensor]], Tensor]


@dataclass(frozen=True)
class _Value:
    tensor: Tensor
    first: bool = False  # It has rank 4, and its channels have been moved to the front.

    def laid_out(self, first: bool) -> Tensor:
        if first == self.first or (first and self.tensor.numel() == 1):
            return self.tensor
        x = self.tensor
        return (x if x.ndim == 4 else x[(None,) * (4 - x.ndim)]).permute(FIRST if first else LAST)


def _on_axes(attrs: Attrs, first: bool) -> Attrs:
    pads = attrs.get("paddings", [])
    moved = {"axis": -1, **attrs, "pairs": list(zip(pads[::2], pads[1::2], strict=True))}
    if first:
        axis = moved["axis"]
        moved["axis"] = [LAST[i] for i in axis] if isinstance(axis, list) else LAST[axis]
        for key in ("runs", "pairs"):
            moved[key] = moved.get(key) and [moved[key][i] for i in FIRST]
    return moved


class Interpreter:
    """It holds no tensors: a caller passes in `constants()`, or what training has made of them."""

    def __init__(self, graph: _core.Graph) -> None:
        self._graph = graph
        self._inputs, self._outputs = _core.ports(graph)
        nodes = _core.nodes(graph)
        self._constants = [node for node in nodes if node.type == "const"]
        self.steps = [
            Step(
                node.name,
                node.type,
                node.operands,
                {**node.attrs, "shape": node.shape, "dtype": getattr(torch, node.dtype)},
                node.where,
            )
            for node in nodes
            if node.type != "const"
        ]
        self._last_reads = {name: step.name for step in self.steps for name in step.operands}
        known = {*ELEMENTWISE, *ON_MAPS, *ON_AXES, *AS_STORED, "fix", "fake-quantize"}
        # The C++ engine computes these, so they pass no gradients and cannot be exported.
        self.opaque = [step for step in self.steps if step.type not in known]
        self._sessions: dict[str, _core.Session] = {}
        self._batches = False

    def __deepcopy__(self, memo: Any) -> Interpreter:
        return self

    def constants(self) -> dict[str, Tensor]:
        """Those of rank 4 have their last axis moved to the front, as PyTorch has its weights."""
        tensors = {node.name: torch.from_numpy(node.values()) for node in self._constants}
        return {k: x.permute(FIRST).contiguous() if x.ndim == 4 else x for k, x in tensors.items()}

    def example(self, samples: int = 1) -> list[Tensor]:
        """Inputs that any model accepts."""
        random = torch.Generator().manual_seed(0)
        ports = [port for *_, port in self._inputs]
        shapes = [[samples, *p.shape[1:]] if p.shape[:1] == [1] else p.shape for p in ports]
        return [
            torch.rand(shape, generator=random).to(getattr(torch, port.dtype))
            for shape, port in zip(shapes, ports, strict=True)
        ]

    def try_batches(self) -> bool:
        """Finds out whether the first axis can simply grow. Otherwise samples run one by one."""
        inputs, constants = self.example(2), self.constants()
        for x in inputs:  # Whole numbers are all 0 so far, so the samples could not be told apart.
            if x.ndim > 0 and not x.is_floating_point():
                x[1:] = 1
        self._batches = False
        try:
            apart = self.run(inputs, constants, lambda _, x: x[0])
            self._batches = True
            together = self.run(inputs, constants, lambda _, x: x[0])
            for ours, expected in zip(together, apart, strict=True):
                scale = float(expected.double().nan_to_num().abs().max())
                torch.testing.assert_close(
                    ours, expected, rtol=0, atol=1e-4 * scale, equal_nan=True
                )
        except (AssertionError, IndexError, RuntimeError):
            self._batches = False
        return self._batches

    def steps_at(self, positions: Mapping[str, int]) -> list[Step]:
        """Each softmax of attention rounds to the position given for its `fix`, or not at all."""
        given = {s.operands[0]: positions[s.name] for s in self.steps if s.name in positions}
        return [
            replace(step, attrs={**step.attrs, "position": given.get(step.name)})
            if step.type == "attention-softmax"
            else step
            for step in self.steps
        ]

    def run(
        self,
        inputs: Sequence[Tensor],
        constants: dict[str, Tensor],
        rounder: Rounder,
        steps: Sequence[Step] = (),
    ) -> list[Tensor]:
        """Inputs and results are flat lists in the user's layout, with any batch size."""
        counts = [
            self._samples_in(x, port) for x, (*_, port) in zip(inputs, self._inputs, strict=True)
        ]
        if self._batches or max(counts) == 1:
            return self._run_once(inputs, constants, rounder, steps or self.steps)
        runs = [
            self._run_once(
                [x[i : i + 1] if count > 1 else x for x, count in zip(inputs, counts, strict=True)],
                constants,
                rounder,
                steps or self.steps,
            )
            for i in range(max(counts))
        ]
        return [
            torch.cat(x) if x[0].shape[:1] == (1,) else torch.stack(x)
            for x in zip(*runs, strict=True)
        ]

    @staticmethod
    def _samples_in(x: Tensor, port: _core.Port) -> int:
        batched = port.shape[:1] == [1] and x.ndim > 0
        if list(x.shape[batched:]) != port.shape[batched:]:
            raise Error(
                f"input '{port.name}' has shape {list(x.shape)}, but the model takes {port.shape}"
            )
        return x.shape[0] if batched else 1

    def _shaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        grows = self._batches and list(shape[:1]) == [1]
        if x.ndim == len(shape) and list(x.shape[grows:]) == list(shape[grows:]):
            return x
        return x.reshape([-1, *shape[1:]] if grows else list(shape))

    def _run_once(
        self,
        inputs: Sequence[Tensor],
        constants: dict[str, Tensor],
        rounder: Rounder,
        steps: Sequence[Step],
    ) -> list[Tensor]:
        values = {name: _Value(x, x.ndim == 4) for name, x in constants.items()}
        for x, (name, shape, order, _) in zip(inputs, self._inputs, strict=True):
            x = x.float() if x.is_floating_point() else x
            if tuple(order) == LAST and len(shape) == 4:
                values[name] = _Value(x, first=True)
            else:
                values[name] = _Value(self._shaped(x.permute(order) if order else x, shape))
        for step in steps:
            values[step.name] = self._compute(
                step, [values[name] for name in step.operands], rounder
            )
            for name in step.operands:
                if self._last_reads[name] == step.name:
                    values.pop(name, None)
        results = []
        for name, _, order, port in self._outputs:
            x = values[name].laid_out(first=tuple(order) == LAST)
            if order and tuple(order) != LAST:
                x = x.permute(np.argsort(order).tolist())
            x = x if port.counted_axes else self._shaped(x, port.shape)
            results.append(x.to(getattr(torch, port.dtype)))
        return results

    def _compute(self, step: Step, operands: list[_Value], rounder: Rounder) -> _Value:
        attrs, shape = step.attrs, step.attrs["shape"]
        if step.type in ON_MAPS:
            maps = [x.laid_out(first=x.tensor.ndim == 4) for x in operands]
            return _Value(ON_MAPS[step.type](attrs, *maps), first=True)
        if step.type in AS_STORED:
            tensors = [x.laid_out(first=False) for x in operands]
            return _Value(self._shaped(AS_STORED[step.type](attrs, *tensors), shape))
        if step.type == "trim":
            padded, sizes = (x.laid_out(first=False) for x in operands)
            return _Value(padded[tuple(slice(size) for size in sizes.tolist())])
        if step in self.opaque:
            return _Value(self._in_engine(step, [x.laid_out(first=False) for x in operands]))
        first = any(x.first for x in operands) and len(shape) <= 4
        tensors = [x.laid_out(first) for x in operands]
        if step.type in ELEMENTWISE:
            return _Value(ELEMENTWISE[step.type](attrs, *tensors), first)
        if step.type not in ON_AXES:
            return _Value(rounder(step, tensors), first)
        result = _Value(ON_AXES[step.type](_on_axes(attrs, first), *tensors), first)
        return (
            result
            if first and len(shape) == 4
            else _Value(self._shaped(result.laid_out(first=False), shape))
        )

    def _in_engine(self, step: Step, operands: list[Tensor]) -> Tensor:
        if step.name not in self._sessions:
            self._sessions[step.name] = _core.Session(
                _core.single_op(self._graph, step.name), "host", 1
            )
        (result,) = self._sessions[step.name].run([to_array(x, step.name) for x in operands])
        return torch.from_numpy(result).to(operands[0].device)

    def tie_margins(self) -> dict[str, float]:
        """For the `fix` ops after inexact float arithmetic: the steps to add before rounding."""
        inexact = {node.name for node in _core.nodes(self._graph) if node.inexact}
        inexact |= {s.name for s in self.steps if s.type == "mul" and s.operands[0] in inexact}
        return {
            s.name: _PAST_A_TIE for s in self.steps if s.type == "fix" and s.operands[0] in inexact
        }
