"""Accuracy, time and peak memory of our quantizer, beside ONNX Runtime's and AMD Quark's.

Each calibrates in a process of its own, and is measured on other pictures than it has seen.
Quark takes part if `--quark_python` names an interpreter that has `amd-quark`.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import onnxruntime
from accuracy_tasks import TASKS, Array, decisions, samples, score

METHODS = ["dpuforge", "finetune", "onnxruntime", "quark"]


class Reader:
    """Calibration data, as ONNX Runtime and Quark take it."""

    def __init__(self, model: Path, data: list[Array]) -> None:
        name = onnxruntime.InferenceSession(model).get_inputs()[0].name
        self._feeds = [{name: x} for x in data]
        self.rewind()

    def rewind(self) -> None:
        self._rest = iter(self._feeds)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._rest, None)


def modernize(model: Path, output: Path) -> None:
    """The peers need an opset with a scale for each channel, and weights that are not inputs."""
    import onnx

    source = onnx.load(model)
    stored = {tensor.name for tensor in source.graph.initializer}
    inputs = [x for x in source.graph.input if x.name not in stored]
    del source.graph.input[:]
    source.graph.input.extend(inputs)
    source.ir_version = max(source.ir_version, 7)
    if source.opset_import[0].version < 13:
        source = onnx.version_converter.convert_version(source, 13)
    onnx.save(source, output)


def quantize(method: str, model: Path, data: list[Array], output: Path) -> None:
    if method == "onnxruntime":
        from onnxruntime import quantization

        modernize(model, output)
        quantization.quant_pre_process(output, output, skip_symbolic_shape=True)
        types = ["Conv", "Gemm", "Add", "Relu", "MaxPool"]
        quantization.quantize_static(
            output, output, Reader(output, data), op_types_to_quantize=types, per_channel=True
        )
    elif method == "quark":
        from quark.onnx import ModelQuantizer
        from quark.onnx.quantization.config import Config, get_default_config

        config = Config(global_quant_config=get_default_config("XINT8"))
        modernize(model, source := output.with_suffix(".float.onnx"))
        ModelQuantizer(config).quantize_model(str(source), str(output), Reader(source, data))
    else:
        import dpuforge

        dpuforge.quantize(model, data, output, finetune=method == "finetune")


def work(method: str, name: str, shared: Path, model: Path, output: Path) -> None:
    data = list(samples(shared, TASKS[name], "calib"))
    start = time.perf_counter()
    quantize(method, model, data, output)
    seconds = time.perf_counter() - start
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    output.with_suffix(".json").write_text(json.dumps([seconds, int(peak) / 1e6]))


def float_model(name: str, shared: Path, folder: Path) -> Path:
    hub_name = TASKS[name].hub_name
    if not hub_name:
        return shared / "models" / f"{name}.onnx"
    path = folder / f"{name}.onnx"
    if not path.exists():
        import timm
        import torch

        module: torch.nn.Module
        if "/" in hub_name:
            from transformers import AutoModelForImageClassification

            module = AutoModelForImageClassification.from_pretrained(hub_name).eval()
        else:
            module = timm.create_model(hub_name, pretrained=True).eval()
        example = torch.from_numpy(next(samples(shared, TASKS[name], "calib")))
        torch.onnx.export(module, (example,), path, external_data=False, verbose=False)
    return path


def runner(path: Path) -> tuple[Any, str]:
    """What runs the model, and for ours the number of DPU subgraphs."""
    if path.suffix == ".xmodel":
        import dpuforge

        parts = dpuforge.compile(path, "kv260", path.with_suffix(".kv260")).dpu_subgraphs
        session = dpuforge.Session(path.with_suffix(".kv260"), "host", threads=0)
        return session, str(len(parts))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    peer = onnxruntime.InferenceSession(path, options)
    return lambda x: peer.run(None, {peer.get_inputs()[0].name: x}), ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with images/, coco/ and models/")
    parser.add_argument("--models", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--quark_python")
    parser.add_argument("--output_dir", type=Path, default=Path("build/accuracy"))
    parser.add_argument("--work", nargs=2, type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    if args.work:
        return work(args.methods[0], args.models[0], args.shared, *args.work)
    folder, shared = args.output_dir.resolve(), args.shared.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Quantizer | Score | Seconds | Peak GB | DPU subgraphs |")
    print("| --- " * 6 + "|")
    for name in args.models:
        task = TASKS[name]
        model = float_model(name, shared, folder)
        exact = decisions(shared, task, runner(model)[0])
        print(f"| {name} | float | {score(shared, task, exact, exact):.3f} | | | |")
        for method in args.methods:
            python = args.quark_python if method == "quark" else sys.executable
            if python is None:
                continue
            output = folder / f"{name}_{method}.{'xmodel' if method in METHODS[:2] else 'onnx'}"
            flags = ["--models", name, "--methods", method, "--work", model, output]
            done = subprocess.run(
                [python, Path(__file__).resolve(), shared, *flags],
                capture_output=True,
                text=True,
                cwd=folder,
            )
            if done.returncode != 0:
                print(f"| {name} | {method} | fails: {done.stderr.strip()[-100:]!r} | | | |")
                continue
            seconds, peak = json.loads(output.with_suffix(".json").read_text())
            run, on_dpu = runner(output)
            value = score(shared, task, decisions(shared, task, run), exact)
            figures = f"{value:.3f} | {seconds:.1f} | {peak:.1f} | {on_dpu}"
            print(f"| {name} | {method} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
