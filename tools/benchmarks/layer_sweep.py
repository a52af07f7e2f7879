"""Compiles single convolutions, and holds each against its bound by the cycle model.

    python tools/benchmarks/layer_sweep.py [PART_OF_A_FAMILY'S_NAME]

The bound on a B4096 is the largest of the products over the engine's peak, the input and the
weights over the load port, and the output over the save port. The figures are estimates.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

CONV_PRODUCTS = 2048  # In one cycle, as are the next two.
ALU_PRODUCTS = 64
PORT_BYTES = 16
LIMIT = 2.5


@dataclass(frozen=True)
class Layer:
    """A map of one row has a kernel of one row."""

    inputs: int
    outputs: int
    height: int
    width: int
    kernel: int = 3
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    transposed: bool = False

    def along_both(self, value: int, plain: int) -> list[int]:
        return [value if self.height > 1 else plain, value]

    def pad(self) -> int:
        if self.transposed or self.kernel == self.stride:
            return (self.kernel - self.stride + 1) // 2
        return self.dilation * (self.kernel - 1) // 2

    def weights_shape(self) -> list[int]:
        first, second = self.outputs, self.inputs
        if self.transposed:
            first, second = second, first
        return [first, second // self.groups, *self.along_both(self.kernel, 1)]

    def extent(self, size: int) -> int:
        """Of the output, along an axis that the kernel slides over."""
        span = self.dilation * (self.kernel - 1) + 1
        if self.transposed:
            return (size - 1) * self.stride + span - 2 * self.pad()
        return (size + 2 * self.pad() - span) // self.stride + 1

    def bound(self) -> float:
        read = self.height * self.width
        written = (self.extent(self.height) if self.height > 1 else 1) * self.extent(self.width)
        weights = math.prod(self.weights_shape())
        peak = ALU_PRODUCTS if self.groups == self.inputs > 1 else CONV_PRODUCTS
        return max(
            weights * (read if self.transposed else written) / peak,
            (read * self.inputs + weights) / PORT_BYTES,
            written * self.outputs / PORT_BYTES,
        )

    def model(self) -> onnx.ModelProto:
        weights = np.random.default_rng(0).standard_normal(self.weights_shape(), np.float32) / 100
        node = helper.make_node(
            "ConvTranspose" if self.transposed else "Conv",
            ["x", "w"],
            ["y"],
            strides=self.along_both(self.stride, 1),
            dilations=self.along_both(self.dilation, 1),
            pads=2 * self.along_both(self.pad(), 0),
            group=self.groups,
        )
        shape = [1, self.inputs, self.height, self.width]
        graph = helper.make_graph(
            [node],
            "one",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
            [numpy_helper.from_array(weights, "w")],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def families() -> Iterator[tuple[str, list[Layer]]]:
    each = itertools.product
    maps = [(16, 112), (24, 75), (64, 56), (128, 28), (256, 14), (512, 7), (1024, 13)]
    yield "Plain", [Layer(c, c, n, n, k, s) for (c, n), k, s in each(maps, (1, 3), (1, 2))]
    yield (
        "Dense",
        [Layer(c, o, 1, n, 1) for (c, o), n in each([(192, 768), (2048, 1000)], (1, 197))],
    )
    stems = [(3, 1), (3, 2), (5, 1), (7, 2), (11, 4)]
    yield (
        "Few inputs",
        [
            Layer(c, o, n, n, *ks)
            for (c, o, n), ks in each([(1, 8, 256), (3, 32, 224), (3, 64, 299), (8, 8, 128)], stems)
        ],
    )
    yield (
        "Few outputs",
        [Layer(c, o, 128, 128, k) for c, o, k in each((3, 16, 64), (1, 3), (1, 3, 9))],
    )
    maps = [(16, 128), (64, 64), (256, 33), (960, 32)]
    yield (
        "Dilated",
        [Layer(c, min(c, 256), n, n, dilation=d) for (c, n), d in each(maps, (2, 4, 6, 12, 24))],
    )
    yield (
        "Patches",
        [Layer(3, o, 224, 224, k, k) for o, k in each((96, 768), (4, 8, 14, 16, 32))]
        + [Layer(64, 64, 56, 56, 8, 8), Layer(96, 192, 56, 56, 2, 2)],
    )
    yield (
        "Large kernels",
        [Layer(c, 32, 64, 64, k, s) for c, k, s in each((3, 32), (13, 17, 21, 31), (1, 2))],
    )
    yield (
        "Transposed",
        [
            Layer(c, o, 256 // s, 256 // s, k * s, s, transposed=True)
            for (c, o), s, k in each([(21, 21), (64, 32), (32, 3)], (2, 4, 8, 16), (1, 2))
        ],
    )
    grouped = [
        (128, 56, 32),
        (256, 28, 32),
        (1024, 7, 32),
        (160, 14, 10),
        (240, 28, 3),
        (96, 56, 2),
    ]
    yield "Grouped", [Layer(c, c, n, n, 3, s, groups=g) for (c, n, g), s in each(grouped, (1, 2))]
    maps = [(3, 256), (32, 112), (144, 56), (672, 14)]
    yield (
        "Depthwise",
        [
            Layer(c, c, n, n, k, s, d, c)
            for (c, n), (k, s, d) in each(maps, [(3, 1, 1), (3, 2, 1), (7, 1, 1), (3, 1, 4)])
        ],
    )
    windows = [(3, 1, 1), (9, 2, 1), (3, 1, 8), (3, 1, 128), (31, 1, 1), (64, 16, 1)]
    rows = [(1, 32, 16000), (12, 64, 5000), (64, 64, 4096), (256, 256, 1000)]
    yield (
        "Small or odd",
        [Layer(c, c, n, n) for c, n in [(32, 10), (64, 12), (256, 5), (17, 64), (33, 64)]],
    )
    yield "One row", [Layer(c, o, 1, n, *window) for (c, o, n), window in each(rows, windows)]


def ratio(layer: Layer) -> float:
    """Infinite for a layer that is left to the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "one.onnx")
        onnx.save(layer.model(), path)
        command = ["dpuforge", "inspect", str(path), "--target=B4096", "--json"]
        found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return float(found["estimate"]["cycles"] / layer.bound()) or math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", nargs="?", default="")
    wanted = parser.parse_args().family
    print(
        f"| Family | Layers | Median | Highest | Above {LIMIT} |\n| --- | --: | --: | --: | --: |"
    )
    slow: list[str] = []
    for name, layers in families():
        if wanted not in name:
            continue
        ratios = {layer: ratio(layer) for layer in layers}
        above = [f"{times:.2f} {layer}" for layer, times in ratios.items() if times > LIMIT]
        figures = f"{statistics.median(ratios.values()):.2f} | {max(ratios.values()):.2f}"
        print(f"| {name} | {len(layers)} | {figures} | {len(above)} |", flush=True)
        slow += above
    print("", *slow, sep="\n")


if __name__ == "__main__":
    main()
