import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import assert_matches, deploy, small_classifier
from torch import nn

import dpuforge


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
