import copy
import gc
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from board import without_dpu
from helpers import assert_matches, deploy, run, small_classifier
from torch import nn

import dpuforge
from dpuforge import _core


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    torch.manual_seed(0)
    batches = [(torch.randn(4, 3, 16, 16),)]
    return deploy(small_classifier(), batches, tmp_path_factory.mktemp("session"))[1]


def test_takes_arrays_as_people_have_them(compiled):
    session, x = dpuforge.Session(compiled), torch.randn(2, 3, 16, 16)
    expected = session(x.numpy())
    assert expected.shape == (2, 5)
    for same in (
        x.clone().requires_grad_(),
        x.double(),
        x.contiguous(memory_format=torch.channels_last),
        x.numpy().astype(">f4"),
        x.tolist(),
    ):
        np.testing.assert_array_equal(session(same), expected)
    np.testing.assert_array_equal(session(input=x), expected)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            (np.zeros((1, 16, 16, 3), "f"),),
            r"\[1, 16, 16, 3\], but the model takes \[1, 3, 16, 16\]",
        ),
        ((np.zeros((0, 3, 16, 16), "f"),), "batch size from 1"),
        ((np.zeros((1, 3, 16, 16), "uint8"),), "is uint8, but the model takes float32"),
        ((np.full((1, 3, 16, 16), np.nan),), "NaN"),
        (("photo.jpg",), "array or tensor"),
        ((), "'input' is missing"),
    ],
)
def test_wrong_inputs_are_named(compiled, inputs, message):
    with pytest.raises(dpuforge.Error, match=message):
        dpuforge.Session(compiled)(*inputs)


def test_wrong_options_are_named(compiled):
    with pytest.raises(dpuforge.Error, match="did you mean 'sim'"):
        dpuforge.Session(compiled, backend="simm")
    with pytest.raises(dpuforge.Error, match="threads is -1"):
        dpuforge.Session(compiled, threads=-1)
    with pytest.raises(dpuforge.Error, match="would replace the model"):
        dpuforge.compile(compiled, "kv260", compiled)


def test_calls_from_many_threads_do_not_mix(compiled):
    session, batches = dpuforge.Session(compiled, threads=2), torch.randn(32, 8, 3, 16, 16)
    with ThreadPoolExecutor(4) as pool:
        assert_matches(list(pool.map(session, batches)), [session(x) for x in batches], 0)


@pytest.mark.parametrize("backend", ["host", "sim"])
def test_threads_and_kernel_sets_do_not_change_a_batch(compiled, backend, monkeypatch):
    batch = torch.randn(7, 3, 16, 16)
    results = [dpuforge.Session(compiled, backend, threads)(batch) for threads in (1, 2, 3, 8)]
    monkeypatch.setenv("DPUFORGE_KERNELS", "plain")
    plain = dpuforge.Session(compiled, backend)
    assert_matches(results, [np.concatenate([plain(x) for x in batch.split(1)])] * 4, 0)


def test_an_unknown_kernel_set_is_named(compiled, monkeypatch):
    monkeypatch.setenv("DPUFORGE_KERNELS", "mmx")
    with pytest.raises(dpuforge.Error, match=r"DPUFORGE_KERNELS is 'mmx'.*plain"):
        dpuforge.Session(compiled)


def test_run_subgraph_is_the_int8_core_of_a_call(compiled):
    session = dpuforge.Session(compiled)
    (subgraph,) = session.dpu_subgraphs
    ((name, shape),) = subgraph.inputs.items()
    (raw,) = session.run_subgraph(subgraph.name, {name: np.zeros(shape, np.int8)}).values()
    real = session(np.zeros((1, 3, 16, 16)))
    assert raw.dtype == np.int8
    np.testing.assert_array_equal(real, raw * (abs(real).max() / abs(raw).max()))
    with pytest.raises(dpuforge.Error, match=f"needs the input '{name}'"):
        session.run_subgraph(subgraph.name, {name: np.zeros(shape, np.float32)})


def test_a_custom_operator_without_a_kernel_is_named(shared):
    session = dpuforge.Session(shared / "vendor/tf2_custom_op.v3.0.b4096.xmodel")
    with pytest.raises(dpuforge.Error, match=r"Mylayer.*no C\+\+ kernel"):
        session(np.zeros((1, 28, 28, 1)))


def test_keyword_and_nested_inputs(tmp_path):
    class Net(nn.Module):
        def forward(self, pair, gain, *, offset):
            return (pair[0] - pair[1]) * gain + offset

    a, b, c = torch.randn(3, 2, 4)
    dpuforge.convert(Net(), ([a, b], 2), tmp_path / "net.xmodel", example_kwargs={"offset": c})
    session = dpuforge.Session(tmp_path / "net.xmodel")
    assert_matches(session([a, b], 2, offset=c), (a - b) * 2 + c, 1e-6)
    with pytest.raises(dpuforge.Error, match="'gain' was fixed at 2"):
        session([a, b], 3, offset=c)


def test_every_truncation_is_refused(compiled, tmp_path):
    whole = compiled.read_bytes()
    for size in [*range(0, len(whole), 97), *range(len(whole) - 400, len(whole))]:
        (tmp_path / "cut.xmodel").write_bytes(whole[:size])
        with pytest.raises(dpuforge.Error, match=r"cut\.xmodel"):
            dpuforge.Session(tmp_path / "cut.xmodel")


@pytest.mark.parametrize("backend", ["host", "sim"])
def test_corruption_gives_a_result_or_an_error(compiled, backend, tmp_path):
    generator, whole, refused = random.Random(0), compiled.read_bytes(), 0
    for _ in range(1500):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] ^= 1 << generator.randrange(8)
        (tmp_path / "bad.xmodel").write_bytes(damaged)
        try:
            dpuforge.Session(tmp_path / "bad.xmodel", backend)(np.ones((1, 3, 16, 16)))
        except dpuforge.Error:
            refused += 1
    assert refused > 100


def in_python(script, *arguments, **options):
    return run(sys.executable, "-c", script, *arguments, **options)


@pytest.mark.parametrize("stage", ["float", "quantized", "host", "sim"])
@pytest.mark.slow
def test_a_pickle_needs_neither_the_file_nor_the_process(stage, tmp_path):
    model, x, path = small_classifier(), torch.randn(2, 3, 16, 16), tmp_path / "net.xmodel"
    dpuforge.convert(model, (x[:1],), path)
    expected, tolerance = model(x), 1e-5
    if stage != "float":
        quant_model, path, _ = deploy(model, [(x,)], tmp_path)
        expected, tolerance = quant_model(x), 0
    if stage == "quantized":
        (path,) = tmp_path.glob("*_int.xmodel")
    session = dpuforge.Session(path, "sim" if stage == "sim" else "host", threads=2, frames=2)
    session(x)
    path.unlink()
    twin = copy.deepcopy(session)
    assert (twin.backend, twin.frames) == (session.backend, 2)
    assert_matches(twin(x), expected, tolerance)
    (tmp_path / "job").write_bytes(pickle.dumps((twin, x.numpy())))
    script = "import pickle, numpy; s, x = pickle.load(open('job', 'rb')); numpy.save('y', s(x))"
    in_python(script, cwd=tmp_path)
    assert_matches(np.load(tmp_path / "y.npy"), expected, tolerance)


def test_a_pickled_graph_saves_the_same_file(compiled, tmp_path):
    pickle.loads(pickle.dumps(_core.load_model(bytes(compiled)))).save(bytes(tmp_path / "copy"))
    assert (tmp_path / "copy").read_bytes() == compiled.read_bytes()


def test_what_a_session_or_graph_hands_out_outlives_it(compiled):
    def opened():
        return dpuforge.Session(compiled, "host")

    def loaded():
        return _core.load_model(bytes(compiled))

    (subgraph,), (source,), (result,) = opened().dpu_subgraphs, opened().inputs, opened().outputs
    nodes, ports = _core.nodes(loaded()), _core.ports(loaded())
    outline, session = _core.outline(loaded()), _core.Session(loaded(), "host", 1)
    gc.collect()
    _reuse_freed_memory = [opened() for _ in range(3)]
    assert list(subgraph.inputs.values()) == [[1, 16, 16, 3]]
    assert [np.prod(shape) for shape in subgraph.outputs.values()] == [5]
    assert (source.shape, result.shape, ports[0][0][3].name) == ([1, 3, 16, 16], [1, 5], "input")
    assert "pool-fix" in [node.type for node in nodes]
    assert "pool-fix" in outline.json()
    assert session.run([np.zeros((1, 3, 16, 16), "f")])[0].shape == (1, 5)


FORKS = """
import os, signal, sys, threading
import numpy as np, dpuforge
path, threads, frames = sys.argv[1], *map(int, sys.argv[2:])
x = np.random.default_rng(0).normal(size=(5, 3, 16, 16))
expected = dpuforge.Session(path, "host")(x)
session, idle = (dpuforge.Session(path, "host", threads, frames=frames) for _ in range(2))
idle(x)
stop = threading.Event()
def keep_busy():
    while not stop.is_set():
        session(x)
threading.Thread(target=keep_busy).start()
def fork(generations):
    global idle, session
    if (child := os.fork()) != 0:
        return os.waitpid(child, 0)[1] == 0
    signal.alarm(60)
    idle = None
    right = all(np.array_equal(session(x[:n]), expected[:n]) for n in (1, 5))
    right &= generations == 1 or fork(generations - 1)
    session = dpuforge.Session(path, "host", threads)
    os._exit(0 if right and np.array_equal(session(x), expected) else 1)
survived = all(fork(2) for _ in range(5))
stop.set()
assert survived
"""


@pytest.mark.parametrize(("threads", "frames"), [(1, 0), (3, 0), (4, 2)])
def test_a_forked_child_uses_and_drops_sessions_even_if_they_were_running(
    compiled, threads, frames
):
    assert "Traceback" not in in_python(FORKS, compiled, threads, frames).stderr


def test_one_warning_says_that_the_cpu_stands_in_for_the_dpu(compiled):
    script = """
import sys, warnings, dpuforge
compiled, quantized = sys.argv[1:]
with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    for arguments in [(quantized,), (compiled, "host"), (compiled,), (compiled,)]:
        dpuforge.Session(*arguments)
        print(sum("the CPU computes" in str(w.message) for w in said), end="")
"""
    (quantized,) = compiled.parent.glob("*_int.xmodel")
    assert in_python(script, compiled, quantized, env=without_dpu()).stdout == "0011"
