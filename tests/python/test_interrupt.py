"""Signals reach Python while C++ works, and what they stop leaves earlier outputs whole."""

import signal

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import onnx_model

import dpuforge

SHAPE = (1, 32, 40, 40)


def save_chain(path, layers):
    names = ["x", *map(str, range(layers - 1)), "y"]
    values = np.random.default_rng(0).normal(0, 0.06, (32, 32, 3, 3)).astype(np.float32)
    nodes = [
        helper.make_node("Conv", [names[i], "w"], [names[i + 1]], pads=[1] * 4)
        for i in range(layers)
    ]
    onnx.save(onnx_model(nodes, SHAPE, [numpy_helper.from_array(values, "w")]), path)
    return path


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each lasts through many checks for a signal."""
    folder = tmp_path_factory.mktemp("interrupt")
    short, long = save_chain(folder / "short.onnx", 2), save_chain(folder / "long.onnx", 20_000)
    quantized, compiled = folder / "int.xmodel", folder / "compiled.xmodel"
    batch = np.ones((400, *SHAPE[1:]), np.float32)
    dpuforge.quantize(short, [(batch[:1],)], output=quantized, force=True)
    dpuforge.compile(quantized, "kv260", compiled)
    dpuforge.quantize(save_chain(folder / "middle.onnx", 400), [(batch[:1],)], output=quantized)
    return {
        "import": lambda output: dpuforge.convert(long, None, output=output),
        "quantize": lambda output: dpuforge.quantize(short, [(batch,)], output=output),
        "compile": lambda output: dpuforge.compile(quantized, "B512", output),
        "simulate": lambda output: dpuforge.Session(compiled, "sim")(batch),
    }


@pytest.mark.parametrize("job", ["import", "quantize", "compile", "simulate"])
def test_a_handler_stops_the_work_midway(jobs, job, tmp_path):
    """Signals that C++ ignored would reach Python as one. Only the third raises here."""
    (tmp_path / "out.xmodel").write_text("earlier")
    frames = []

    def handler(number, frame):
        frames.append((frame, frame.f_lasti))
        if frames[-3:] == [frames[-1]] * 3:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            jobs[job](tmp_path / "out.xmodel")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.xmodel": "earlier"}
