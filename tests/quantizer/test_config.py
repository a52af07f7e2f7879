"""Vitis AI's configuration file."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import small_classifier, snr_db
from torch import nn

import dpuforge


def calibrated(model, batches, folder, config):
    quantizer = dpuforge.torch_quantizer(
        "calib", model, batches[0], output_dir=folder, quant_config_file=config
    )
    quantizer.quantize(lambda: [quantizer.quant_model(batch) for batch in batches], ())
    return quantizer, json.loads((folder / "quant_info.json").read_text())


def simulated(**scheme):
    return {"target_device": "CPU", "overall_quantize_config": {"scale_type": "float", **scheme}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"include_cel": True}, "unknown key 'include_cel' .did you mean 'include_cle'"),
        ({"include_cle": "yes"}, "must be of type boolean"),
        ({"overall_quantize_config": {"method": "minmax"}}, "cannot be 'minmax'"),
        ({"overall_quantize_config": {"per_channel": True}}, "one scale for a whole tensor"),
        ({"overall_quantize_config": {"symmetry": False}}, "no zero point"),
        ({"overall_quantize_config": {"scale_type": "float"}}, "only by powers of two"),
        ({"layer_quantize_config": [{}]}, "either 'layer_name' or 'layer_type'"),
        ({"target_device": "CPU"}, "yields an xmodel"),
    ],
)
def test_a_wrong_configuration_is_explained(config, message, tmp_path):
    with pytest.raises(dpuforge.Error, match=message):
        dpuforge.quantize("unread.pt2", [], tmp_path / "net_int.xmodel", config=config)


def test_observers(tmp_path):
    model, x = nn.Conv2d(1, 1, 1), torch.linspace(-1, 1, 20_000).view(2, 1, 100, 100)
    x[1, 0, -1, -1] = 4

    def highest(method, **more):
        config = simulated(method=method, **more)
        return calibrated(model, x.split(1), tmp_path, config)[1]["ranges"]["input"][1]

    assert highest("maxmin") == 4
    assert highest("maxmin", calib_statistic_method="mean") == pytest.approx(2, rel=0.01)
    assert highest("moving_average") == pytest.approx(0.04)
    assert highest("percentile", percentage=90) == pytest.approx(0.9, rel=0.02)
    assert highest("entropy") == pytest.approx(1, rel=0.1)
    assert highest("mse", bit_width=4) == pytest.approx(1, rel=0.1)


def test_a_per_channel_affine_scheme_equals_pytorchs_and_exports(tmp_path):
    layer, x = nn.Conv2d(3, 1, 1, bias=False), torch.rand(17, 3, 1, 4) * 3 - 1
    model = nn.Sequential(layer, nn.Conv2d(1, 5, 1, bias=False))
    config = simulated(method="maxmin", symmetry=False, signed=False, round_mode="half_even")
    weights = {"per_channel": True, "symmetry": True, "signed": True, "narrow_range": True}
    config["tensor_quantize_config"] = {"weights": weights}
    quantizer, _ = calibrated(model, x.split(16), tmp_path, config)

    def affine(values, seen):
        low, high = min(seen.min().item(), 0), max(seen.max().item(), 0)
        step = (high - low) / 255
        return torch.fake_quantize_per_tensor_affine(values, step, round(-low / step), 0, 255)

    expected, exact = affine(x, x), x
    for part in model:
        steps = part.weight.detach().abs().amax((1, 2, 3)) / 127
        zeros = torch.zeros(len(steps), dtype=torch.int32)
        rounded = torch.fake_quantize_per_channel_affine(part.weight, steps, zeros, 0, -127, 127)
        exact = part(exact)
        expected = affine(nn.functional.conv2d(expected, rounded), exact)
    assert snr_db(quantizer.quant_model(x), expected) > 60
    session = onnxruntime.InferenceSession(quantizer.export_onnx_model(dynamic_batch=True))
    assert snr_db(session.run(None, {"input": x.numpy()})[0], expected) > 50
    with pytest.raises(dpuforge.Error, match="yields an xmodel"):
        quantizer.export_xmodel()


def test_narrow_weights_for_one_layer_type_compile(tmp_path):
    narrow = {
        "layer_type": "torch.nn.Linear",
        "layer_name": None,
        "tensor_quantize_config": {"weights": {"bit_width": 4}},
    }
    (tmp_path / "config.json").write_text(
        "\ufeff" + json.dumps({"layer_quantize_config": [narrow]})
    )
    model, x = small_classifier(), torch.randn(8, 3, 16, 16)
    quantizer, info = calibrated(model, [x], tmp_path, tmp_path / "config.json")
    assert (
        dpuforge.compile(quantizer.export_xmodel(), "kv260", tmp_path / "net.xmodel").cpu_ops == []
    )
    graph = dpuforge._core.load_model(bytes(quantizer.export_xmodel()))
    levels = {
        node.name: np.abs(node.values()).max() * 2.0 ** info["param"][node.name][0][1]
        for node in dpuforge._core.nodes(graph)
        if node.name.endswith(".weights")
    }
    assert levels.pop("7/matmul.weights") <= 8
    assert min(levels.values()) > 60


def for_layers(kind, **scheme):
    return {"layer_quantize_config": [{"layer_type": kind, "overall_quantize_config": scheme}]}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"keep_first_last_layer_accuracy": True}, "name the layers in 'keep_float'"),
        ({"keep_add_layer_accuracy": True}, "name the layers in 'keep_float'"),
        (for_layers("torch.nn.Cnov2d", datatype="float32"), "did you mean 'Conv2d'"),
        (for_layers("Softmax", method="maxmin"), "are not quantized"),
        ({"overall_quantize_config": {"percentage": 99}}, 'needs "method": "percentile"'),
        ({"tensor_quantize_config": {"input": {"narrow_range": True}}}, "saturates at -128"),
    ],
)
def test_a_setting_without_effect_is_refused(config, message, tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Softmax(1))
    with pytest.raises(dpuforge.Error, match=message):
        calibrated(model, [torch.randn(2, 3, 4, 4)], tmp_path, config)


def test_a_stored_calibration_opens_with_settings_that_are_now_refused(tmp_path):
    model, x = small_classifier(), torch.randn(2, 3, 16, 16)
    first, info = calibrated(model, [x], tmp_path, None)
    info["config"] = {"keep_add_layer_accuracy": True, **for_layers("Absent", method="maxmin")}
    (tmp_path / "quant_info.json").write_text(json.dumps(info))
    second = dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)
    assert torch.equal(second.quant_model(x), first.quant_model(x))


def test_an_entry_for_a_fused_activation_sets_its_layers_range(tmp_path):
    model, x = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.ReLU()), torch.rand(4, 1, 32, 32)
    model[0].weight.data.fill_(1)
    config = for_layers("ReLU", method="percentile", percentage=20)
    assert calibrated(model, [x], tmp_path, config)[1]["output"]["1/relu"] == [[8, 9]]


def test_a_layer_that_is_kept_float_is_not_substituted(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Sigmoid(), nn.Conv2d(4, 4, 1), nn.Sigmoid())
    config = {"convert_sigmoid_to_hsigmoid": True, "keep_float": ["3"]}
    with pytest.warns(UserWarning, match="1 x sigmoid"):
        quantizer, _ = calibrated(model, [torch.randn(2, 3, 4, 4)], tmp_path, config)
    report = dpuforge.compile(quantizer.export_xmodel(), "kv260", tmp_path / "net.xmodel")
    assert [op.type for op in report.cpu_ops] == ["sigmoid"]
