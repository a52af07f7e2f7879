"""What the package exports and loads, and `deploy`."""

import contextlib
import dataclasses
import inspect
import sys
import traceback
import typing
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import run, small_classifier, snr_db

import dpuforge


def test_deploy_writes_what_the_two_steps_write(tmp_path):
    model, x = small_classifier(), torch.randn(8, 3, 16, 16)
    options = {"keep_float": [torch.nn.Linear], "preprocessing": {"mean": 0.5}}
    report = dpuforge.deploy(model, [x], "B512", tmp_path / "one", schedule="serial", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["one"]
    assert report.target == "DPUCZDX8G_ISA1_B512"
    assert [op.type for op in report.cpu_ops] == ["matmul"]
    assert snr_db(dpuforge.Session(tmp_path / "one", "sim")(x), model(x)) > 25

    figures = dpuforge.quantize(model, [x], tmp_path / "int", **options)
    plain = dpuforge.compile(tmp_path / "int", "B512", tmp_path / "two", schedule="serial")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    assert report == dataclasses.replace(plain, quantization=figures)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"target": "kv261"}, "did you mean 'kv260'"),
        ({"schedule": "slow"}, "'fast' or 'serial', not 'slow'"),
        ({"output": "./net.onnx"}, "would replace the model"),
    ],
)
def test_deploy_checks_its_settings_before_it_reads_a_batch(wrong, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.onnx").write_text("the user's own")
    batches = iter([np.zeros(1)])
    with pytest.raises(dpuforge.Error, match=message) as caught:
        dpuforge.deploy("net.onnx", batches, **({"target": "kv260", "output": "out"} | wrong))
    assert len(list(batches)) == 1
    assert traceback.format_exception_only(caught.value)[0].startswith("dpuforge.Error: ")


def test_a_warning_names_the_callers_line(tmp_path):
    x = torch.randn(4, 3, dtype=torch.float64)
    with pytest.warns(UserWarning, match="float64") as said:
        dpuforge.deploy(torch.nn.Linear(3, 2).double(), [x], "kv260", tmp_path / "net.xmodel")
    assert {note.filename for note in said if "float64" in str(note.message)} == {__file__}


def results_of(thing):
    """The annotations of a function's result, or of a class's public fields and results."""
    if not inspect.isclass(thing):
        function = getattr(thing, "fget", thing)
        result = getattr(function, "__annotations__", {}).get("return")
        with contextlib.suppress(NameError):  # It may be a name for type checkers alone.
            result = eval(result, function.__globals__) if isinstance(result, str) else result
        return [result]
    members = [value for name, value in inspect.getmembers(thing) if not name.startswith("_")]
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    return [field.type for field in fields] + [x for member in members for x in results_of(member)]


def test_every_type_that_is_returned_is_exported():
    exported = {name: getattr(dpuforge, name) for name in dpuforge.__all__}
    kinds = [kind for thing in exported.values() for kind in results_of(thing)]
    ours = set()
    while kinds:
        kind = kinds.pop()
        kinds += typing.get_args(kind)
        if inspect.isclass(kind) and kind.__module__.startswith("dpuforge"):
            ours.add(kind)
    assert dpuforge.Port in ours
    assert ours <= {thing for thing in exported.values() if inspect.isclass(thing)}

    model, x = torch.nn.Linear(3, 2), torch.randn(1, 3)
    assert type(dpuforge.torch_quantizer("calib", model, x).quant_model) is dpuforge.QuantModel
    assert type(dpuforge.QatProcessor(model, x).trainable_model()) is dpuforge.TrainableModel


def test_only_the_pytorch_modules_load_pytorch():
    package = Path(dpuforge.__file__).parent
    names = [path.relative_to(package).with_suffix("").parts for path in package.rglob("[a-z]*.py")]
    names.remove(("_ultralytics", "model"))
    plain = [".".join(("dpuforge", *name)) for name in names if name[0] not in ("_torch", "nn")]
    assert "dpuforge._vitis.qat" in plain
    script = f"import sys, {', '.join(plain)}; print('torch' in sys.modules)"
    assert run(sys.executable, "-c", script).stdout == "False\n"
