"""Whole networks through Debian's XRT and AMD's own runtime."""

import functools
import json

import numpy as np
import pytest
import torch
import torchvision
from board import MOCK, files_in, needs_mock, with_dpu, without_dpu
from cases import CASES, inputs_like
from helpers import run, settled

import dpuforge

pytestmark = pytest.mark.slow

SAMPLES = 4


def build(name):
    """The model, a batch, and the runner's flags."""
    torch.manual_seed(0)
    if name == "resnet18":
        pictures = torch.randn(SAMPLES, 3, 224, 224)
        return settled(torchvision.models.resnet18(), pictures), pictures, []
    model, example = CASES[name]()
    return model, torch.cat([inputs_like(example, draw)[0] for draw in range(SAMPLES)]), []


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """By name: a folder with net.xmodel, x.npy and `host`'s results, and the runner's arguments."""

    @functools.cache
    def prepare(name):
        model, batch, flags = build(name)
        folder = tmp_path_factory.mktemp(name)
        dpuforge.quantize(model, [(x,) for x in batch.split(1)], output=folder / "int.xmodel")
        dpuforge.compile(folder / "int.xmodel", "kv260", folder / "net.xmodel")
        np.save(folder / "x.npy", batch)
        arguments = [folder / "net.xmodel", folder / "x.npy", *flags]
        results = ("--output_dir=outputs", "--dump_dir=int8")
        run("dpuforge-run", *arguments, "--backend=host", *results, cwd=folder)
        return folder, arguments

    return prepare


NETWORKS = ["resnet18", "rotated_fcos"]


@needs_mock
@pytest.mark.parametrize("packet", ["pairs", "image"])
@pytest.mark.parametrize("name", NETWORKS)
def test_xrt_gives_the_hosts_bytes_with_four_threads_on_two_cores(network, name, packet, tmp_path):
    folder, arguments = network(name)
    flags = ("--backend=xrt", f"--packet={packet}", "--threads=4", "--output_dir=out", "--json")
    environment = with_dpu(cores=2, job_us=30000) | {"DPUFORGE_MOCK_REPORT": "report.json"}
    result = json.loads(
        run("dpuforge-run", *arguments, *flags, env=environment, cwd=tmp_path).stdout
    )
    assert files_in(tmp_path / "out") == files_in(folder / "outputs")
    assert result["frames_in_flight"] == 4
    report = json.loads((tmp_path / "report.json").read_text())
    assert report[packet] == report["jobs"] == SAMPLES * result["dpu_subgraphs"]
    assert (report["most_jobs_at_once"], report["live_buffers"]) == (2, 0)


@pytest.mark.skipif(not (MOCK / "vart_oracle").exists(), reason="it needs Debian's libvart-dev")
@pytest.mark.parametrize("name", [*NETWORKS, "attention"])
def test_amds_runtime_runs_our_xmodels_and_gives_our_bytes(network, name, tmp_path):
    model = network(name)[0] / "net.xmodel"
    session, generator = dpuforge.Session(model, "host"), np.random.default_rng(0)
    expected, names = {}, []
    for index, subgraph in enumerate(sorted(session.dpu_subgraphs, key=lambda s: s.name)):
        inputs = {
            tensor: generator.integers(-40, 40, shape, np.int8)
            for tensor, shape in sorted(subgraph.inputs.items())
        }
        for i, array in enumerate(inputs.values()):
            array.tofile(tmp_path / f"{index}.in.{i}")
        outputs = sorted(session.run_subgraph(subgraph.name, inputs).items())
        expected |= {f"{index}.out.{i}": array.tobytes() for i, (_, array) in enumerate(outputs)}
        names += [*inputs, *dict(outputs)]
    environment = without_dpu() | {
        "XLNX_VART_FIRMWARE": str(MOCK / "dpu2.xclbin"),
        "TMPDIR": str(tmp_path),  # For its lock file.
    }
    assert run(MOCK / "vart_oracle", model, tmp_path, env=environment).stdout.splitlines() == names
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*.out.*")} == expected
    assert len(set(b"".join(expected.values()))) > 20
