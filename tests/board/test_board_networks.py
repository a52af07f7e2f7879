"""Whole networks through Debian's XRT and AMD's own runtime, and on an emulated Cortex-A53."""

import functools
import json
import os
import re

import numpy as np
import pytest
import torch
import torchvision
from board import BUILD, MOCK, files_in, needs_mock, with_dpu, without_dpu
from cases import CASES, inputs_like
from helpers import assert_matches, run, settled

import dpuforge

pytestmark = pytest.mark.slow

SAMPLES = 4
ARM_TOLERANCE = 1e-6  # Of an output's largest value. The C libraries round exp and the like apart.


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


@needs_mock
@pytest.mark.parametrize("name", NETWORKS)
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


def test_the_neon_kernels_equal_the_plain_ones_on_a_cortex_a53():
    program = BUILD / "arm64-test/tests/kernels/kernel_properties"
    if not program.exists() or "DPUFORGE_SYSROOT" not in os.environ:
        pytest.skip("the arm64 programs are not built; run `make test-all`")
    emulator = ("qemu-aarch64", "-cpu", "cortex-a53", "-L", os.environ["DPUFORGE_SYSROOT"])
    families = run(*emulator, program, 60).stdout.splitlines()
    assert len(families) == 9
    assert all(re.search(r": [1-9]\d* of \d+ cases ran on neon$", line) for line in families)


def test_the_arm64_package_gives_x86s_results_on_a_cortex_a53(network, tmp_path):
    packages = list((BUILD / "arm64-test").glob("*_arm64.deb"))
    if not packages or "DPUFORGE_SYSROOT" not in os.environ:
        pytest.skip("the arm64 package is not built; run `make test-all`")
    run("dpkg-deb", "--extract", max(packages, key=os.path.getmtime), tmp_path)
    folder, (model, inputs) = network("rotated_fcos")
    np.save(tmp_path / "x.npy", np.load(inputs)[:1])
    run(
        *("qemu-aarch64", "-cpu", "cortex-a53", "-L", os.environ["DPUFORGE_SYSROOT"]),
        *("usr/bin/dpuforge-run", model, "x.npy", "--output_dir=outputs", "--dump_dir=int8"),
        cwd=tmp_path,
        env=without_dpu(),
    )
    for kind, tolerance in (("int8", 0), ("outputs", ARM_TOLERANCE)):
        expected = {path.name: np.load(path)[:1] for path in (folder / kind).iterdir()}
        assert expected
        actual = {name: np.load(tmp_path / kind / name) for name in expected}
        assert_matches(actual, expected, tolerance)
