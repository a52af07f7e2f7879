"""A file that cannot be imported is named for what it is, with its way in."""

import pytest
import torch
from helpers import run
from torch.jit._trace import trace

import dpuforge


def assert_refused(path, *words):
    message = run("dpuforge", "deploy", path, "--data=absent", "--target=kv260", code=1).stderr
    assert all(word in message for word in (path.name, *words)), message
    for call in (dpuforge.Session, lambda path: dpuforge.convert(path, path.parent / "a.xmodel")):
        with pytest.raises(dpuforge.Error, match=words[0]):
            call(path)


@pytest.mark.parametrize(
    ("name", "kind", "way_in"),
    [
        ("net.caffemodel", "Caffe", "caffe2onnx"),
        ("deploy.prototxt", "Caffe", "caffe2onnx"),
        ("yolov3.weights", "Darknet", "ONNX"),
        ("YOLO.CFG", "Darknet", "ONNX"),
        ("frozen.pb", "frozen TensorFlow graph", "tf2onnx"),
        ("net.pth", "weights without a network", "torch.export.save"),
        ("dpu_resnet50.elf", "DNNDK", "float model"),
    ],
)
def test_by_its_extension(name, kind, way_in, tmp_path):
    (tmp_path / name).write_bytes(b"\n\x03net")
    assert_refused(tmp_path / name, kind, way_in)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["net.pt", "net.pt2", "net"])
def test_torchscript_under_any_name(name, tmp_path):
    trace(torch.nn.ReLU(), torch.zeros(1)).save(tmp_path / name)
    assert_refused(tmp_path / name, "TorchScript", "torch.onnx.export")


def test_a_pointer_of_git_lfs(tmp_path):
    (tmp_path / "net.tflite").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_refused(tmp_path / "net.tflite", "Git LFS", "git lfs pull")
