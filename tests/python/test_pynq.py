"""DPU-PYNQ's programs, on a PC and with a stand-in for PYNQ."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from board import MOCK, needs_mock, with_dpu
from helpers import ROOT, run
from torch import nn

import dpuforge
from pynq_dpu import DpuOverlay

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore:no DPU was found"),
]

X = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("pynq")
    layers = nn.Conv2d(3, 8, 3), nn.Softmax(1), nn.Conv2d(8, 4, 3)
    for count in (1, 2, 3):
        dpuforge.quantize(nn.Sequential(*layers[:count]), [X], output=folder / "int.xmodel")
        dpuforge.compile(folder / "int.xmodel", "pynq", folder / f"net{count}.xmodel")
    return folder


def result_of(runner):
    """As the notebooks of DPU-PYNQ do it."""
    inputs = [np.ascontiguousarray(X.permute(0, 2, 3, 1))]
    outputs = [np.empty(tuple(runner.get_output_tensors()[0].dims), np.float32)]
    runner.wait(runner.execute_async(inputs, outputs))
    return outputs[0].transpose(0, 3, 1, 2)


@pytest.mark.parametrize(("count", "dtype"), [(1, "xint8"), (2, "float32"), (3, "float32")])
def test_on_a_pc_it_runs_the_whole_model_on_host(count, dtype):
    overlay = DpuOverlay("dpu.bit")
    overlay.load_model(f"net{count}.xmodel")
    assert (overlay.runner.backend, overlay.runner.get_output_tensors()[0].dtype) == ("host", dtype)
    expected = dpuforge.Session(f"net{count}.xmodel", "host")(X)
    np.testing.assert_array_equal(result_of(overlay.runner), expected)


def test_it_can_leave_the_cpus_part_to_the_script():
    overlay = DpuOverlay("dpu.bit")
    overlay.load_model("net2.xmodel", dpu_only=True)
    assert overlay.runner.get_output_tensors()[0].dtype == "xint8"
    for path, message in (("net3.xmodel", "2 DPU subgraphs"), ("int.xmodel", "--target=pynq")):
        with pytest.raises(dpuforge.Error, match=message):
            overlay.load_model(path, dpu_only=True)


PYNQ = """
class Device:
    devices = ["zynq"]

class Overlay:
    def __init__(self, bitfile_name, dtbo=None, download=True, ignore_version=False, device=None):
        self.bitfile_name = bitfile_name
        if download:
            self.download()

    def download(self):
        print("programmed", self.bitfile_name)
"""
PROGRAM = """
from pynq_dpu import DpuOverlay
overlay = DpuOverlay("dpu.bit")
overlay.load_model("net3.xmodel")
print(overlay.runner.backend)
"""


@needs_mock
def test_on_a_board_it_programs_the_stock_design_and_uses_its_xclbin(here):
    Path("site/pynq_dpu").mkdir(parents=True)
    Path("site/pynq.py").write_text(PYNQ)
    environment = with_dpu(fingerprint=0x0101000016010407) | {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "python/compat"), str(here / "site")]),
        "XLNX_VART_FIRMWARE": "stale.xclbin",
    }
    assert "no 'dpu.bit'" in run(sys.executable, "-c", PROGRAM, env=environment, code=1).stderr
    Path("site/pynq_dpu/dpu.bit").touch()
    Path("site/pynq_dpu/dpu.xclbin").symlink_to(MOCK / "dpu1.xclbin")
    printed = run(sys.executable, "-c", PROGRAM, env=environment).stdout
    assert printed == f"programmed {here}/site/pynq_dpu/dpu.bit\nxrt\n"
