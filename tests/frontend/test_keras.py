"""Keras files and SavedModels. TensorFlow writes them in a process of its own."""

import json
import sys
import zipfile

import h5py
import numpy as np
import pytest
from helpers import ROOT, assert_matches, run, snr_db

import dpuforge

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    run(sys.executable, ROOT / "tests/support/keras_models.py", folder)
    return folder


def example(path):
    arrays = np.load(path.with_suffix(".npz"))
    return [tuple(arrays[key] for key in arrays if key[0] == side) for side in "xy"]


def converted(path, folder):
    dpuforge.convert(path, folder / "net.xmodel")
    return dpuforge.Session(folder / "net.xmodel")


@pytest.mark.parametrize("name", ["two_ends.keras", "two_ends_2.h5", "two_ends_saved"])
def test_inputs_and_outputs_keep_their_names_and_order(saved, name, tmp_path):
    inputs, expected = example(saved / name)
    session = converted(saved / name, tmp_path)
    if not name.endswith("saved"):  # A signature has names, but no order.
        assert [port.name for port in session.inputs] == ["picture", "aside"]
        assert [port.name for port in session.outputs] == ["scores", "features"]
    order = [["picture", "aside"].index(port.name) for port in session.inputs]
    assert_matches(session(*(inputs[i] for i in order)), expected, 1e-5)


@pytest.mark.parametrize("name", ["sequences.h5", "sequences_2.h5", "MobileNetV2.keras"])
def test_a_network_is_whole_on_the_dpu(saved, name, tmp_path):
    (x,), (expected,) = example(saved / name)
    assert snr_db(converted(saved / name, tmp_path)(x), expected) > 80
    batches = [(np.random.default_rng(k).standard_normal(x.shape, np.float32),) for k in range(8)]
    dpuforge.quantize(tmp_path / "net.xmodel", batches, output=tmp_path / "int.xmodel")
    report = dpuforge.compile(tmp_path / "int.xmodel", "kv260", tmp_path / "dpu.xmodel")
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    assert snr_db(dpuforge.Session(tmp_path / "dpu.xmodel", "sim")(x), expected) > 15


def test_a_model_in_memory_may_have_code(tmp_path):
    script = """import dpuforge, keras, numpy
model = keras.Sequential([keras.Input((None, 3)), keras.layers.Lambda(lambda x: 2 * x)])
dpuforge.convert(model, numpy.zeros((1, 2, 3), "f"), "net.xmodel")"""
    run(sys.executable, "-c", script, cwd=tmp_path)
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    assert np.array_equal(dpuforge.Session(tmp_path / "net.xmodel")(x), 2 * x)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lambda.keras", "Lambda 'trap' holds code"),
        ("lambda_2.h5", "Lambda 'trap' holds code"),
        ("writes_a_file", "WriteFile, which can act outside"),
        ("only.weights.h5", "weights without a network"),
    ],
)
def test_no_code_in_a_file_is_run(saved, name, cause, tmp_path):
    with pytest.raises(dpuforge.Error, match=f"{name}: .*{cause}"):
        converted(saved / name, tmp_path)
    assert not (saved / "mark").exists()


def test_a_class_from_another_module_is_not_imported(saved, tmp_path):
    with (
        zipfile.ZipFile(saved / "two_ends.keras") as source,
        zipfile.ZipFile(tmp_path / "net.keras", "w") as changed,
    ):
        config = json.loads(source.read("config.json"))
        config["config"]["layers"][1].update(module="subprocess", class_name="Popen")
        for name in source.namelist():
            changed.writestr(name, json.dumps(config) if "config" in name else source.read(name))
    with pytest.raises(dpuforge.Error, match=r"Popen .* is not one of Keras's own"):
        converted(tmp_path / "net.keras", tmp_path)


def test_a_link_to_another_file_is_not_followed(saved, tmp_path):
    with h5py.File(tmp_path / "net.h5", "w") as file:
        file["model_weights"] = h5py.ExternalLink(str(saved / "sequences.h5"), "model_weights")
    with pytest.raises(dpuforge.Error, match="'model_weights' is a link"):
        converted(tmp_path / "net.h5", tmp_path)


def test_a_file_that_is_cut_short(saved, tmp_path):
    (tmp_path / "net.h5").write_bytes((saved / "sequences.h5").read_bytes()[:3000])
    with pytest.raises(dpuforge.Error, match=r"net\.h5: .*truncated"):
        converted(tmp_path / "net.h5", tmp_path)
