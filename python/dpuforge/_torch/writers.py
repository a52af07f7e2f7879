"""A quantized graph as ONNX or TorchScript."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dpuforge import _core
from dpuforge._core import Error
from dpuforge._torch.interpreter import Interpreter, Step
from dpuforge.nn import fake_quantize

_ONNX_LEVELS = {torch.int8: (-128, 127), torch.uint8: (0, 255)}


class _Frozen(torch.nn.Module):
    def __init__(self, graph: _core.Graph, format_name: str) -> None:
        super().__init__()
        self.interpreter = Interpreter(graph)
        for step in self.interpreter.opaque:
            raise Error(f"{step.where} cannot be written as {format_name}; export an xmodel")
        self.constants = self.interpreter.constants()
        self._margins = self.interpreter.tie_margins()
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        results = self.interpreter.run(inputs, self.constants, self._round)
        return results[0] if len(results) == 1 else tuple(results)

    def _round(self, step: Step, operands: Sequence[Tensor]) -> Tensor:
        a = step.attrs
        if step.type != "fix":
            x, scale, zero = operands
            return fake_quantize(
                x, scale, zero, a["min"], a["max"], None, a.get("round_mode", "half_even")
            )
        size = 2.0 ** -a["fix_point"]
        x = (
            operands[0] + self._margins[step.name] * size
            if step.name in self._margins
            else operands[0]
        )
        return fake_quantize(x, size, round_mode="half_up")


class _FrozenForOnnx(_Frozen):
    def _round(self, step: Step, operands: Sequence[Tensor]) -> Tensor:
        x, a = operands[0], step.attrs
        if step.type == "fix":
            scale, zero, low, high = (
                torch.tensor(2.0 ** -a["fix_point"]),
                torch.tensor(0),
                -128,
                127,
            )
        else:
            scale, zero, low, high = operands[1], operands[2], a["min"], a["max"]
        dtype = torch.int8 if low < 0 else torch.uint8
        axes = [axis for axis, extent in enumerate(scale.shape) if extent > 1]
        if low < _ONNX_LEVELS[dtype][0] or high > _ONNX_LEVELS[dtype][1] or len(axes) > 1:
            return super()._round(step, operands)
        if (low, high) != _ONNX_LEVELS[dtype]:
            x = x.clamp((low - zero) * scale, (high - zero) * scale)
        grid = [p.reshape([-1] if axes else []) for p in (scale, zero.to(dtype))]
        attrs: dict[str, Any] = {"axis": axes[0] - scale.ndim} if axes else {}
        levels = torch.onnx.ops.symbolic(
            "QuantizeLinear", [x, *grid], attrs, dtype=dtype, shape=x.shape
        )
        return torch.onnx.ops.symbolic(
            "DequantizeLinear", [levels, *grid], attrs, dtype=x.dtype, shape=x.shape
        )


def to_torch_script(graph: _core.Graph) -> tuple[Any, bytes]:
    """The script and its file. It takes and returns flat tensors, and rounds as the DPU does."""
    # Recent releases of PyTorch have these under no public name.
    from torch.jit._serialization import save
    from torch.jit._trace import trace

    module, file = _Frozen(graph, "TorchScript"), io.BytesIO()
    module.interpreter.try_batches()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # Of shapes that become constants, which they are.
        script = trace(module, tuple(module.interpreter.example()), check_trace=False)
        save(script, file)
    return script, file.getvalue()


def to_onnx(graph: _core.Graph, dynamic_batch: bool, opset_version: int | None) -> bytes:
    """With QuantizeLinear and DequantizeLinear pairs."""
    module = _FrozenForOnnx(graph, "ONNX")
    if dynamic_batch and not module.interpreter.try_batches():
        raise Error("this model's batch size cannot be left open; pass dynamic_batch=False")
    example = tuple(module.interpreter.example(2 if dynamic_batch else 1))
    inputs, outputs = ([port.name for *_, port in ports] for ports in _core.ports(graph))
    batch = torch.export.Dim("batch")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch's, about its own internals.
            program = torch.onnx.export(
                module,
                example,
                input_names=inputs,
                output_names=[f"{name}_out" if name in inputs else name for name in outputs],
                opset_version=opset_version,
                dynamic_shapes=(tuple({0: batch} for _ in example),) if dynamic_batch else None,
                dynamo=True,
                verbose=False,
            )
    except ImportError as error:
        raise Error(f"writing ONNX needs `pip install onnx onnxscript`: {error}") from error
    except torch.onnx.OnnxExporterError as error:
        raise Error(f"PyTorch cannot write this model as ONNX: {error.__cause__}") from error
    assert program is not None
    content: bytes = program.model_proto.SerializeToString()
    return content
