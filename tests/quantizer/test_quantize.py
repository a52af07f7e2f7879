import copy
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import Lambda, assert_backends_equal, deploy, run, small_classifier, snr_db
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import dpuforge


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(1)
    folder = tmp_path_factory.mktemp("saved")
    data = torch.randn(12, 3, 16, 16) * torch.logspace(-1, 1, 12).view(-1, 1, 1, 1)
    torch.export.save(torch.export.export(small_classifier(), (data[:1],)), folder / "net.pt2")
    dpuforge.quantize(folder / "net.pt2", [(data,)], output=folder / "whole.xmodel")
    return folder, data


@settings(max_examples=15)
@given(order=st.permutations(range(12)), size=st.integers(1, 12), threads=st.integers(1, 3))
def test_result_does_not_depend_on_batch_size_order_or_threads(saved, order, size, threads):
    folder, data = saved
    batches = ((batch,) for batch in data[order].split(size))
    dpuforge.quantize(folder / "net.pt2", batches, folder / "other.xmodel", threads=threads)
    assert (folder / "other.xmodel").read_bytes() == (folder / "whole.xmodel").read_bytes()


def growth_while_calibrating(model, output):
    resident = []

    def batches():
        for _ in range(300):  # 60 MB of input, and more of activations.
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            resident.append(pages * os.sysconf("SC_PAGE_SIZE"))
            yield (torch.randn(64, 3, 16, 16),)

    dpuforge.quantize(model, batches(), output=output)
    return resident[-1] - resident[30]


@pytest.mark.measures_memory
@pytest.mark.slow
def test_memory_does_not_grow_with_the_data(saved, tmp_path):
    # In a new process: the free heap that other tests leave would hide growth, or look like it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        paths = (saved[0] / "net.pt2", tmp_path / "net_int.xmodel")
        assert pool.submit(growth_while_calibrating, *paths).result() < 10e6


def test_two_runs_give_a_model_close_to_the_float_one(tmp_path):
    model, x = small_classifier(), torch.randn(16, 3, 16, 16)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert 25 < snr_db(quant_model(x), model(x)) < 60
    assert_backends_equal(quant_model, compiled, (x[:3],))
    info = json.loads((tmp_path / "quant_info.json").read_text())
    assert info["output"]["input"] == [[8, 4 if x.abs().max() > 4 else 5]]


def test_layers_the_dpu_lacks_run_on_the_cpu_between_its_subgraphs(tmp_path):
    def forward(first, left, right, x):
        y = first(x)
        return (left(y.sin()) + right(y.exp())).softmax(1)

    model = Lambda(forward, *(nn.Conv2d(4, 4, 3) for _ in range(3)))
    x = torch.randn(4, 4, 7, 9)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path, "B1152")
    assert len(report.dpu_subgraphs) == 2
    assert sorted(op.type for op in report.cpu_ops) == ["exp", "sin", "softmax"]
    assert all(op.source.startswith("test_quantize.py:") and op.reason for op in report.cpu_ops)
    assert_backends_equal(quant_model, compiled, (x,))
    np.testing.assert_allclose(quant_model(x).sum(1), 1, atol=1e-6)  # The softmax stayed float.


@pytest.mark.parametrize("weights", [1e-7, 1, 1e4])
@pytest.mark.parametrize("bias", [0, 1e-7, 1e4])
def test_extreme_scales_are_made_legal(weights, bias, tmp_path):
    model = Lambda(lambda a, b, x: a(x) + b(x), nn.Conv2d(4, 4, 3), nn.Conv2d(4, 4, 3))
    model.layers[0].weight.data *= weights
    model.layers[0].bias.data *= bias
    x = torch.randn(4, 4, 8, 8)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    assert report.cpu_ops == []
    assert snr_db(quant_model(x), model(x)) > 25
    assert_backends_equal(quant_model, compiled, (x,))


def test_rounding_makes_up_for_a_coarse_bias_and_for_smooth_inputs(tmp_path):
    layer = nn.Conv2d(8, 8, 5)
    layer.weight.data[0, 0, 0, 0] = 8  # Leaves the other weights only a few steps.
    model = Lambda(lambda conv, x: conv(x).amax((2, 3)), layer)
    x = nn.functional.interpolate(torch.randn(16, 8, 3, 3), 24, mode="bilinear") + 1
    x[:, 0] = 0
    quant_model, _, _ = deploy(model, [(x,)], tmp_path)
    exact = model(x)
    step = (
        2.0
        ** -json.loads((tmp_path / "quant_info.json").read_text())["param"][
            "layers.0/conv2d.weights"
        ][0][1]
    )
    layer.weight.data = (layer.weight.data / step).round() * step
    assert snr_db(quant_model(x), exact) > snr_db(model(x), exact) + 6


def test_wrong_order_of_steps_is_explained(tmp_path):
    model, x = small_classifier(), torch.randn(2, 3, 16, 16)
    with pytest.raises(dpuforge.Error, match="run calib mode first"):
        dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)
    quantizer = dpuforge.torch_quantizer("calib", model, x, output_dir=tmp_path)
    with pytest.raises(dpuforge.Error, match="seen no data"):
        quantizer.export_quant_config()
    with pytest.raises(dpuforge.Error, match="needs quant_mode='test'"):
        quantizer.export_xmodel()
    quantizer.quant_model(x)
    quantizer.export_quant_config()
    with pytest.raises(dpuforge.Error, match="another model: the weights"):
        dpuforge.torch_quantizer("test", small_classifier(), x, output_dir=tmp_path)
    model[2] = nn.Tanh()
    with pytest.raises(dpuforge.Error, match="another model"):
        dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)


@pytest.mark.parametrize("first", [2, 3])
def test_a_calibration_is_refused_if_layers_have_changed_places(first, tmp_path):
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU()]
    for _ in range(2):
        layers += [nn.Conv2d(8, 8, 1), nn.GroupNorm(2, 8)]
        nn.init.normal_(layers[-1].weight)
    model, x = nn.Sequential(*layers), torch.randn(4, 3, 8, 8)
    deploy(model, [(x,)], tmp_path)
    model[first], model[first + 2] = model[first + 2], model[first]
    with pytest.raises(dpuforge.Error, match=f"another model: the weights of '{first}/"):
        dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path)


def test_preprocessing_is_recorded_for_the_runner(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    mean = np.float32([0.4, 0.5, 0.6])
    x = torch.from_numpy((pixels / np.float32(255) - mean) / 0.25).permute(2, 0, 1)[None]
    model, preprocessing = small_classifier(), {"mean": mean, "std": 0.25}
    dpuforge.quantize(model, [x], tmp_path / "one.xmodel", preprocessing=preprocessing)
    quantizer = dpuforge.torch_quantizer(
        "calib", model, x, output_dir=tmp_path, preprocessing=preprocessing
    )
    quantizer.quantize(quantizer.quant_model, (x,))
    for path in (tmp_path / "one.xmodel", quantizer.export_xmodel()):
        run("dpuforge-run", path, tmp_path / "photo.png", f"--output_dir={tmp_path}")
        np.testing.assert_array_equal(np.load(tmp_path / "output.npy"), dpuforge.Session(path)(x))
    with pytest.raises(dpuforge.Error, match="was made with the preprocessing"):
        dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path, preprocessing={"std": 2})
    with pytest.raises(dpuforge.Error, match="did you mean 'mean'"):
        dpuforge.quantize(model, [x], tmp_path / "one.xmodel", preprocessing={"means": 0.5})


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_bad_batch_is_refused_and_leaves_no_trace(poison, tmp_path):
    model, x = small_classifier(), torch.randn(2, 3, 16, 16)
    quantizer = dpuforge.torch_quantizer("calib", model, x, output_dir=tmp_path)
    quantizer.quant_model(x)
    quantizer.export_quant_config()
    before = (tmp_path / "quant_info.json").read_bytes()
    bad = 100 * x
    bad[1, 0, 0, 0] = poison
    with pytest.raises(dpuforge.Error, match="NaN or infinity"):
        quantizer.quant_model(bad)
    quantizer.export_quant_config()
    assert (tmp_path / "quant_info.json").read_bytes() == before


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "no calibration batches"),
        (torch.zeros(2, 3, 16, 16), "list or iterator"),
        ([torch.zeros(1, 3, 16, 16), torch.zeros(1, 3, 8, 8)], r"batch 1.*\[1, 3, 8, 8\]"),
        ([(torch.zeros(1, 3, 16, 16), torch.zeros(1))], "takes 1 inputs"),
    ],
)
def test_bad_batches_keep_an_earlier_output(saved, batches, message, tmp_path):
    output = tmp_path / "net_int.xmodel"
    output.write_text("earlier")
    with pytest.raises(dpuforge.Error, match=message):
        dpuforge.quantize(saved[0] / "net.pt2", batches, output=output)
    assert output.read_text() == "earlier"


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.names = ["cat", "dog"]
        self.prepare = nn.Upsample(size=4)
        self.layers = nn.Sequential(nn.Conv2d(3, 2, 4), nn.Flatten())

    def forward(self, x):
        return self.layers(x)

    def scores(self, x):
        return self(self.prepare(x))

    def features(self, x):
        return self.layers[0](x)


def test_quant_model_lends_the_modules_members_but_never_computes_in_float(tmp_path):
    model, x = Classifier(), torch.randn(3, 3, 4, 4)
    quant_model = deploy(model, [(x,)], tmp_path)[0]
    assert quant_model.names == ["cat", "dog"]
    assert torch.equal(quant_model.scores(x), quant_model(x))
    assert torch.equal(copy.deepcopy(quant_model)(x), quant_model(x))
    assert not torch.equal(quant_model(x), model(x))
    with pytest.raises(AttributeError, match="'layers' is inside the quantized model"):
        quant_model.features(x)
    assert not hasattr(quant_model, "absent")
