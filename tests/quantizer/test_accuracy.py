"""What the quantizer does beyond plain rounding."""

import json
import re
import sys
import warnings

import numpy as np
import pytest
import torch
from cases import CASES, inputs_like
from helpers import ROOT, Lambda, assert_backends_equal, deploy, run, settled, snr_db
from torch import nn

import dpuforge
from dpuforge.nn import DeQuantStub, QuantStub

PLAIN = {"include_cle": False, "include_bias_corr": False}


def quantized(model, x, folder, **options):
    dpuforge.quantize(model, [(x,)], folder / "net_int.xmodel", **options)
    return dpuforge.Session(folder / "net_int.xmodel")


def on_cpu(folder):
    report = dpuforge.compile(folder / "net_int.xmodel", "kv260", folder / "net.xmodel")
    return [op.name for op in report.cpu_ops]


def uneven(channels, activation=nn.ReLU, kernel=1, groups=1):
    """A layer whose channels are up to 256 times apart."""
    layer = nn.Conv2d(8, channels, kernel, padding="same", groups=groups)
    gains = 2.0 ** torch.linspace(-8, 0, channels)
    layer.weight.data *= gains.view(-1, 1, 1, 1)
    layer.bias.data *= gains
    return nn.Sequential(layer, activation()), gains


def undoing(gains):
    layer = nn.Conv2d(len(gains), 4, 1)
    layer.weight.data /= gains.view(1, -1, 1, 1)
    return layer


def through(name):
    (a, gains), (b, _) = uneven(8), uneven(8, nn.Identity, 3, groups=8)
    join, gains = {
        "residual": (lambda p, q: (p + q).relu(), gains),
        "concat": (lambda p, q: torch.cat([p, q], 1), gains.repeat(2)),
        "pools": (lambda p, q: nn.functional.max_pool2d(p, 2).mean((2, 3), keepdim=True), gains),
        "slice": (lambda p, q: nn.functional.interpolate(q[:, 2:], scale_factor=2), gains[2:]),
        "shuffle": (lambda p, q: torch.channel_shuffle(p, 2), gains.view(2, 4).T.flatten()),
    }[name]
    return Lambda(lambda a, b, last, x: last(join(a(x), b(x))), a, b, undoing(gains)).eval()


@pytest.mark.parametrize("name", ["residual", "concat", "pools", "slice", "shuffle"])
def test_uneven_channels_are_equalized_through(name, tmp_path):
    model, (x, unseen) = through(name), torch.randn(2, 32, 8, 10, 10)
    plain = snr_db(quantized(model, x, tmp_path, config=PLAIN, force=True)(unseen), model(unseen))
    assert snr_db(quantized(model, x, tmp_path)(unseen), model(unseen)) > max(plain + 10, 25)
    assert on_cpu(tmp_path) == []


def test_a_relu6_still_clamps_at_6_once_its_channels_have_gains(tmp_path):
    first, gains = uneven(8, nn.ReLU6)
    first[0].weight.data *= 40
    model, x = nn.Sequential(first, undoing(gains)).eval(), torch.randn(16, 8, 10, 10)
    assert (first(x) == 6).float().mean() > 0.05
    plain = snr_db(quantized(model, x, tmp_path, config=PLAIN)(x), model(x))
    assert snr_db(quantized(model, x, tmp_path)(x), model(x)) > max(plain + 6, 20)


@pytest.mark.parametrize("name", ["uneven_channels", "dead_channels"])
@pytest.mark.slow
def test_the_cases_built_to_defeat_rounding_reach_20_db(name, tmp_path):
    model, example = CASES[name]()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        quant_model, _, _ = deploy(model, [inputs_like(example, i) for i in range(4)], tmp_path)
    assert snr_db(quant_model(*example), model(*example)) > 20


@pytest.mark.slow
def test_scores_are_not_flattened_by_the_boxes_beside_them(tmp_path):
    model, example = CASES["yolo_v8_like"]()
    quant_model, _, _ = deploy(model, [inputs_like(example, i) for i in range(4)], tmp_path)
    assert snr_db(quant_model(*example)[:, 4:], model(*example)[:, 4:]) > 20


def deep():
    layers = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU()]
    for _ in range(3):
        layers += [nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.BatchNorm2d(16), nn.ReLU()]
        layers += [nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16), nn.ReLU()]
    layers += [nn.ConvTranspose2d(16, 4, 3, 2), nn.ReLU(), nn.Linear(25, 5)]
    x = nn.functional.interpolate(torch.randn(64, 3, 4, 4), 12, mode="bilinear")
    return settled(nn.Sequential(*layers), x), x[:48], x[48:]


@pytest.mark.slow
def test_each_step_helps_and_tuned_parameters_are_stored(tmp_path):
    model, x, unseen = deep()
    options = [{"config": PLAIN}, {}, {"finetune": True, "threads": 1}]
    results = [quantized(model, x, tmp_path, **option)(unseen) for option in options]
    plain, default, tuned = (snr_db(result, model(unseen)) for result in results)
    assert plain + 1 < default < tuned

    first = dpuforge.torch_quantizer("calib", model, x, output_dir=tmp_path)
    first.fast_finetune(lambda module: [module(part) for part in x.split(7)], (first.quant_model,))
    first.export_quant_config()
    second = dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)
    second.load_ft_param()
    np.testing.assert_array_equal(second.quant_model(unseen), results[-1])
    dpuforge.compile(second.export_xmodel(), "B1024", tmp_path / "net.xmodel")
    assert_backends_equal(second.quant_model, tmp_path / "net.xmodel", (unseen[:1],))

    stored = tmp_path / "tuned_parameters.xmodel"
    pending = stored.rename(tmp_path / "tuned_parameters.xmodel.new")  # As a killed save leaves it.
    stored.write_bytes(pending.read_bytes()[:-1])
    dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path).load_ft_param()
    pending.unlink()
    with pytest.raises(dpuforge.Error, match=r"tuned_parameters.xmodel' is damaged"):
        dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)


def test_edited_gains_are_refused(tmp_path):
    model, x = through("residual"), torch.randn(8, 8, 10, 10)
    deploy(model, [(x,)], tmp_path)
    info = json.loads((tmp_path / "quant_info.json").read_text())
    next(iter(info["gains"].values()))[0] *= 2
    (tmp_path / "quant_info.json").write_text(json.dumps(info))
    with pytest.raises(dpuforge.Error, match=r"gains of .* do not fit"):
        dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)


def test_the_analysis_finds_the_weak_layer_and_its_advice_helps(tmp_path):
    weak, gains = uneven(8, nn.Tanh)
    model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU(), weak, undoing(gains)).eval()
    x = torch.randn(8, 8, 10, 10)
    (config := tmp_path / "config.json").write_text(json.dumps(PLAIN))  # Or it would be mended.
    analysis = dpuforge.analyze(model, [x], config=config)
    worst = max(analysis.layers, key=lambda layer: layer.share)
    assert worst.name.startswith(("2.", "3"))
    assert sum(layer.share for layer in analysis.layers) == pytest.approx(1)
    assert analysis.layers[0].snr_db > 30 > analysis.layers[-1].snr_db
    kept = dpuforge.analyze(model, [x], config=config, keep_float=["2", "3"])
    assert kept.snr_db > analysis.snr_db + 10

    torch.export.save(torch.export.export(model, (x[:1],)), tmp_path / "net.pt2")
    np.save(tmp_path / "x.npy", x.numpy())
    command = ["dpuforge", "analyze", tmp_path / "net.pt2", f"--data={tmp_path / 'x.npy'}"]
    command.append(f"--config={config}")
    assert run(*command).stdout.rstrip() == str(analysis)
    assert json.loads(run(*command, "--keep_float=2,3", "--json").stdout)["snr_db"] == kept.snr_db


def test_layers_stay_float_by_name_type_or_stubs(tmp_path):
    x = torch.randn(4, 3, 8, 8)
    layers = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1), nn.Flatten(), nn.Linear(144, 2)
    for keep, expected in [(["1"], ["1/conv2d"]), ([nn.Linear], ["3/matmul"])]:
        quantized(nn.Sequential(*layers), x, tmp_path, keep_float=keep)
        assert on_cpu(tmp_path) == expected
    quantized(
        nn.Sequential(layers[0], QuantStub(), layers[1], DeQuantStub(), *layers[2:]), x, tmp_path
    )
    assert on_cpu(tmp_path) == ["0/conv2d", "5/matmul"]
    with pytest.raises(dpuforge.Error, match=r"no layer 'Liner' .did you mean 'Linear'"):
        quantized(nn.Sequential(*layers), x, tmp_path, keep_float=["Liner"])


def test_substitutions_are_opt_in_and_measured(tmp_path):
    model, x = (
        nn.Sequential(nn.Conv2d(3, 8, 1), nn.SiLU(), nn.Conv2d(8, 2, 1)),
        torch.randn(4, 3, 8, 8),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        quantized(model, x, tmp_path)
    with pytest.warns(UserWarning, match="1 x swish by hard-swish") as notes:
        quantized(model, x, tmp_path, config={"convert_silu_to_hswish": True})
    assert on_cpu(tmp_path) == []
    exact = model(x)
    model[1] = nn.Hardswish()
    cost = float(re.search(r"([\d.]+) dB", str(notes[0].message))[1])
    assert cost == pytest.approx(snr_db(model(x) - exact.mean(), exact - exact.mean()), abs=0.1)

    model[1] = nn.LeakyReLU(0.1)
    with pytest.warns(UserWarning, match="slope 0.1 is rounded to int8 as 102/1024"):
        quantized(model, x, tmp_path)


@pytest.mark.slow
def test_two_processes_calibrate_to_the_same_file_and_train_alike(tmp_path):
    script = ROOT / "tests/support/distributed_job.py"
    run(
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--nproc_per_node=2",
        script,
        tmp_path / "two",
    )
    run(sys.executable, script, tmp_path / "one")
    assert (tmp_path / "two/quant_info.json").read_bytes() == (
        tmp_path / "one/quant_info.json"
    ).read_bytes()
    first, second = (torch.load(tmp_path / f"two/rank{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
