"""A quantized graph as a module that can be trained."""

from __future__ import annotations

import dataclasses
import os
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from dpuforge import _core
from dpuforge._bridge.calibration import Calibration
from dpuforge._bridge.calling_convention import CallingConvention, to_array
from dpuforge._torch.interpreter import Interpreter, Step
from dpuforge._torch.kernels import LAST
from dpuforge._torch.records import nest
from dpuforge.nn import fake_quantize

if TYPE_CHECKING:
    from dpuforge._torch.capture import Exported

_TOP_BIT = 7  # A range of 2^t has the position 7 - t.


class _Program:
    """All of a trainable model that is not a tensor. Copies of the model share it."""

    def __init__(self, exported: Exported, info: _core.QuantInfo) -> None:
        self.exported, self.info = exported, info
        self.training = _core.Training(exported.graph, info)
        self.interpreter = Interpreter(self.training.graph)
        self.interpreter.try_batches()
        self.convention = CallingConvention(_core.Session(exported.graph, "host", 1))
        self.key_of = self.training.roundings  # By the name of a `fix` op.
        self.levels = self.training.levels
        self.margins = self.interpreter.tie_margins()
        self.keys = [*info.activations, *info.parameters]
        steps = [s for s in self.interpreter.steps if self.key_of.get(s.name) in self.levels]
        self.constant_of = {self.key_of[step.name]: step.operands[0] for step in steps}

    def __deepcopy__(self, memo: Any) -> _Program:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.info.save(os.fsencode(folder))
            files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        return _load_program, (dataclasses.replace(self.exported, source=None), files)


def _load_program(exported: Exported, files: dict[str, bytes]) -> _Program:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return _Program(exported, _core.QuantInfo.load(os.fsencode(folder)))


class TrainableModel(torch.nn.Module):
    """Takes and returns what the float module does, and computes what the DPU will.

    Its parameters are the weights and biases of the DPU's layers, with BatchNorm folded in, and the
    base-2 logarithm of each tensor's range. At every step the ranges are rounded up to powers of
    two, and made legal for the DPU.
    """

    warm: Tensor

    def __init__(self, exported: Exported, info: _core.QuantInfo, calibrated: bool) -> None:
        super().__init__()
        self._program = program = _Program(exported, info)
        for step in program.interpreter.opaque:
            warnings.warn(f"{step.where} passes no gradients to the layers before it", stacklevel=3)
        constants = program.interpreter.constants()
        self.weights = torch.nn.ParameterList(
            constants[name] for name in program.constant_of.values()
        )
        self.log_ranges = torch.nn.Parameter(torch.zeros(len(program.keys)))
        self.register_buffer("warm", torch.tensor(calibrated))
        self._rounds = True
        self._start_from(program)

    @torch.no_grad()
    def _start_from(self, program: _Program) -> None:
        self._program = program
        constants = program.interpreter.constants()
        for weights, name in zip(self.weights, program.constant_of.values(), strict=True):
            weights.copy_(constants.pop(name))
        self._fixed = list(constants)
        for index, tensor in enumerate(constants.values()):
            here = tensor.to(self.log_ranges.device)
            self.register_buffer(f"constant{index}", here, persistent=False)
        positions = {**program.info.activations, **program.info.parameters}
        self.log_ranges.copy_(
            torch.tensor([_TOP_BIT - positions[key] - 0.5 for key in program.keys])
        )

    def _positions(self) -> tuple[dict[str, int], dict[str, int]]:
        """Of the activations and of the parameters."""
        wanted = (
            (_TOP_BIT - self.log_ranges.detach().nan_to_num().clamp(-100, 100).ceil())
            .long()
            .tolist()
        )
        positions = dict(zip(self._program.keys, wanted, strict=True))
        parameters = {key: positions.pop(key) for key in self._program.levels}
        return self._program.training.solve(positions, parameters)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        program = self._program
        inputs = program.convention.flatten(args, kwargs, lambda x, _: torch.as_tensor(x))
        if self.training and not self.warm:
            calibration = Calibration(
                program.exported.graph,
                program.info.config,
                torch.get_num_threads(),
                fixed_structure=program.info.structure,
            )
            calibration.calibrator.observe([to_array(x, "input") for x in inputs])
            self._start_from(_Program(program.exported, calibration.finish()))
            self.warm.fill_(True)
            program = self._program
        activations, parameters = self._positions()
        positions = {**activations, **parameters}
        logs = self.log_ranges.float()
        sizes = logs.new_tensor([2.0 ** -positions[key] for key in program.keys])
        steps = dict(zip(program.keys, sizes * torch.exp2(logs - logs.detach()), strict=True))

        def rounded(step: Step, operands: Sequence[Tensor]) -> Tensor:
            key, x = program.key_of[step.name], operands[0]
            low, high = program.levels.get(key, (-128, 127))
            if not self._rounds:  # Saturation may stand in for a ReLU6.
                return x.clamp(low * steps[key], high * steps[key])
            if step.name in program.margins:
                x = x + program.margins[step.name] * 2.0 ** -positions[key]
            return fake_quantize(x, steps[key], 0, low, high, round_mode="half_up")

        constants = {name: self.get_buffer(f"constant{i}") for i, name in enumerate(self._fixed)}
        constants.update(zip(program.constant_of.values(), self.weights, strict=True))
        grids = {name: positions[key] for name, key in program.key_of.items() if self._rounds}
        results = program.interpreter.run(
            inputs, constants, rounded, program.interpreter.steps_at(grids)
        )
        return nest(program.convention.tensor_leaves(results), program.exported.result_spec)

    @torch.no_grad()
    def quant_info(self) -> _core.QuantInfo:
        """What has been learned, as a calibration with tuned parameters."""
        program = self._program
        info = program.info.copy()
        info.activations, info.parameters = self._positions()
        positions = info.parameters
        for key, weights in zip(program.constant_of, self.weights, strict=True):
            x = fake_quantize(
                weights.float(),
                2.0 ** -positions[key],
                0,
                *program.levels[key],
                round_mode="half_up",
            )
            info.set_tuned(key, to_array(x.permute(LAST) if x.ndim == 4 else x, key))
        return info

    def quantizer_parameters(self) -> list[torch.nn.Parameter]:
        return [self.log_ranges]

    def non_quantizer_parameters(self) -> list[torch.nn.Parameter]:
        return list(self.weights)

    def enable_quant(self) -> None:
        self._rounds = True

    def disable_quant(self) -> None:
        """Values still saturate, but are not rounded."""
        self._rounds = False

    def enable_warmup(self) -> None:
        """The next training batch calibrates, starting again from the float weights."""
        self.warm.fill_(False)

    def disable_warmup(self) -> None:
        self.warm.fill_(True)

    def freeze_quant(self) -> None:
        """The ranges stop learning."""
        self.log_ranges.requires_grad_(False)
        self.log_ranges.grad = None
