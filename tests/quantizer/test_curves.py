"""SiLU and the other activations that the DPU builds from ramps."""

import json
import math

import onnxruntime
import pytest
import torch
from helpers import Lambda, assert_backends_equal, assert_matches, deploy, snr_db
from torch import nn
from torch.nn import functional as F

import dpuforge

CURVES = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "mish": F.mish,
    "hard_swish": F.hardswish,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
SPELLINGS = {
    "silu": lambda x: x / (1 + torch.exp(-x)),
    "gelu": lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    "mish": lambda x: x * torch.tanh(F.softplus(x)),
    "hard_swish": lambda x: x * F.relu6(x + 3) / 6,
}


def around(curve, spread=1):
    """Two convolutions with the curve between them, whose channels are up to `spread` apart."""
    torch.manual_seed(1)
    first, second = nn.Conv2d(4, 12, 3), nn.Conv2d(12, 6, 1, bias=False)
    sizes = torch.logspace(0, math.log10(spread), 12)
    first.weight.data *= 3 * sizes.view(-1, 1, 1, 1)
    second.weight.data /= sizes.view(1, -1, 1, 1)
    return Lambda(lambda a, b, x: b(curve(a(x))), first, second).eval()


def cpu_types(report):
    return [op.type for op in report.cpu_ops]


@pytest.mark.parametrize("name", CURVES)
def test_a_curve_runs_on_the_dpu_with_the_same_bytes_everywhere(name, tmp_path):
    model, (x, unseen) = around(CURVES[name]), torch.randn(2, 12, 4, 10, 10)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(quant_model(unseen), model(unseen)) > 27
    assert_backends_equal(quant_model, compiled, (unseen,))
    trainable = dpuforge.QatProcessor(model, x[:1]).trainable_model(tmp_path)
    assert_matches(trainable.eval()(unseen), quant_model(unseen), tolerance=0)


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_curve_that_is_spelled_out_gives_the_same_bytes(name, tmp_path):
    x = torch.randn(8, 4, 10, 10)
    spelled, _, report = deploy(around(SPELLINGS[name]), [(x,)], tmp_path / "spelled")
    assert report.cpu_ops == []
    assert_matches(spelled(x), deploy(around(CURVES[name]), [(x,)], tmp_path)[0](x), tolerance=0)


def test_arithmetic_that_only_resembles_a_curve_keeps_its_meaning(tmp_path):
    model, x = around(lambda x: x * torch.tanh(F.softplus(x) - 0.5)), torch.randn(8, 4, 10, 10)
    quant_model, _, report = deploy(model, [(x,)], tmp_path)
    assert "softplus" in cpu_types(report)
    assert snr_db(quant_model(x), model(x)) > 27


@pytest.mark.parametrize("name", ["silu", "gelu", "mish", "hard_swish"])
def test_uneven_channels_are_equalized_through_a_curve(name, tmp_path):
    model, (x, unseen) = around(CURVES[name], spread=300), torch.randn(2, 12, 4, 10, 10)
    quant_model, _, report = deploy(model, [(x,)], tmp_path)
    assert report.cpu_ops == []
    assert snr_db(quant_model(unseen), model(unseen)) > 25


@pytest.mark.parametrize("gate", [torch.sigmoid, F.hardsigmoid])
def test_uneven_channels_are_equalized_through_a_gate(gate, tmp_path):
    squeeze, excite = nn.Conv2d(12, 4, 1), nn.Conv2d(4, 12, 1)
    squeeze.weight.data /= torch.logspace(0, 2.5, 12).view(1, -1, 1, 1)
    model = around(lambda x: x, spread=10**2.5)
    model.layers.extend([squeeze, excite])

    def forward(a, b, squeeze, excite, x):
        y = a(x).relu()
        return b(y * gate(excite(F.silu(squeeze(y.mean((2, 3), keepdim=True))))))

    model.function = forward
    x, unseen = torch.randn(2, 12, 4, 10, 10)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    assert report.cpu_ops == []
    assert snr_db(quant_model(unseen), model(unseen)) > 25
    assert_backends_equal(quant_model, compiled, (unseen[:2],))


@pytest.mark.parametrize(
    "apply",
    [
        lambda y, gate: y * gate.view(-1, 8, 1, 1),
        lambda y, gate: y * gate.view(-1, 8, 1, 1).expand_as(y),
        lambda y, gate: (gate[:, :, None, None] * y + y).relu(),
        lambda y, gate: y + gate.view(-1, 8, 1, 1),
    ],
)
def test_a_gate_from_a_dense_layer_is_applied_on_the_dpu(apply, tmp_path):
    def forward(first, excite, last, x):
        y = first(x).relu()
        return last(apply(y, excite(y.mean((2, 3))).sigmoid()))

    model = Lambda(forward, nn.Conv2d(4, 8, 3), nn.Linear(8, 8), nn.Conv2d(8, 4, 1)).eval()
    x = torch.randn(4, 4, 10, 10)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(quant_model(x), model(x)) > 27
    assert_backends_equal(quant_model, compiled, (x,))


def test_a_curve_on_an_output_is_exact_even_if_a_layer_reads_it_too(tmp_path):
    def forward(a, b, x):
        y = a(x)
        return y, y.sigmoid(), b(y.sigmoid())

    model, x = Lambda(forward, nn.Conv2d(4, 8, 3), nn.Conv2d(8, 4, 1)), torch.randn(8, 4, 8, 8)
    quant_model, _, report = deploy(model.eval(), [(x,)], tmp_path)
    assert (len(report.dpu_subgraphs), cpu_types(report)) == (1, ["sigmoid"])
    logits, scores, _ = quant_model(x)
    torch.testing.assert_close(scores, logits.sigmoid())


@pytest.mark.parametrize("listed", ["1", "SiLU", nn.SiLU])
def test_keep_float_keeps_a_curve_exact(listed, tmp_path):
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.SiLU(), nn.Conv2d(8, 4, 1)).eval()
    path = tmp_path / "net.xmodel"
    report = dpuforge.deploy(model, [torch.randn(8, 4, 8, 8)], "kv260", path, keep_float=[listed])
    assert cpu_types(report) == ["swish"]


def test_a_tiny_convolution_between_cpu_steps_stays_float(tmp_path):
    def forward(head, expectation, x):  # As YOLOv8 decodes its boxes.
        return expectation(head(x).softmax(1)).exp()

    model = Lambda(forward, nn.Conv2d(8, 16, 3), nn.Conv2d(16, 1, 1, bias=False)).eval()
    _, _, report = deploy(model, [(torch.randn(8, 8, 10, 10),)], tmp_path)
    assert len(report.dpu_subgraphs) == 1
    (kept,) = (op for op in report.cpu_ops if op.type == "conv2d")
    assert "too small to pay" in kept.reason


def test_training_passes_gradients_through_a_curve_and_exports_what_was_trained(tmp_path):
    model, x = around(F.silu), torch.randn(8, 4, 10, 10)
    processor = dpuforge.QatProcessor(model, x[:1])
    trainable = processor.trainable_model()
    trainable(x)
    wanted = around(lambda y: F.silu(-y))(x).detach()
    optimizer = torch.optim.Adam(trainable.parameters(), 0.03)
    losses = []
    for _ in range(80):
        optimizer.zero_grad()
        loss = (trainable(x) - wanted).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 20
    processor.to_deployable(trainable, tmp_path)
    report = dpuforge.compile(processor.export_xmodel(tmp_path), "B512", tmp_path / "net.xmodel")
    assert report.cpu_ops == []
    assert_backends_equal(trainable.eval(), tmp_path / "net.xmodel", (x[:2],))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["silu", "tanh"])
@pytest.mark.slow
def test_the_exports_give_the_same_bytes(name, tmp_path):
    copy = nn.Conv2d(4, 4, 1, bias=False)  # It has no ties, which ONNX would round to even.
    nn.init.dirac_(copy.weight)
    model = Lambda(lambda copy, x: copy(CURVES[name](copy(x))), copy).eval()
    x = torch.randint(-127, 128, (8, 4, 10, 10)) / 64
    (config := tmp_path / "config.json").write_text('{"include_cle": false}')
    quantizer = dpuforge.torch_quantizer(
        "calib", model, x[:1], output_dir=tmp_path, quant_config_file=config
    )
    quantizer.quantize(quantizer.quant_model, (x,))
    expected = quantizer.quant_model(x)
    quantizer.export_torch_script()
    script = torch.jit._serialization.load(tmp_path / "Lambda_int.pt")
    assert_matches(script(x), expected, tolerance=0)

    path = quantizer.export_onnx_model(dynamic_batch=True)
    peer = onnxruntime.InferenceSession(path)
    assert_matches(peer.run(None, {peer.get_inputs()[0].name: x.numpy()})[0], expected, tolerance=0)
    dpuforge.compile(path, "kv260", tmp_path / "net.xmodel")
    assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(x), expected, tolerance=0)


@pytest.mark.parametrize(
    "damage",
    [
        lambda ramps: ramps["slopes"].pop(),
        lambda ramps: ramps.update(slopes=[], offsets=[]),
        lambda ramps: ramps.update(slopes=[1] * 120, offsets=[1] * 120),
        lambda ramps: ramps.clear(),
    ],
)
def test_damaged_ramps_are_refused(damage, tmp_path):
    model, x = around(F.silu), torch.randn(4, 4, 10, 10)
    deploy(model, [(x,)], tmp_path)
    info = json.loads((tmp_path / "quant_info.json").read_text())
    damage(*info["ramps"].values())
    (tmp_path / "quant_info.json").write_text(json.dumps(info))
    with pytest.raises(dpuforge.Error, match=r"ramps|slopes"):
        dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)
