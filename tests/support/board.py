"""The mock DPU of tests/mock, for programs that the tests start."""

import json
import os
from pathlib import Path

import pytest
from helpers import ROOT, run

BUILD = Path(os.environ.get("DPUFORGE_BUILD", ROOT / "build"))
MOCK = BUILD / "tests/mock"

needs_mock = pytest.mark.skipif(
    not (MOCK / "libmock_dpu.so").exists(),
    reason="the mock DPU is not built; run `make test`, with Debian's libxrt-dev installed",
)


def without_dpu():
    hints = ("XLNX_VART_FIRMWARE", "XILINX_XRT", "XCL_EMULATION_MODE")
    return {name: value for name, value in os.environ.items() if name not in hints}


def with_dpu(cores=2, **settings):
    """An environment like a board's. `settings` are those of tests/mock/silicon.h."""
    return without_dpu() | {
        # A sanitizer that is loaded already must stay first.
        "LD_PRELOAD": " ".join(
            [*os.environ.get("LD_PRELOAD", "").split(), f"{MOCK}/libmock_dpu.so"]
        ),
        "XILINX_XRT": str(MOCK),
        "XCL_EMULATION_MODE": "noop",
        "XLNX_VART_FIRMWARE": str(MOCK / f"dpu{cores}.xclbin"),
        "DPUFORGE_MOCK": ",".join(f"{name}={value}" for name, value in settings.items()),
    }


def run_json(*arguments, **options):
    return json.loads(run("dpuforge-run", *arguments, "--json", **options).stdout)


def files_in(folder):
    contents = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    assert contents
    return contents
