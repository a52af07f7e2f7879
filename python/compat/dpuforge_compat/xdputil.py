"""Vitis AI's `xdputil`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import dpuforge
import vart
import xir
from dpuforge import Error
from dpuforge._vitis.deploy_check import file_stem
from dpuforge_compat import UnsupportedError, exit_code_of, listing, write_file
from dpuforge_compat.buffers import TensorBuffer
from vitis_ai_library import GraphRunner

_LACKING = {
    "status": "`dpuforge-run --self_test` tests the DPU",
    "run_op": "dpuforge.check_custom_op tests a kernel",
    "comp_float": "compare the files with NumPy",
    "mem": "use devmem",
}


def _query(flags: argparse.Namespace) -> None:
    program = shutil.which("dpuforge-run", path=sysconfig.get_path("scripts")) or "dpuforge-run"
    answer = subprocess.run([program, "--query", "--json"], capture_output=True, text=True)
    if answer.returncode != 0:
        raise Error(answer.stderr.strip().removeprefix("error: "))
    device = json.loads(answer.stdout)
    kernels = [
        {
            "DPU Arch": core.get("target", core.get("unsupported")),
            "DPU Frequency (MHz)": core.get("clock_mhz"),
            "cu_addr": core.get("address"),
            "cu_idx": index,
            "cu_name": core["name"],
            "fingerprint": hex(int(core["fingerprint"], 16)),
            "is_vivado_flow": device["backend"] == "vivado",
            "name": f"DPU Core {index}",
        }
        for index, core in enumerate(device["cores"])
    ]
    spec = {"DPU Core Count": len(kernels), "IP version": device["cores"][0].get("ip_version")}
    versions = {"dpuforge": dpuforge.__version__}
    print(json.dumps({"DPU IP Spec": spec, "VAI Version": versions, "kernels": kernels}, indent=4))


def _make_runner(graph: xir.Graph, index: int | None, mode: str = "run") -> vart.RunnerExt:
    if index == -1:
        if mode != "run":
            raise UnsupportedError("-r with -i -1", "set DPUFORGE_BACKEND to sim or host")
        return GraphRunner.create_graph_runner(graph)
    children = graph.get_root_subgraph().toposort_child_subgraph()
    on_dpu = [i for i, child in enumerate(children) if child.get_attrs().get("device") == "DPU"]
    if not on_dpu or index not in (None, *on_dpu):
        raise Error(f"-i must be -1 for the whole model, or one of its DPU subgraphs: {on_dpu}")
    return vart.RunnerExt.create_runner(children[on_dpu[0] if index is None else index], mode)


def _fill(buffer: TensorBuffer, path: Path) -> None:
    if (size := path.stat().st_size) != buffer.nbytes:
        tensor = buffer.get_tensor()
        raise Error(
            f"'{path}' has {size} bytes, but '{tensor.name}' is {tensor.dtype} "
            f"{tensor.dims}, which is {buffer.nbytes}"
        )
    buffer[...] = np.frombuffer(path.read_bytes(), buffer.dtype).reshape(buffer.shape)


def _run(flags: argparse.Namespace) -> None:
    runner = _make_runner(
        xir.Graph.deserialize(flags.xmodel), flags.subgraph_index, flags.runner_mode
    )
    inputs, outputs = runner.get_inputs(), runner.get_outputs()
    if len(flags.input_bin) % len(inputs):
        names = ", ".join(tensor.name for tensor in runner.get_input_tensors())
        raise Error(f"each sample needs {len(inputs)} files, in this order: {names}")
    stems = [file_stem(tensor.name.removesuffix("_fix")) for tensor in runner.get_output_tensors()]
    stems = [f"{stem}.{i}" if stems.count(stem) > 1 else stem for i, stem in enumerate(stems)]
    for sample in range(len(flags.input_bin) // len(inputs)):
        for buffer, path in zip(inputs, flags.input_bin[sample * len(inputs) :], strict=False):
            _fill(buffer, path)
        runner.execute_async(inputs, outputs)
        for buffer, stem in zip(outputs, stems, strict=True):
            write_file(path := Path(f"{sample}.{stem}.bin"), buffer.tobytes())
            print(f"Wrote {path}")


def _benchmark(flags: argparse.Namespace) -> None:
    if flags.input_files or flags.output_files:
        raise UnsupportedError(
            "a benchmark on files", "use `dpuforge-run --benchmark` and `--verify`"
        )
    milliseconds = os.environ.get("SLEEP_MS", "60000")
    if not milliseconds.isdecimal() or not 1 <= flags.num_of_threads <= 256:
        raise Error("give 1 to 256 threads, and a whole number of milliseconds in SLEEP_MS")
    graph = xir.Graph.deserialize(flags.xmodel)
    runner = _make_runner(graph, flags.subgraph_index)
    stop = threading.Event()

    def count_frames() -> int:
        inputs = [TensorBuffer.of(tensor) for tensor in runner.get_input_tensors()]
        outputs = [TensorBuffer.of(tensor) for tensor in runner.get_output_tensors()]
        frames = 0
        try:
            while frames == 0 or not stop.is_set():
                runner.execute_async(inputs, outputs)
                frames += 1
        finally:
            stop.set()
        return frames

    start = time.perf_counter()
    with ThreadPoolExecutor(flags.num_of_threads) as pool:
        counts = [pool.submit(count_frames) for _ in range(flags.num_of_threads)]
        try:
            stop.wait(int(milliseconds) / 1000)
        finally:
            stop.set()
    frames, seconds = sum(count.result() for count in counts), time.perf_counter() - start
    print(f"Backend: {runner.backend}")
    print(f"FPS= {frames / seconds:.2f} number_of_frames= {frames} time= {seconds:.3f} seconds.")


def _dispatch() -> None:
    if sys.argv[1:] and sys.argv[1] in _LACKING:
        raise UnsupportedError(f"`xdputil {sys.argv[1]}`", _LACKING[sys.argv[1]])
    parser = argparse.ArgumentParser(
        "xdputil", description="Vitis AI's utility, on top of dpuforge."
    )
    add = parser.add_subparsers(required=True, metavar="COMMAND").add_parser
    add("query", help="describe the DPU").set_defaults(command=_query)
    listing.add_arguments(add("xmodel", help="show what a model holds"))
    run = add("run", help="run a subgraph on raw tensors")
    benchmark = add("benchmark", help="measure frames per second for SLEEP_MS milliseconds")
    for command in run, benchmark:
        command.add_argument("xmodel")
        command.add_argument(
            "-i", "--subgraph_index", type=int, help="by default the first for the DPU; -1 for all"
        )
    run.add_argument("-r", "--runner_mode", default="run", choices=["run", "sim", "ref"])
    run.add_argument("input_bin", nargs="+", type=Path, help="a file for each input of each sample")
    run.set_defaults(command=_run)
    benchmark.add_argument("num_of_threads", type=int)
    benchmark.add_argument("-inputs", "--input_files", nargs="*", help=argparse.SUPPRESS)
    benchmark.add_argument("-outputs", "--output_files", nargs="*", help=argparse.SUPPRESS)
    benchmark.set_defaults(command=_benchmark)
    flags = parser.parse_args()
    flags.command(flags)


def main() -> int:
    return exit_code_of(_dispatch)
