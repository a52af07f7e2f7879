"""Pipelined throughput against the slower stage, and memory over 10,000 frames.

The DPU is the mock of tests/mock behind the real XRT: one core, on which a job takes a fixed time
and computes nothing. The runner is held to one processor, so no schedule can beat the slower of the
CPU's and the DPU's time for a frame.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

import dpuforge

DPU_SHARES = (0.5, 1.0, 2.0)  # The DPU's time for a frame, in the CPU's.
ROUNDS = 6  # The quickest counts, since other work on the machine only adds time.
SIDES = {"convolution": 128, "softmax": 512}  # The second is bound by memory.
LONG_RUN = 10_000
ALLOWED_LOSS = 0.1
ALLOWED_GROWTH = 1 << 20  # The list of latencies is part of it.


def make_model(folder: Path, cpu_work: str, side: int) -> Path:
    """Two DPU subgraphs, with CPU work before, between and after them."""
    torch.manual_seed(0)
    convolves = cpu_work == "convolution"
    layers: list[nn.Module] = []
    for inputs in (3, 16):
        layers += [nn.Conv2d(inputs, 16, 3, padding=1)]
        layers += [nn.Conv2d(16, 16, 15, padding=7) if convolves else nn.Softmax(1)]
    batches, floats = [torch.rand(1, 3, side, side)], ["1", "3"] if convolves else []
    dpuforge.quantize(nn.Sequential(*layers), batches, folder / "int.xmodel", keep_float=floats)
    report = dpuforge.compile(folder / "int.xmodel", "kv260", folder / "net.xmodel")
    assert len(report.dpu_subgraphs) == 2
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
    parser.add_argument("--cpu_work", choices=SIDES, default="convolution")
    options = parser.parse_args()
    mock = options.build.resolve() / "tests/mock"

    with tempfile.TemporaryDirectory() as folder:
        model = make_model(Path(folder), options.cpu_work, SIDES[options.cpu_work])

        def frame_ms(job_us: int, frames: int) -> float:
            return 1000 / float(measure(model, mock, job_us, frames, 80)["frames_per_second"])

        met = True
        first_cpu = min(frame_ms(0, 1) for _ in range(ROUNDS))
        print("CPU, ms  DPU, ms  One at a time, ms  Pipelined, ms  Share of the bound")
        for share in DPU_SHARES:
            job_us = round(share * first_cpu * 1000 / 2)
            rounds = [
                (frame_ms(0, 1), frame_ms(job_us, 1), frame_ms(job_us, options.frames))
                for _ in range(ROUNDS)
            ]
            cpu, serial, piped = map(min, zip(*rounds, strict=True))
            dpu = 2 * job_us / 1000
            reached = max(cpu, dpu) / piped
            print(f"{cpu:7.2f}  {dpu:7.2f}  {serial:17.2f}  {piped:13.2f}  {reached:.3f}")
            met &= reached >= 1 - ALLOWED_LOSS

        model = make_model(Path(folder), "softmax", 128)
        resident = measure(model, mock, 100, options.frames, LONG_RUN)["resident_bytes"]
        growth = resident["after"] - resident["before"]
        print(f"Resident: {resident['before'] >> 10} KiB, {growth >> 10:+} after {LONG_RUN} frames")
        if not met or growth > ALLOWED_GROWTH:
            raise SystemExit("throughput is more than 10% below the slower stage's, or memory grew")


if __name__ == "__main__":
    main()
