"""Training, and the interpreter that it shares with the exports."""

import copy
import itertools

import numpy as np
import onnxruntime
import pytest
import torch
from cases import CASES, inputs_like
from helpers import Lambda, assert_backends_equal, assert_matches, snr_db
from torch import nn

import dpuforge
from dpuforge import _core
from dpuforge._torch.capture import export
from dpuforge._torch.interpreter import Interpreter
from dpuforge.nn import fake_quantize


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_fake_quantization_has_pytorchs_values_and_gradients(dtype, axis):
    x = (torch.randn(3, 1, 50) * 4).to(dtype).requires_grad_()
    count = 1 if axis is None else x.shape[axis]
    scale, zero = (torch.rand(count) * 0.1 + 0.1).requires_grad_(), torch.randint(-3, 3, (count,))
    ours = fake_quantize(x, scale, zero, -16, 15, axis)
    wide = x.detach().float().requires_grad_()
    along = (wide[None], 0) if axis is None else (wide, axis % 3)
    theirs = torch._fake_quantize_learnable_per_channel_affine(
        along[0], scale, zero.float(), along[1], -16, 15
    ).view(x.shape)
    torch.testing.assert_close(ours, theirs.to(dtype), rtol=1e-6, atol=0)
    of_x, of_scale = torch.autograd.grad(ours.sum(), (x, scale))
    expected = torch.autograd.grad(theirs.sum(), (wide, scale))
    assert 0 < of_x.sum() < x.numel()
    torch.testing.assert_close((of_x.float(), of_scale), expected, rtol=1e-4, atol=1e-4)
    assert fake_quantize(x.to("meta"), scale, zero, axis=axis).device.type == "meta"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"rotated_fcos_raw", "wide_layers"}))
@pytest.mark.slow
def test_the_interpreter_equals_the_engine_op_by_op(name):
    model, example = CASES[name]()
    graph = export(model, example, {}).graph

    class Checked(Interpreter):
        def _compute(self, step, operands, rounder):
            value = super()._compute(step, operands, rounder)
            if step.type not in ("fake-quantize", "identity") and step not in self.opaque:
                shapes = [
                    nodes.get(operand, x.tensor.shape)
                    for operand, x in zip(step.operands, operands, strict=True)
                ]
                stored = [
                    x.laid_out(False).reshape(s) for x, s in zip(operands, shapes, strict=True)
                ]
                expected = self._in_engine(step, stored)
                assert_matches(value.laid_out(False).reshape(expected.shape), expected, 1e-4)
            return value

    nodes = {node.name: node.shape for node in _core.nodes(graph)} | {
        name: shape for name, shape, *_ in _core.ports(graph)[0]
    }
    interpreter = Checked(graph)
    assert [step.type for step in interpreter.opaque if "::" not in step.type] == []
    results = interpreter.run(example, interpreter.constants(), lambda _, x: x[0])
    assert [list(x.shape) for x in results] == [port.shape for *_, port in _core.ports(graph)[1]]


def shared_network():
    def forward(stem, shared, gate, head, x):
        y = stem(x)
        y = shared(y) + shared(y.flip(1)).relu()
        return {
            "scores": head((y * gate(y)).mean((2, 3))),
            "map": nn.functional.avg_pool2d(y, 3, 2),
        }

    stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU6())
    gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
    return Lambda(
        forward, stem, nn.Conv2d(8, 8, 3, padding=1, groups=8), gate, nn.Linear(8, 3)
    ).eval()


@pytest.mark.parametrize("calibrated", [False, True])
def test_training_moves_ranges_lowers_the_loss_and_exports_what_was_trained(calibrated, tmp_path):
    model, x = shared_network(), torch.randn(16, 3, 12, 12)
    original = copy.deepcopy(model.state_dict())
    if calibrated:
        quantizer = dpuforge.torch_quantizer("calib", model, x, output_dir=tmp_path)
        quantizer.quant_model(x)
        quantizer.export_quant_config()
    processor = dpuforge.QatProcessor(model, torch.zeros(1, 3, 12, 12))
    trainable = processor.trainable_model(tmp_path if calibrated else "")
    assert snr_db(trainable(x)["map"], model(x)["map"]) > 25
    before, wanted = trainable.quant_info().activations, model(x)["scores"].detach() * 8
    optimizer = torch.optim.Adam(
        [
            {"params": trainable.non_quantizer_parameters()},
            {"params": trainable.quantizer_parameters(), "lr": 0.1},
        ],
        0.02,
    )
    losses = []
    for _ in range(60):
        optimizer.zero_grad()
        loss = (trainable(x)["scores"] - wanted).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 10
    assert trainable.quant_info().activations != before
    torch.testing.assert_close(model.state_dict(), original)

    deployable = processor.to_deployable(copy.deepcopy(trainable), tmp_path / "qat")
    assert_matches(deployable(x), trainable.eval()(x), tolerance=0)
    again = dpuforge.QatProcessor(model, x)
    again.deployable_model(tmp_path / "qat", used_for_xmodel=True)
    dpuforge.compile(again.export_xmodel(tmp_path), "kv260", tmp_path / "net.xmodel")
    assert_backends_equal(trainable, tmp_path / "net.xmodel", (x[:2],))

    with torch.no_grad():  # Ranges that no DPU could apply are made legal.
        trainable.log_ranges += torch.tensor(
            list(itertools.islice(itertools.cycle([9, -9, 0]), len(trainable.log_ranges)))
        )
    processor.to_deployable(trainable, tmp_path / "wild")
    report = dpuforge.compile(processor.export_xmodel(tmp_path), "kv260", tmp_path / "net.xmodel")
    assert [op for op in report.cpu_ops if "conv" in op.type] == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_torch_script_is_exact_and_onnx_comes_back_with_its_scales(tmp_path):
    model, example = CASES["plain_resnet"]()
    quantizer = dpuforge.torch_quantizer("calib", model, example, output_dir=tmp_path)
    quantizer.quantize(quantizer.quant_model, example)
    x = torch.cat([*inputs_like(example, 1), *inputs_like(example, 2)])
    expected = quantizer.quant_model(x)
    quantizer.export_torch_script()
    assert_matches(
        torch.jit._serialization.load(tmp_path / "Sequential_int.pt")(x), expected, tolerance=0
    )

    path = quantizer.export_onnx_model(dynamic_batch=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (result,) = onnxruntime.InferenceSession(path, options).run(None, {"input": x.numpy()})
    assert snr_db(result, expected) > 25  # Ties go to even there.
    report = dpuforge.compile(path, "kv260", tmp_path / "net.xmodel")
    assert (len(report.dpu_subgraphs), report.cpu_ops, report.warnings) == (1, [], [])
    np.testing.assert_array_equal(dpuforge.Session(tmp_path / "net.xmodel")(x), expected)
