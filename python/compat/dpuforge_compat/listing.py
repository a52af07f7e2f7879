"""`xdputil xmodel`: what a model holds."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import xir
from dpuforge import Error
from dpuforge_compat import UnsupportedError, write_file


def _to_json(value: Any) -> str:
    return json.dumps(value, indent=4, default=lambda content: f"{len(content)} bytes")


def _ports(tensors: list[xir.Tensor]) -> list[dict[str, Any]]:
    return [
        {"index": index, "name": t.name, "shape": t.dims, "fixpos": t.get_attrs().get("fix_point")}
        for index, t in enumerate(tensors)
    ]


def _subgraph(index: int, subgraph: xir.Subgraph) -> dict[str, Any]:
    attrs = subgraph.get_attrs()
    entry = {"index": index, "name": subgraph.get_name(), "device": attrs.get("device", "")}
    if entry["device"] != "DPU":
        return entry
    kinds = attrs.get("reg_id_to_context_type_v2", attrs.get("reg_id_to_context_type", {}))
    return entry | {
        "fingerprint": hex(attrs.get("dpu_fingerprint", 0)),
        "DPU Arch": attrs.get("dpu_name"),
        "workload": attrs.get("workload"),
        "input_tensor": _ports(subgraph.get_input_tensors()),
        "output_tensor": _ports(subgraph.get_output_tensors()),
        "reg info": [
            {"name": name, "context type": kinds.get(name), "size": size}
            for name, size in attrs.get("reg_id_to_size", {}).items()
        ],
        "instruction reg": len(attrs.get("mc_code", b"")),
    }


def _result(tensor: xir.Tensor) -> dict[str, Any]:
    return {
        "op_name": tensor.producer.get_name(),
        "tensor_name": tensor.name,
        "shape": tensor.dims,
        "data_type": tensor.dtype,
    }


def _op(op: xir.Op) -> dict[str, Any]:
    output = op.get_output_tensor()
    return {
        "name": op.get_name(),
        "type": op.get_type(),
        "attrs": op.get_attrs(),
        "inputs": [
            {"index": i} | _result(tensor) for i, tensor in enumerate(op.get_input_tensors())
        ],
        "outputs": _result(output) | {"attrs": output.get_attrs()},
    }


def _write_binaries(children: list[xir.Subgraph], folder: Path) -> None:
    if not any(child.has_attr("mc_code") for child in children):
        raise Error("the model has no DPU subgraph, and so no machine code; compile it first")
    for index, child in enumerate(children):
        attrs = child.get_attrs()
        for name, content in {
            "mc_code": attrs.get("mc_code"),
            **attrs.get("reg_id_to_parameter_value", {}),
        }.items():
            if isinstance(content, bytes) and re.fullmatch(r"mc_code|REG_\d", name):
                write_file(path := folder / f"sg_{index}" / f"{name}.bin", content)
                print(f"Wrote {path}")


def _show(flags: argparse.Namespace) -> None:
    if flags.subgraph_svg:
        raise UnsupportedError(
            "a picture of the subgraphs alone", "use -s, or `dpuforge inspect --report`"
        )
    graph = xir.Graph.deserialize(flags.xmodel)
    children = graph.get_root_subgraph().toposort_child_subgraph()
    listing = {"subgraphs": [_subgraph(*pair) for pair in enumerate(children)]}
    if flags.list:
        print(_to_json(listing))
    elif flags.meta_info:
        print(_to_json(graph.get_attrs()))
    elif flags.png or flags.svg:
        graph.save_as_image(flags.png or flags.svg, "png" if flags.png else "svg")
    elif flags.binary:
        _write_binaries(children, Path(flags.binary))
    elif flags.txt:
        ops = [_op(op) for op in graph.toposort()]
        text = _to_json(
            {"name": graph.get_name(), "attrs": graph.get_attrs(), "ops": ops} | listing
        )
        print(text) if flags.txt == "-" else write_file(Path(flags.txt), text + "\n")
    elif op := graph.get_op(flags.op):
        print(_to_json(_op(op)))
    else:
        raise Error(f"there is no op '{flags.op}'; -t lists them")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("xmodel")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("-l", "--list", action="store_true", help="the subgraphs and their tensors")
    add("-m", "--meta_info", action="store_true", help="the graph's attributes")
    add("--op", help="one op")
    add("-t", "--txt", nargs="?", const="-", help="every op, as JSON")
    add("-p", "--png", nargs="?", const="default.png", help="a picture")
    add("-s", "--svg", nargs="?", const="default.svg", help="a picture")
    add("-S", "--subgraph_svg", nargs="?", const="subgraph.svg", help=argparse.SUPPRESS)
    add(
        "-b",
        "--binary",
        nargs="?",
        const="binary",
        help="machine code and parameters, into a folder",
    )
    parser.set_defaults(command=_show)
