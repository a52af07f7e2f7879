"""The float xmodel computes what PyTorch does."""

import zipfile

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import Lambda, assert_matches, settled, small_classifier
from torch import nn

import dpuforge
from dpuforge import _core

MAP = (1, 6, 9, 11)


def conv(outputs=6, **options):
    return nn.Conv2d(6, outputs, options.pop("kernel", 3), **options)


def without_grad(layer, x):
    with torch.no_grad():
        return layer(x).relu_()


CASES = {
    "uneven_window": (lambda: conv(4, kernel=(2, 3), stride=(2, 1), padding=(1, 0)), MAP),
    "dilated_groups": (lambda: conv(4, dilation=(2, 3), groups=2, padding=2), MAP),
    "same_even_kernel": (lambda: conv(kernel=4, padding="same", bias=False), MAP),
    "depthwise": (lambda: conv(groups=6, stride=2), MAP),
    "channel_multiplier": (lambda: conv(12, groups=6), MAP),
    "transposed": (lambda: nn.ConvTranspose2d(6, 4, (3, 4), 2, (0, 1), (1, 0), 2), MAP),
    "transposed_depthwise": (lambda: nn.ConvTranspose2d(6, 6, 4, 3, 1, groups=6), MAP),
    "conv1d": (lambda: nn.Sequential(nn.Conv1d(6, 4, 3, 2, 1), nn.MaxPool1d(2)), (1, 6, 20)),
    "no_batch_axis": (lambda: conv(), MAP[1:]),
    "folded_norm": (lambda: nn.Sequential(conv(groups=6, bias=False), nn.BatchNorm2d(6)), MAP),
    "free_norm": (lambda: nn.Sequential(nn.BatchNorm2d(6, affine=False), conv(padding=1)), MAP),
    "shared_layer": (
        lambda: Lambda(lambda c, n, x: n(c(x)) + c(x), conv(), nn.BatchNorm2d(6)),
        MAP,
    ),
    "max_pool_ceil": (lambda: nn.MaxPool2d(2, 2, 1, ceil_mode=True), MAP),
    "average_ceil": (lambda: nn.AvgPool2d((2, 3), 3, 1, ceil_mode=True), MAP),
    "average_real_pixels": (lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False), MAP),
    "flatten_dense": (lambda: nn.Sequential(conv(), nn.Flatten(), nn.Linear(378, 3)), MAP),
    "dense_over_tokens": (lambda: nn.Sequential(nn.Linear(11, 4), nn.Softmax(1)), MAP),
    "mean": (lambda: Lambda(lambda c, x: (c(x).mean((2, 3)), c(x).sum()), conv()), MAP),
    "concat": (lambda: Lambda(lambda c, x: torch.cat((c(x), x), -3), conv(padding=1)), MAP),
    "nearest": (lambda: nn.Upsample(size=(13, 22)), MAP),
    "bilinear": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), MAP),
    "corners": (lambda: nn.Upsample(size=(5, 30), mode="bilinear", align_corners=True), MAP),
    "activations": (
        lambda: Lambda(lambda x: [f(4 * x) for f in (F.hardswish, F.relu6, F.silu, F.leaky_relu)]),
        MAP,
    ),
    "no_grad_block": (lambda: Lambda(without_grad, conv()), MAP),
    "nested_results": (
        lambda: Lambda(lambda c, x: {"a": [c(x), None], "b": (x, x, 3)}, conv()),
        MAP,
    ),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch_from_a_module_and_from_a_plain_export(name, tmp_path):
    build, shape = CASES[name]
    x = torch.randn(shape)
    model = settled(build(), x)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "net.pt2")
    for source in (model, tmp_path / "net.pt2"):
        dpuforge.convert(source, (x,), output=tmp_path / "net.xmodel")
        assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(x), model(x), 1e-5)


def test_no_transpose_or_norm_is_left(tmp_path):
    dpuforge.convert(small_classifier(), torch.randn(1, 3, 16, 16), output=tmp_path / "net.xmodel")
    types = _core.load_model(bytes(tmp_path / "net.xmodel")).op_types
    expected = "data conv2d relu maxpool2d depthwise-conv2d relu6 reshape matmul identity"
    assert " ".join(kind for kind in types if kind != "const") == expected


@pytest.mark.parametrize("dynamic", [False, True])
def test_export_with_a_larger_batch_takes_any_batch(dynamic, tmp_path):
    model = Lambda(lambda net, x: net(x).view(x.size(0), -1), small_classifier()).eval()
    shapes = (({0: torch.export.Dim.DYNAMIC},),) if dynamic else None
    program = torch.export.export(model, (torch.randn(4, 3, 16, 16),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "net.pt2")
    dpuforge.convert(tmp_path / "net.pt2", None, output=tmp_path / "net.xmodel")
    x = torch.randn(3, 3, 16, 16)
    assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(x), model(x), 1e-5)


def test_samples_that_affect_each_other_keep_their_batch(tmp_path):
    model, x = Lambda(lambda x: x - x.mean(0, keepdim=True)), torch.randn(4, 3)
    dpuforge.convert(model, x, output=tmp_path / "net.xmodel")
    session = dpuforge.Session(tmp_path / "net.xmodel")
    assert_matches(session(x), model(x), 1e-6)
    with pytest.raises(dpuforge.Error, match=r"shape \[8, 3\], but the model takes \[4, 3\]"):
        session(torch.randn(8, 3))


def test_a_module_in_training_mode_is_exported_in_eval_mode_and_left_as_it_was(tmp_path):
    model, x = small_classifier().train(), torch.randn(2, 3, 16, 16)
    dpuforge.convert(model, x, output=tmp_path / "net.xmodel")
    assert model[1].training
    assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(x), model.eval()(x), 1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_float_types_and_strided_weights(dtype, tmp_path):
    model = conv().to(dtype=dtype, memory_format=torch.channels_last)
    x = torch.randn(MAP).to(dtype)
    dpuforge.convert(model, x, output=tmp_path / "net.xmodel")
    result = dpuforge.Session(tmp_path / "net.xmodel")(x).astype(np.float32)
    assert_matches(result, model.float()(x.float()), 1e-3)


def test_control_flow_on_values_names_the_line(tmp_path):
    model = Lambda(lambda x: x if x.sum() > 0 else -x)
    with pytest.raises(dpuforge.Error, match=r"test_import\.py:\d+.*cut the model"):
        dpuforge.convert(model, torch.randn(1, 3), output=tmp_path / "net.xmodel")


def test_files_that_are_not_exports_are_refused(tmp_path):
    model, path = small_classifier(), tmp_path / "net.pt2"

    def refused(message):
        with pytest.raises(dpuforge.Error, match=message):
            dpuforge.convert(path, None, output=tmp_path / "net.xmodel")

    refused("net.pt2.*No such file")
    torch.save(model.state_dict(), path)
    refused("holds no exported program")
    torch.export.save(torch.export.export(model.train(), (torch.randn(2, 3, 16, 16),)), path)
    refused(r"call eval\(\)")
    torch.export.save(torch.export.export(model.eval(), (torch.randn(1, 3, 16, 16),)), path)
    whole = path.read_bytes()
    weights = whole.index(zipfile.ZipFile(path).read("net/data/weights/weight_0"))
    path.write_bytes(whole[:weights] + bytes(8) + whole[weights + 8 :])
    refused("weight_0' is damaged")
    path.write_bytes(whole[:-200])
    refused("cut short")
    assert not (tmp_path / "net.xmodel").exists()
