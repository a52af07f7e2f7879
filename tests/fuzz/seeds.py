"""Writes the fuzzers' first inputs into a folder, from the models that the tests use."""

import contextlib
import json
import struct
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import torch

import dpuforge

sys.path.append(str(Path(__file__).parents[1] / "support"))
import layers
import onnx_suite
import opinfo_suite
import tflite_cases

MAX_BYTES = 65536
SIZES = ("B512", "B800", "B1024", "B1152", "B1600", "B2304", "B3136", "B4096")
ONNX_CASES_PER_OPERATOR = 4


def keep(reader, name, data):
    if len(data) <= MAX_BYTES:
        (corpus / reader).mkdir(parents=True, exist_ok=True)
        (corpus / reader / name).write_bytes(data)


def keep_export(name, model, inputs):
    torch.export.save(torch.export.export(model, tuple(inputs)), scratch / "whole.pt2")
    with (
        zipfile.ZipFile(scratch / "whole.pt2") as whole,
        zipfile.ZipFile(scratch / "case.pt2", "w") as read,
    ):
        for entry in whole.namelist():
            if "sample_inputs" not in entry:
                read.writestr(entry, whole.read(entry))
    keep("pt2", name, (scratch / "case.pt2").read_bytes())


def keep_programs(name, compiled, size):
    command = ["dpuforge", "disasm", "--json", compiled]
    listing = subprocess.run(command, capture_output=True, check=False).stdout
    for subgraph in json.loads(listing)["dpu_subgraphs"] if listing else []:
        keep("assembly", name, "\n".join(subgraph["instructions"][-12:]).encode())
    for code in find_code(compiled.read_bytes()):
        keep("machine_code", name, struct.pack("B", size) + code)


def find_code(xmodel):
    """The value of each `mc_code`, which lies in three messages, one inside the other."""
    for rest in xmodel.split(b"\x07mc_code")[1:]:
        at = 0
        for _ in range(3):
            length = shift = 0
            while True:
                at += 1
                length |= (rest[at] & 0x7F) << shift
                shift += 7
                if rest[at] < 0x80:
                    break
            at += 1
        yield rest[at : at + length]


def onnx_cases():
    counts = {}
    for operator, name, _, _ in onnx_suite.run_suite(scratch):
        counts[operator] = counts.get(operator, 0) + 1
        converted = scratch / "case.xmodel"
        if converted.exists() and counts[operator] <= ONNX_CASES_PER_OPERATOR:
            keep("onnx", name, (scratch / "case.onnx").read_bytes())
            keep("xmodel", operator, converted.read_bytes())
        converted.unlink(missing_ok=True)


def tflite_models():
    cases = tflite_cases.FLOAT_CASES | {
        f"q_{n}": x for n, x in tflite_cases.QUANTIZED_CASES.items()
    }
    cases["loop"] = tflite_cases.counting_loop(3)
    cases["pruned"] = tflite_cases.pruned()
    cases["network"] = tflite_cases.small_network()
    for apart in (False, True):
        cases[f"detections_{apart}"] = tflite_cases.post_processing(use_regular_nms=apart)
    for name, net in cases.items():
        keep("tflite", name, net.to_bytes())


def layer_cases():
    quantized, compiled = scratch / "int.xmodel", scratch / "compiled.xmodel"
    for index, (name, (build, shape)) in enumerate(layers.CASES.items()):
        x, size = torch.randn(shape), index % len(SIZES)
        keep_export(name, build().eval(), [x])
        dpuforge.quantize(scratch / "case.pt2", [(x,)], output=quantized)
        dpuforge.compile(quantized, SIZES[size], compiled)
        keep("xmodel", f"{name}_int", quantized.read_bytes())
        keep("xmodel", f"{name}_compiled", compiled.read_bytes())
        keep_programs(name, compiled, size)


def aten_operators():
    for name, op in opinfo_suite.OPERATORS.items():
        if any(word in name for word in opinfo_suite.UNDEFINED):
            continue
        for samples in opinfo_suite.samples_of(op, [torch.float32]):
            calls = opinfo_suite.Calls(op, samples[-2:])
            with contextlib.suppress(Exception):  # Not every sample exports.
                keep_export(name, calls, calls.inputs)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        corpus, scratch = Path(sys.argv[1]), Path(folder)
        layer_cases()
        onnx_cases()
        tflite_models()
        aten_operators()
