"""The networks that the host benchmarks time, in int8 for dpuforge and for ONNX Runtime."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
import torchvision
from numpy.typing import NDArray
from onnxruntime import quantization, set_default_logger_severity

import dpuforge

CALIBRATION_PICTURES = 2
# The least and the largest pixel value that each detector takes.
PIXEL_RANGES = {"fastestdet": (0, 1), "ultraface_rfb_320": (-1, 1), "yunet_n_320": (0, 255)}


@dataclass(frozen=True)
class Network:
    name: str
    folder: Path

    @property
    def xmodel(self) -> Path:
        return self.folder / "kv260.xmodel"

    @property
    def onnx(self) -> Path:
        return self.folder / "int8.onnx"

    @property
    def picture(self) -> NDArray[np.float32]:
        return np.asarray(np.load(self.folder / "picture.npy"))

    def multiplications(self) -> int:
        """Of the convolutions."""
        graph = onnx.shape_inference.infer_shapes(onnx.load(self.folder / "float.onnx")).graph
        kernels = {tensor.name: math.prod(tensor.dims[1:]) for tensor in graph.initializer}
        sizes = {
            value.name: math.prod(axis.dim_value for axis in value.type.tensor_type.shape.dim)
            for value in (*graph.value_info, *graph.output)
        }
        convolutions = (node for node in graph.node if node.op_type == "Conv")
        return sum(sizes[node.output[0]] * kernels[node.input[1]] for node in convolutions)


class _Pictures:
    def __init__(self, name: str, pictures: list[NDArray[np.float32]]) -> None:
        self._feeds = iter([{name: picture} for picture in pictures])

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self._feeds, None)


def _export(name: str, side: int, path: Path) -> None:
    """With random weights, and BatchNorms that fit them."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.rand(2, 3, 224, 224))
    torch.onnx.export(model.eval(), (torch.rand(1, 3, side, side),), path, dynamo=False)


def prepare(model: str, root: Path, side: int = 224) -> Network:
    """`model` is an ONNX file or torchvision's name. What `root` has already is not made again."""
    name = Path(model).stem
    network = Network(name, root / f"{name}_{side}")
    if network.xmodel.exists():
        return network
    network.folder.mkdir(parents=True, exist_ok=True)
    source = network.folder / "float.onnx"
    if not model.endswith(".onnx"):
        _export(name, side, source)
    loaded = onnx.load(model if model.endswith(".onnx") else source)
    # ONNX Runtime folds no weight that is also listed as an input.
    weights = {tensor.name for tensor in loaded.graph.initializer}
    (port,) = [value for value in loaded.graph.input if value.name not in weights]
    del loaded.graph.input[:]
    loaded.graph.input.append(port)
    loaded.ir_version = max(loaded.ir_version, 7)
    onnx.save(loaded, source)

    shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
    generator = np.random.default_rng(0)
    pictures = [
        generator.uniform(*PIXEL_RANGES.get(name, (0, 1)), shape).astype(np.float32)
        for _ in range(CALIBRATION_PICTURES)
    ]
    np.save(network.folder / "picture.npy", pictures[0])
    logging.disable(logging.WARNING)
    set_default_logger_severity(3)  # Errors only.
    quantization.quant_pre_process(source, network.onnx, skip_symbolic_shape=True)
    quantization.quantize_static(
        network.onnx,
        network.onnx,
        _Pictures(port.name, pictures),
        activation_type=quantization.QuantType.QUInt8,  # Its fastest on x86.
    )
    dpuforge.quantize(source, [(x,) for x in pictures], output=network.folder / "int.xmodel")
    dpuforge.compile(network.folder / "int.xmodel", target="kv260", output=network.xmodel)
    return network
