"""Times the `host` backend against ONNX Runtime's int8, from float input to float output."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from host_models import RECIPES, Network, prepare
from host_timing import median_milliseconds, print_table
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

import dpuforge
from dpuforge import _core

MODELS = ("resnet18", "resnet50", "mobilenet_v2", "googlenet", "yolov8n", "vit_tiny_patch16_224")
BATCH = 8
SIDES = (224, 448, 712)  # The last has ten times the pixels of the first.

# Each loads a model and runs it in a new process, and prints its peak resident size.
MEMORY_SCRIPT = """
import re, sys, numpy
{}
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
OUR_RUN = "import dpuforge; dpuforge.Session(sys.argv[1], 'host')(numpy.load(sys.argv[2]))"
THEIR_RUN = """import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {session.get_inputs()[0].name: numpy.load(sys.argv[2])})"""


def ours(
    network: Network, backend: str = "host", threads: int = 1, batch: int = 1
) -> Callable[[], object]:
    return partial(
        dpuforge.Session(network.xmodel, backend, threads), np.repeat(network.picture, batch, 0)
    )


def theirs(network: Network, recipe: str, precise: bool = False) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", str(int(precise)))
    session = onnxruntime.InferenceSession(network.onnx(recipe), options)
    return partial(session.run, None, {session.get_inputs()[0].name: network.picture})


def their_fastest_recipe(network: Network) -> str:
    runs = [theirs(network, recipe) for recipe in RECIPES]
    times = median_milliseconds(runs, 3, time.process_time)
    return min(zip(times, RECIPES, strict=True))[1]


def describe_contenders() -> str:
    """DPUFORGE_KERNELS does not bind ONNX Runtime, which takes the best that the processor has."""
    words = Path("/proc/cpuinfo").read_text().split()
    units = [unit for unit in ("avx2", "avx_vnni", "avx512_vnni", "amx_int8") if unit in words]
    return (
        f"`host` runs its {_core.fast_kernel_set()} kernels. ONNX Runtime {onnxruntime.__version__}"
        f" chooses its own; the processor has {', '.join(units) or 'no AVX2'}.\n"
    )


def report_speed(networks: list[Network], rounds: int) -> None:
    rows: list[list[str | float]] = []
    ratios = []
    for network in networks:
        recipe = their_fastest_recipe(network)
        runs = [ours(network), theirs(network, recipe)]
        with contextlib.suppress(Fail):  # Its precise mode cannot load every network.
            runs.append(theirs(network, recipe, precise=True))
        host, default, *precise = median_milliseconds(runs, rounds, time.process_time)
        ratios.append(host / default)
        to_precise = host / precise[0] if precise else ""
        rows.append([network.name, host, default, recipe, host / default, to_precise])
    rows.append(["Geometric mean", "", "", "", statistics.geometric_mean(ratios), ""])
    times = ["`host`, ms", "ONNX Runtime, ms", "Its recipe"]
    print_table(["Network", *times, "Ratio", "Ratio to its precise mode"], rows)


def report_threads(networks: list[Network], rounds: int) -> None:
    rows: list[list[str | float]] = []
    for network in networks:
        runs = [ours(network, "host", threads, batch) for batch in (1, BATCH) for threads in (1, 2)]
        one, two, batch_one, batch_two = median_milliseconds(runs, rounds)
        rows.append([network.name, one / two, batch_one / batch_two])
    gains = ["Gain of two threads, one picture", f"The same, batch of {BATCH}"]
    print_table(["Network", *gains], rows)


def report_simulator(networks: list[Network], rounds: int) -> None:
    rows: list[list[str | float]] = []
    for network in networks:
        runs = [ours(network), ours(network, "sim")]
        host, sim = median_milliseconds(runs, rounds, time.process_time)
        rows.append([network.name, sim / host])
    print_table(["Network", "`sim` over `host`"], rows)


def report_memory(networks: list[Network]) -> None:
    def megabytes(run: str, model: Path, network: Network) -> str:
        picture = str(network.folder / "picture.npy")
        command = [sys.executable, "-c", MEMORY_SCRIPT.format(run), str(model), picture]
        return f"{int(subprocess.check_output(command)) / 1024:.0f}"

    print_table(
        ["Network", "`host`, peak MiB", "ONNX Runtime, peak MiB"],
        [
            [n.name, megabytes(OUR_RUN, n.xmodel, n), megabytes(THEIR_RUN, n.onnx("static"), n)]
            for n in networks
        ],
    )


def report_growth(model: str, folder: Path, rounds: int) -> None:
    runs = [ours(prepare(model, folder, side)) for side in SIDES]
    times = median_milliseconds(runs, rounds, time.process_time)
    print_table(
        [f"{model}, side", "Pixels, relative", "Time, relative"],
        [
            [str(side), (side / SIDES[0]) ** 2, taken / times[0]]
            for side, taken in zip(SIDES, times, strict=True)
        ],
    )


def main() -> None:
    parts = ["speed", "threads", "sim", "memory", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=MODELS,
        help="names of torchvision's, timm's or Ultralytics', or ONNX files",
    )
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--folder", type=Path, help="keeps the int8 models for the next run")
    arguments = parser.parse_args()
    print(describe_contenders())
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        networks = [prepare(model, folder) for model in arguments.models]
        if "speed" in arguments.parts:
            report_speed(networks, arguments.rounds)
        if "threads" in arguments.parts:
            report_threads(networks, arguments.rounds)
        if "sim" in arguments.parts:
            report_simulator(networks, arguments.rounds)
        if "memory" in arguments.parts:
            report_memory(networks)
        if "growth" in arguments.parts:
            report_growth("resnet18", folder, arguments.rounds)


if __name__ == "__main__":
    main()
