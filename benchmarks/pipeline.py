"""Pipelined throughput against the slower stage, and memory over 10,000 frames.

The DPU is the mock of tests/mock behind the real XRT: one core, on which a job takes a fixed time
and computes nothing. The runner is held to one processor, so no schedule can beat the slower of the
CPU's and the DPU's time for a frame.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

import dpuforge

DPU_SHARES = (0.5, 1.0, 2.0)  # The DPU's time for a frame, in the CPU's.
ROUNDS = 5
LONG_RUN = 10_000
ALLOWED_LOSS = 0.1
ALLOWED_GROWTH = 1 << 20  # The list of latencies is part of it.


def make_model(folder: Path) -> Path:
    """Two DPU subgraphs, with CPU work before, between and after them."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.Softmax(1), nn.Conv2d(16, 8, 3, padding=1), nn.Softmax(1)
    )
    dpuforge.quantize(model, [torch.rand(1, 3, 128, 128)], output=folder / "int.xmodel")
    dpuforge.compile(folder / "int.xmodel", "kv260", folder / "net.xmodel")
    return folder / "net.xmodel"


def measure(model: Path, mock: Path, job_us: int, frames: int, count: int) -> Any:
    environment = os.environ | {
        "LD_PRELOAD": str(mock / "libmock_dpu.so"),
        "XILINX_XRT": str(mock),
        "XCL_EMULATION_MODE": "noop",
        "DPUFORGE_MOCK": f"compute=0,job_us={job_us}",
    }
    command = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), "dpuforge-run"]
    command += [str(model), "--benchmark", "--json", f"--xclbin={mock}/dpu1.xclbin", "--threads=1"]
    command += [f"--frames={frames}", f"--count={count}"]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the C++ tests")
    parser.add_argument("--frames", type=int, default=4, help="in flight")
    options = parser.parse_args()
    mock = options.build.resolve() / "tests/mock"

    with tempfile.TemporaryDirectory() as folder:
        model = make_model(Path(folder))

        def frame_ms(job_us: int, frames: int) -> float:
            return 1000 / float(measure(model, mock, job_us, frames, 200)["frames_per_second"])

        met = True
        print("CPU, ms  DPU, ms  One at a time, ms  Pipelined, ms  Share of the bound")
        for share in DPU_SHARES:
            rounds = []
            for _ in range(ROUNDS):  # The CPU's time is taken anew, since machines drift.
                cpu = frame_ms(0, 1)
                job_us = round(share * cpu * 1000 / 2)
                dpu, piped = 2 * job_us / 1000, frame_ms(job_us, options.frames)
                rounds.append((cpu, dpu, frame_ms(job_us, 1), piped, max(cpu, dpu) / piped))
            medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
            print("{:7.2f}  {:7.2f}  {:17.2f}  {:13.2f}  {:.3f}".format(*medians))
            met &= medians[-1] >= 1 - ALLOWED_LOSS

        resident = measure(model, mock, 100, options.frames, LONG_RUN)["resident_bytes"]
        growth = resident["after"] - resident["before"]
        print(f"Resident: {resident['before'] >> 10} KiB, {growth >> 10:+} after {LONG_RUN} frames")
        if not met or growth > ALLOWED_GROWTH:
            raise SystemExit("throughput is more than 10% below the slower stage's, or memory grew")


if __name__ == "__main__":
    main()
