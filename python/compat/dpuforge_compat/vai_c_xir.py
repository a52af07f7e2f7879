"""Vitis AI's compiler command."""

import argparse
import ast
import hashlib
import json
import os
import re
import tempfile
from pathlib import Path

import dpuforge
import xir
from dpuforge import Error, _core
from dpuforge._bridge import paths
from dpuforge_compat import UnsupportedError, exit_code_of, write_file

# Scripts name the files of Vitis AI's container, which other machines lack.
_STOCK_ARCH = re.compile(r"/opt/vitis_ai/compiler/arch/(\w+)/(\w+)/arch\.json")
_DEFAULTS = {"mode": "normal", "save_kernel": ""}  # Options that ask for nothing.


def _target(arch: str) -> str:
    stock = _STOCK_ARCH.fullmatch(os.path.normpath(arch))
    if stock is None or os.path.exists(arch):
        return arch
    return stock[2] if stock[1] == "DPUCZDX8G" else stock[1]


def _output_ops(options: str) -> list[str]:
    try:
        settings = dict(ast.literal_eval(options.strip() or "{}"))
    except (ValueError, SyntaxError, TypeError):
        raise Error(
            f"--options must be a dictionary such as \"{{'output_ops': 'a,b'}}\", not {options}"
        ) from None
    names = settings.pop("output_ops", "")
    for key, value in settings.items():
        if key not in _DEFAULTS or value != _DEFAULTS[key]:
            raise UnsupportedError(
                f"the option {key!r}: {value!r}", "only output_ops is, so leave it out"
            )
    listed = names if isinstance(names, list) else str(names).split(",")
    return [name for name in (str(item).strip() for item in listed) if name]


def _compile(flags: argparse.Namespace) -> None:
    target, extra_outputs = _target(flags.arch), _output_ops(flags.options)
    folder = Path(flags.output_dir)
    output = folder / f"{flags.net_name}.xmodel"
    paths.output_path(output, flags.xmodel)
    with tempfile.TemporaryDirectory() as scratch:
        model = flags.xmodel
        if extra_outputs:
            graph = _core.with_outputs(_core.load_model(os.fsencode(model)), extra_outputs)
            model = Path(scratch) / Path(model).name
            graph.save(os.fsencode(model))
        report = dpuforge.compile(model, target, output)
    kernels = [subgraph.name for subgraph in report.dpu_subgraphs]
    meta = {
        "lib": "libvart-dpu-runner.so",
        "filename": output.name,
        "kernel": kernels,
        "target": report.target,
    }
    write_file(folder / "meta.json", json.dumps(meta, indent=4) + "\n")
    write_file(
        folder / "md5sum.txt",
        hashlib.md5(output.read_bytes(), usedforsecurity=False).hexdigest() + "\n",
    )
    subgraphs = xir.Graph.deserialize(output).get_root_subgraph().get_children_num()
    print(report)
    print(f"Total device subgraph number {subgraphs}, DPU subgraph number {len(kernels)}")
    print(f"Wrote {output}, meta.json and md5sum.txt")


def main() -> int:
    parser = argparse.ArgumentParser(
        "vai_c_xir", description="Compiles a quantized xmodel with dpuforge."
    )
    parser.add_argument("-x", "--xmodel", required=True, help="the quantized model")
    parser.add_argument(
        "-a", "--arch", required=True, help="an arch.json, a board or a fingerprint"
    )
    parser.add_argument("-o", "--output_dir", default=".", help="the folder for the results")
    parser.add_argument("-n", "--net_name", default="deploy", help="the name of the compiled model")
    parser.add_argument("-e", "--options", default="", help="{'output_ops': 'a,b'} adds outputs")
    return exit_code_of(lambda: _compile(parser.parse_args()))
