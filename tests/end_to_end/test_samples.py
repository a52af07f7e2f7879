"""The samples run as their readers would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from board import BUILD, files_in, needs_mock, with_dpu
from helpers import ROOT, run

import dpuforge

pytestmark = pytest.mark.slow


def run_sample(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, ROOT / "samples" / script, f"--output_dir={folder}"]
    result = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "PATH": path}
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_rotated_detector(tmp_path):
    printed = run_sample("rotated_detector.py", tmp_path).stdout
    assert "group-norm-fix" in printed
    assert printed.count("turned by") == 5
    assert (tmp_path / "drawn/picture.png").exists()
    assert float(re.search(r"float ones by (\S+)", printed)[1]) < 0.05


def test_the_demo_finds_what_its_photographs_show(tmp_path):
    printed = run_sample("detector_demo.py", tmp_path).stdout
    for name, shown in {"astronaut": "person", "cat": "cat", "motorcycle": "motorcycle"}.items():
        assert re.search(rf"{name}.png\n(  .*\n)*  \S+  {shown} ", printed), printed
        assert (tmp_path / f"{name}.png").exists()


def test_validation_in_an_mmengine_runner(tmp_path):
    printed = run_sample("mmengine_validation.py", tmp_path).stdout
    exact, int8 = (float(re.search(rf"^{x}: (\S+)", printed, re.M)[1]) for x in ("float", "int8"))
    assert exact >= 0.9
    assert int8 >= exact - 0.02
    assert len(dpuforge.Session(tmp_path / "faces_kv260.xmodel", "host").dpu_subgraphs) == 1


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stereo")
    return folder, run_sample("custom_op/deploy.py", folder)


def test_custom_operator(stereo):
    folder, result = stereo
    assert float(re.search(r"agree on (\S+)%", result.stdout)[1]) > 99

    # Without the plugin, the runner refuses in the words that the compiler warned with.
    warning = re.search(r"UserWarning: (.*)", result.stderr)[1]
    assert "dpuforge new-op MODEL cost_volume" in warning
    refusal = run("dpuforge-run", folder / "stereo_kv260.xmodel", folder / "pair.npy", code=1)
    assert warning in refusal.stderr


@needs_mock
@pytest.mark.parametrize("packet", ["pairs", "image"])
def test_the_custom_operator_gives_the_hosts_bytes_through_xrt(stereo, packet, tmp_path):
    folder = stereo[0]
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(8, 2, 64, 96)))
    arguments = [
        folder / "stereo_kv260.xmodel",
        "x.npy",
        f"--plugin={folder}/plugin/libcost_volume.so",
    ]
    run("dpuforge-run", *arguments, "--backend=host", "--output_dir=host", cwd=tmp_path)
    flags = ["--backend=xrt", f"--packet={packet}", "--threads=4", "--output_dir=xrt"]
    run("dpuforge-run", *arguments, *flags, cwd=tmp_path, env=with_dpu(cores=2))
    assert files_in(tmp_path / "xrt") == files_in(tmp_path / "host")


APPLICATION = """
#include <dpuforge/custom_ops.h>
#include <dpuforge/runner.h>
#include <cstdio>
int main(int, char** argv) {
  dpuforge::RegisterCustomOp(dpuforge_plugin_entry()->ops[0]);
  dpuforge::Runner runner(argv[1]);
  auto inputs = runner.MakeInputs();
  for (int i = 0; i < 2 * 64 * 96; ++i) inputs[0].floats()[i] = i % 5 - 2;
  auto outputs = runner.Run(inputs);
  for (int i = 0; i < 32 * 48; ++i) std::printf("%.9g ", outputs[0].floats()[i]);
}
"""


@needs_mock
def test_an_application_registers_the_kernel_itself(stereo, tmp_path):
    model = stereo[0] / "stereo_kv260.xmodel"
    (tmp_path / "main.cc").write_text(APPLICATION)
    library = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ldpuforge"]
    run("c++", "main.cc", ROOT / "samples/custom_op/kernel.cc", *library, cwd=tmp_path)
    printed = np.float32(run(tmp_path / "a.out", model).stdout.split())
    np.save(tmp_path / "x.npy", np.float32(np.arange(2 * 64 * 96) % 5 - 2).reshape(2, 64, 96))
    plugin = f"--plugin={stereo[0]}/plugin/libcost_volume.so"
    run("dpuforge-run", model, "x.npy", plugin, "--output_dir=.", cwd=tmp_path)
    assert printed.std() > 0
    np.testing.assert_allclose(printed, np.load(tmp_path / "output.npy").ravel(), rtol=0, atol=0)
