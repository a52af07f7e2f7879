"""The float xmodel computes what PyTorch does."""

import zipfile

import numpy as np
import pytest
import torch
from helpers import Lambda, assert_matches, settled, small_classifier
from layers import CASES, MAP, conv

import dpuforge
from dpuforge import _core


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
