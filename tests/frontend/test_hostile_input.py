"""Files that are damaged, huge or built to do harm."""

import json
import struct
import zipfile

import numpy as np
import onnx
import pytest
import torch
from helpers import run
from onnx import helper, numpy_helper
from onnx_models import onnx_model

import dpuforge


def assert_refused(path, content, message):
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    with pytest.raises(dpuforge.Error, match=message):
        dpuforge.convert(path, None, output=path.with_name("out.xmodel"))


def test_too_many_operators_are_refused_before_they_are_parsed(tmp_path):
    assert_refused(tmp_path / "net.xmodel", b"\x2a\x00" * 1_000_001, "limit of 1000000 operators")
    model = onnx_model([onnx.NodeProto()]).SerializeToString()
    more_nodes = b"\x3a\x14" + b"\x0a\x00" * 10  # Protobuf merges a field that is repeated.
    assert_refused(tmp_path / "net.onnx", model + more_nodes * 100_000, "limit of 1000000")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "net.onnx", "wb") as file:
        file.truncate(2**31)
    assert "the limit is 2147483647" in run("dpuforge", "convert", file.name, code=1).stderr


@pytest.mark.parametrize(
    ("shape", "message"), [((1, 2**15, 2**15), "limit of 2 GiB"), ((1,) * 17, "17 axes")]
)
def test_a_tensor_past_the_limits_is_refused(tmp_path, shape, message):
    relu = helper.make_node("Relu", ["x"], ["y"])
    assert_refused(tmp_path / "net.onnx", onnx_model([relu], shape), message)


def test_a_function_that_calls_itself_is_refused(tmp_path):
    call = helper.make_node("F", ["x"], ["y"], domain="d")
    function = helper.make_function("d", "F", ["x"], ["y"], [call], [])
    assert_refused(tmp_path / "net.onnx", onnx_model([call], functions=[function]), "32 deep")


@pytest.mark.parametrize("location", ["../other", "{}/other", "link", "absent/../link", "link\0"])
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    (tmp_path / "other").write_bytes(bytes(16))
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link").symlink_to("../other")
    weight = numpy_helper.from_array(np.zeros(4, np.float32), "w")
    onnx.external_data_helper.set_external_data(weight, location.format(tmp_path))
    weight.ClearField("raw_data")
    model = onnx_model([helper.make_node("Add", ["x", "w"], ["y"])], constants=[weight])
    message = "data file is damaged" if "\0" in location else "outside the model's folder"
    assert_refused(tmp_path / "model/net.onnx", model, message)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "net.pt2"
    torch.export.save(torch.export.export(torch.nn.Linear(4, 2), (torch.zeros(1, 4),)), path)
    return path


def rewritten(export, ending, change):
    path = export.with_name("rewritten.pt2")
    with zipfile.ZipFile(export) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(ending) else old.read(name))
    return path.read_bytes()


def test_a_pickle_is_never_loaded(export, tmp_path):
    change = (b'"use_pickle": false', b'"use_pickle": true')
    content = rewritten(export, "weights_config.json", lambda text: text.replace(*change))
    assert_refused(tmp_path / "net.pt2", content, "stored as a pickle, which is never loaded")


def test_deeply_nested_json_is_refused(export, tmp_path):
    content = rewritten(export, "/model.json", lambda text: b"[" * 100_000)
    assert_refused(tmp_path / "net.pt2", content, "nested too deeply")


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: x.unbind(1),
        lambda x: x.split(1, 1),
        lambda x: x.chunk(77777, 1),
        lambda x: x.tensor_split(31, 1),
    ],
)
def test_more_pieces_than_the_export_names_are_refused(tmp_path, cut):
    module = torch.nn.Module()
    module.forward = cut
    path = tmp_path / "net.pt2"
    torch.export.save(torch.export.export(module, (torch.zeros(1, 31),)), path)
    content = rewritten(
        path, "/model.json", lambda text: text.replace(b'"as_int": 31}', b'"as_int": 77777}')
    )
    assert_refused(path, content, "77777 pieces but the export names 31")


@pytest.mark.parametrize(
    ("layer", "argument", "value", "message"),
    [
        (torch.nn.ConvTranspose2d(2, 2, 3, 2, 1, 1), "output_padding", [-(2**31)] * 2, "cannot be"),
        (torch.nn.ConvTranspose2d(2, 2, 3, 2, 1, 1), "padding", [-(2**31)] * 2, "describe a"),
        (torch.nn.Conv2d(2, 2, 3, 1, "same", 2), "dilation", [2**31 - 1] * 2, "describe a"),
        (torch.nn.Conv2d(2, 2, 3, groups=2), "groups", 2**32 + 2, "past the limit"),
    ],
)
def test_a_window_argument_cannot_wrap_around(tmp_path, layer, argument, value, message):
    def change(text):
        model = json.loads(text)
        (node,) = model["graph_module"]["graph"]["nodes"]
        (stored,) = (x["arg"] for x in node["inputs"] if x["name"] == argument)
        stored.update(dict.fromkeys(stored, value))
        return json.dumps(model)

    path = tmp_path / "net.pt2"
    torch.export.save(torch.export.export(layer, (torch.zeros(1, 2, 8, 8),)), path)
    assert_refused(path, rewritten(path, "/model.json", change), message)


@pytest.mark.parametrize("keepdims", [0, 1])
def test_more_pieces_than_the_limit_of_operators_are_refused(tmp_path, keepdims):
    cut = helper.make_node("SplitToSequence", ["x"], ["y"], axis=1, keepdims=keepdims)
    assert_refused(tmp_path / "net.onnx", onnx_model([cut], (1, 2**24)), "limit of 1000000")


def test_an_entry_that_lies_about_its_size_is_not_allocated(export, tmp_path):
    content = bytearray(rewritten(export, "", bytes))
    # In the central directory, the size stands 22 bytes before the name.
    struct.pack_into("<I", content, content.rindex(b"net/data/weights/weight_0") - 22, 2**31 - 1)
    assert_refused(tmp_path / "net.pt2", bytes(content), "claims more bytes than the file can hold")


def test_a_name_in_a_message_cannot_steer_the_terminal(tmp_path):
    onnx.save(onnx_model([helper.make_node("Relu", ["\x1b[2J"], ["y"])]), tmp_path / "net.onnx")
    assert (
        "' [2J' is read before" in run("dpuforge", "convert", tmp_path / "net.onnx", code=1).stderr
    )
