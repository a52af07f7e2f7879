"""Quantization checks its result, and mends what is ruined."""

import json

import numpy as np
import onnx
import pytest
import torch
from helpers import Lambda, assert_backends_equal, deploy, run, small_classifier, snr_db
from onnx import helper, numpy_helper
from torch import nn
from torch.nn import functional as F

import dpuforge

LOWEST = torch.finfo(torch.float32).min


def quantized(model, x, folder, **options):
    report = dpuforge.quantize(model.eval(), [x], folder / "net_int.xmodel", threads=1, **options)
    return dpuforge.Session(folder / "net_int.xmodel"), report


def on_cpu(folder):
    return dpuforge.compile(folder / "net_int.xmodel", "kv260", folder / "net.xmodel").cpu_ops


def plain():
    return nn.Sequential(nn.Conv2d(4, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1))


@pytest.mark.parametrize(
    ("count", "touched", "value"),
    [
        (200, 1, -9999),
        (200, 200, -9999),
        (4, 1, 65535),
        (1, 1, -9999),
        (40, 3, 1e30),
        (64, 1, 100),
        (3000, 5, -9999),  # Few of them, or none, are among the samples that are kept.
    ],
)
def test_stray_values_do_not_set_the_ranges(count, touched, value, tmp_path):
    model, (x, unseen) = plain(), torch.randn(2, max(count, 8), 4, 12, 12)
    x = x[:count]
    x.view(count, -1)[torch.arange(touched), torch.randint(4 * 12 * 12, (touched,))] = value
    session, report = quantized(model, x, tmp_path)
    assert snr_db(session(unseen[:8]), model(unseen[:8])) > 25
    assert "stray values" in report.repairs[0]
    assert on_cpu(tmp_path) == []


def test_a_sample_that_blows_up_inside_the_model_does_not_set_the_ranges(tmp_path):
    model = Lambda(lambda net, x: net(x / (x[:, :1].abs().amax((2, 3), True) + 1e-5)), plain())
    x, unseen = torch.randn(2, 32, 4, 8, 8)
    x[7, 0] = 0
    session, report = quantized(model, x, tmp_path)
    assert snr_db(session(unseen), model(unseen)) > 25
    assert "stray samples" in report.repairs[0]


def test_a_mark_that_the_model_reads_is_left_alone(tmp_path):
    model = Lambda(lambda net, x: net(torch.where(x == -9999, 0, x)), plain())
    x = torch.randn(32, 4, 8, 8)
    x[3, 0, 0, 0] = -9999
    session, report = quantized(model, x, tmp_path)
    assert snr_db(session(x), model(x)) > 25
    assert report.repairs == []


def test_one_large_feature_is_no_stray_and_drowns_no_other(tmp_path):
    model, x = nn.Sequential(nn.Linear(200, 16), nn.ReLU(), nn.Linear(16, 4)), torch.randn(64, 200)
    x[:, 5] = 5000 + 1000 * x[:, 5]
    model[0].weight.data[:, 5] /= 1000
    session, report = quantized(model, x, tmp_path)
    assert snr_db(session(x), model(x)) > 25
    assert "stray" not in str(report)


def test_bright_spots_of_many_sizes_are_signal(tmp_path):
    model, x = plain(), 0.01 * torch.randn(64, 4, 8, 8)
    x.view(64, -1)[torch.arange(64), torch.randint(256, (64,))] = 5 + torch.rand(64)
    session, report = quantized(model, x, tmp_path)
    assert snr_db(session(x), model(x)) > 25
    assert report.repairs == []


@pytest.mark.parametrize("value", [-300, -1e4, -1e9, LOWEST])
@pytest.mark.parametrize("place", ["logits", "pad", "fill", "map"])
def test_a_mask_constant_does_not_set_a_range(place, value, tmp_path):
    hidden = torch.rand(6, 6) < 0.2
    hidden[::2, ::2] = False
    mask = torch.zeros(8).index_fill(0, torch.tensor([2, 7]), value)
    forward = {
        "logits": lambda a, b, x: (4 * b(a(x)) + mask.view(8, 1, 1)).softmax(1),
        "pad": lambda a, b, x: b(F.max_pool2d(F.pad(a(x), (0, 1, 0, 1), value=value), 2, 1)),
        "fill": lambda a, b, x: b(F.max_pool2d(a(x).masked_fill(hidden, value), 2)),
        "map": lambda a, b, x: b((a(x) + hidden * value).relu()),
    }[place]
    model = Lambda(forward, nn.Conv2d(4, 8, 3), nn.Conv2d(8, 8, 1))
    x, unseen = torch.randn(2, 64, 4, 8, 8)
    quant_model, compiled, report = deploy(model.eval(), [(x,)], tmp_path)
    assert snr_db(quant_model(unseen), model(unseen)) > 20
    assert_backends_equal(quant_model, compiled, (unseen[:2],))
    if value <= -1e4 and place in ("logits", "pad"):
        assert [op for op in report.cpu_ops if "conv" in op.type or "pool" in op.type] == []


@pytest.mark.parametrize(
    ("size", "split", "activation"),
    [(640, True, F.relu), (50, False, F.relu), (640, False, abs), (1e5, True, abs)],
)
def test_scores_keep_their_levels_beside_boxes(size, split, activation, tmp_path):
    scale = torch.tensor([size] * 4 + [1] * 4)

    def forward(net, x):
        y = activation(net(x) * scale.view(8, 1, 1))
        return y.split(4, 1)[::-1] if split else y

    model, (x, unseen) = Lambda(forward, nn.Conv2d(4, 8, 3)), torch.randn(2, 32, 4, 8, 8)
    session, _ = quantized(model, x, tmp_path)
    got, want = (y[0] if split else y[:, 4:] for y in (session(unseen), model(unseen)))
    assert snr_db(got, want) > 20
    assert [op for op in on_cpu(tmp_path) if "conv" in op.type] == []


def uneven_around(activation):
    first, second = nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3, groups=16, bias=False)
    sizes = torch.logspace(0, 3.5, 16).view(-1, 1, 1, 1)
    first.weight.data *= sizes
    second.weight.data /= sizes
    return nn.Sequential(first, activation, second, nn.Conv2d(16, 8, 1, bias=False)).eval()


def test_uneven_channels_around_a_cpu_step_are_scaled_there_and_can_be_trained(tmp_path):
    model, (x, unseen) = uneven_around(nn.ELU()), 3 * torch.randn(2, 16, 3, 12, 12)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    assert snr_db(quant_model(unseen), model(unseen)) > 25
    assert_backends_equal(quant_model, compiled, (unseen[:2],))
    assert [op.type for op in report.cpu_ops] == ["mul", "elu", "mul"]
    assert "too far apart" in report.cpu_ops[0].reason
    trainable = dpuforge.QatProcessor(model, x[:1]).trainable_model(tmp_path)
    torch.testing.assert_close(trainable(unseen), quant_model(unseen), rtol=0, atol=0)
    trainable.enable_warmup()
    assert trainable.train()(x).shape == (16, 8, 8, 8)


def test_a_ruinous_step_stays_float_with_its_reason(tmp_path):
    def forward(a, b, x):  # The second layer needs the digits after the point.
        return b(torch.sin(a(x) * 40))

    model = Lambda(forward, nn.Conv2d(4, 8, 3), nn.Conv2d(8, 8, 1, bias=False))
    model.layers[0].bias.data += 20
    x, unseen = torch.randint(-64, 64, (2, 32, 4, 8, 8)) / 32
    session, report = quantized(model, x, tmp_path)
    assert snr_db(session(unseen), model(unseen)) > 25
    assert "'layers.0/conv2d' stays in float" in report.repairs[0]
    assert "an output has only" in on_cpu(tmp_path)[0].reason


def chaotic():
    """Each layer doubles what differences there are, so no one of them is to blame."""
    layers = []
    for _ in range(24):
        layers += [nn.Linear(64, 64, bias=False), nn.Tanh()]
        nn.init.normal_(layers[-2].weight, std=0.4)
    return nn.Sequential(*layers).eval()


def test_noise_is_refused_and_the_calibration_kept(tmp_path, capsys):
    model, x, output = chaotic(), torch.randn(32, 64), tmp_path / "net_int.xmodel"
    output.write_text("earlier")
    message = r"output 'output' \(-?\d.\d dB\) is mostly noise. The first bad tensor .*keep_float"
    with pytest.raises(dpuforge.Error, match=message + ".*force=True"):
        dpuforge.quantize(model, [x], output)
    with pytest.raises(dpuforge.Error, match=message + ".*force=True"):
        dpuforge.deploy(model, [x], "kv260", output)
    assert output.read_text() == "earlier"
    assert "mostly noise" in capsys.readouterr().err

    kept = dpuforge.torch_quantizer("test", model, x[:1], output_dir=f"{output}.calibration")
    with pytest.raises(dpuforge.Error, match=message):
        kept.export_xmodel()
    report = dpuforge.quantize(model, [x], output, force=True)
    assert report == kept.report
    assert dpuforge.deploy(model, [x], "kv260", tmp_path / "c", force=True).quantization == report
    assert output.read_bytes() == kept.export_xmodel(force=True).read_bytes()
    measured = snr_db(dpuforge.Session(output)(x), model(x))
    assert report.outputs[0].snr_db == pytest.approx(measured, abs=0.1)


def test_the_command_line_refuses_noise_unless_forced(tmp_path):
    x = torch.randn(32, 64)
    torch.export.save(torch.export.export(chaotic(), (x[:1],)), tmp_path / "net.pt2")
    np.save(tmp_path / "x.npy", x)
    command = ["dpuforge", "deploy", "net.pt2", "--data=x.npy", "--target=kv260"]
    assert "--force" in run(*command, code=1, cwd=tmp_path).stderr
    assert not (tmp_path / "net_kv260.xmodel").exists()
    test = ["dpuforge", "quantize", "net.pt2", "--quant_mode=test"]
    test.append("--output_dir=net_kv260.xmodel.calibration")
    assert "mostly noise" in run(*test, code=1, cwd=tmp_path).stderr
    assert "dB, mostly noise" in run(*test, "--force", cwd=tmp_path).stdout
    result = json.loads(run(*command, "--force", "--json", cwd=tmp_path).stdout)
    assert result["check"]["outputs"][0]["is_noise"]
    assert (tmp_path / "net_kv260.xmodel").exists()


def test_each_output_has_its_figures_and_a_choice_is_no_noise(tmp_path):
    def forward(net, x):
        y = net(x).flatten(1)
        return y, y.argmax(1), y.topk(50).indices

    model, x = Lambda(forward, plain()), torch.randn(32, 4, 8, 8)
    session, report = quantized(model, x, tmp_path)
    got, want = session(x), [y.detach().numpy() for y in model(x)]
    for output, ours, exact in zip(report.outputs, got, want, strict=True):
        noise = np.sum((ours - exact) ** 2.0) / exact.size
        expected = 10 * np.log10(exact.var() / noise) if noise else 120
        assert (output.snr_db, output.is_noise) == (pytest.approx(expected, abs=0.1), False)
    assert report.outputs[0].agreement is None
    assert report.outputs[2].agreement == pytest.approx(np.mean(got[2] == want[2]))
    assert report.outputs[2].agreement < 0.9


def test_an_int8_output_of_a_converted_model_is_measured(tmp_path):
    generator = np.random.default_rng(0)
    constants = {"w": generator.normal(0, 0.2, (8, 3, 3, 3)), "a": 0.011, "b": 0.007}
    stored = [numpy_helper.from_array(np.float32(v), name) for name, v in constants.items()]
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "a", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "a", "zero"], ["d"]),
        helper.make_node("Conv", ["d", "w"], ["c"]),
        helper.make_node("QuantizeLinear", ["c", "b", "zero"], ["y"]),
    ]
    ports = [helper.make_tensor_value_info("x", 1, (1, 3, 8, 8))]
    results = [helper.make_tensor_value_info("y", onnx.TensorProto.INT8, None)]
    stored.append(numpy_helper.from_array(np.int8(0), "zero"))
    graph = helper.make_graph(nodes, "net", ports, results, stored)
    source = tmp_path / "net.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), source)
    x = generator.uniform(-0.5, 0.5, (16, 3, 8, 8)).astype(np.float32)
    dpuforge.convert(source, None, tmp_path / "net.xmodel")
    with pytest.warns(UserWarning, match="are converted") as notes:
        dpuforge.quantize(source, [x], tmp_path / "net_int.xmodel")
    got, want = (dpuforge.Session(tmp_path / f"{n}.xmodel")(x) * 1.0 for n in ("net_int", "net"))
    claimed = float(str(notes[0].message).split()[-2])
    assert claimed == pytest.approx(snr_db(got - want.mean(), want - want.mean()), abs=0.1)


def test_edited_positions_lose_the_figures(tmp_path):
    model, x = small_classifier(), torch.randn(4, 3, 16, 16)
    deploy(model, [(x,)], tmp_path)
    assert dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path).report.outputs
    info = json.loads((tmp_path / "quant_info.json").read_text())
    info["output"]["input"][0][1] -= 1
    (tmp_path / "quant_info.json").write_text(json.dumps(info))
    assert not dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path).report.outputs


def test_fine_tuning_that_only_learns_its_samples_is_dropped(tmp_path):
    # On its own few samples, a wide layer can cancel all the rounding of its input.
    model, x = nn.Sequential(nn.Linear(512, 16)), torch.randn(24, 512)
    plain_session, _ = quantized(model, x, tmp_path)
    session, report = quantized(model, x, tmp_path, finetune=True)
    assert "6 samples that it was not fitted to" in report.tuning
    assert "dropped" in report.tuning
    np.testing.assert_array_equal(session(x), plain_session(x))

    first = dpuforge.torch_quantizer("calib", model, x, output_dir=tmp_path)
    first.fast_finetune(first.quant_model, (x,))
    dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path).load_ft_param()
