"""Time and memory of each stage, for a network and for one with ten times its operators.

Each stage is a process of its own. Its processor time and peak memory count, less those of a
process that only starts. Tensors are small, so that the work on the graph is what shows.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

CHANNELS = 8
SHAPE = (1, CHANNELS, 8, 8)
ALLOWED_RATIO = 12
QUANTIZE = "dpuforge quantize net.xmodel --output_dir=. --quant_mode="
STAGES = {
    "import": "dpuforge convert net.onnx",
    "calibrate": QUANTIZE + "calib --data=data.npy",
    "quantize": QUANTIZE + "test --force",  # Hundreds of random layers leave only noise.
    "compile": "dpuforge compile net_int.xmodel --target=kv260",
    "load": "dpuforge-run net_kv260.xmodel data.npy",
}


class Network:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.names = (f"t{i}" for i in itertools.count())
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name := next(self.names)], **attributes))
        return name

    def conv(self, x: str, gain: float = 0.1) -> str:
        values = self.random.normal(0, gain, (CHANNELS, CHANNELS, 3, 3)).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name := next(self.names)))
        return self.op("Conv", x, name, pads=[1] * 4)

    def save(self, result: str, path: Path) -> None:
        x, y = (
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, SHAPE) for n in ("x", result)
        )
        graph = helper.make_graph(self.nodes, "net", [x], [y], self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def deep(net: Network, x: str) -> str:
    """Residual blocks, all in one DPU subgraph."""
    return net.op("Add", x, net.conv(net.op("Relu", net.conv(x)), gain=0.005))


def alternating(net: Network, x: str) -> str:
    """A DPU subgraph and a CPU subgraph for each block."""
    return net.op("Sin", net.conv(net.op("Relu", net.conv(x, 0.2))))


def wide(net: Network, x: str) -> str:
    """Every block reads the network's input."""
    return net.op("Add", x, net.conv(net.op("Relu", net.conv("x")), gain=0.005))


BLOCKS = {block.__name__: block for block in (deep, alternating, wide)}
OPERATORS_PER_BLOCK = 4


def cost(command: str, folder: Path, rounds: int) -> Any:
    """Seconds and MiB. Through `time`, since a child of Python would inherit its peak."""
    timed = ["/usr/bin/time", "--format=%U %S %M", "--output=cost", *command.split()]
    costs = []
    for _ in range(rounds):
        subprocess.run(timed, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        user, system, kibibytes = map(float, (folder / "cost").read_text().split())
        costs.append((user + system, kibibytes / 1024))
    return np.min(costs, axis=0)


def measure(block: Callable[[Network, str], str], operators: int, rounds: int) -> dict[str, Any]:
    net, x = Network(), "x"
    for _ in range(operators // OPERATORS_PER_BLOCK):
        x = block(net, x)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        net.save(x, folder / "net.onnx")
        np.save(folder / "data.npy", net.random.normal(size=(4, *SHAPE[1:])).astype(np.float32))
        start = cost("dpuforge --version", folder, 3)
        return {stage: cost(command, folder, rounds) - start for stage, command in STAGES.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", type=int, default=1000, help="of the smaller network")
    parser.add_argument("--rounds", type=int, default=3, help="the least of them counts")
    parser.add_argument("--networks", nargs="+", choices=BLOCKS, default=BLOCKS)
    options = parser.parse_args()
    worst = 0.0
    for name in options.networks:
        small, large = (
            measure(BLOCKS[name], options.operators * n, options.rounds) for n in (1, 10)
        )
        for costs in (small, large):
            costs["all"] = np.array(
                [sum(c[0] for c in costs.values()), max(c[1] for c in costs.values())]
            )
        for stage, (seconds, memory) in large.items():
            ratio = large[stage] / np.maximum(small[stage], 0.01)
            print(
                f"{name:12} {stage:10} {seconds:7.2f} s, {ratio[0]:5.1f} times;"
                f" {memory:6.0f} MiB, {ratio[1]:5.1f} times",
                flush=True,
            )
        worst = max(worst, *(large["all"] / small["all"]))
    sys.exit(
        0 if worst <= ALLOWED_RATIO else f"ten times the operators cost {worst:.1f} times as much"
    )


if __name__ == "__main__":
    main()
