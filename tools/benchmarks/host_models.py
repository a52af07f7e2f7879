"""The networks that the host benchmarks time, in int8 for dpuforge and for ONNX Runtime."""

import logging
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
# How ONNX Runtime may quantize: every operator or only the products, with calibrated scales, or the
# products with scales that it finds as it runs. None is always its fastest.
RECIPES = ("static", "products", "dynamic")
PRODUCTS = ["Conv", "Gemm", "MatMul"]
# The least and the largest pixel value that each detector takes.
PIXEL_RANGES = {"fastestdet": (0, 1), "ultraface_rfb_320": (-1, 1), "yunet_n_320": (0, 255)}


@dataclass(frozen=True)
class Network:
    name: str
    folder: Path

    @property
    def xmodel(self) -> Path:
        return self.folder / "kv260.xmodel"

    def onnx(self, recipe: str) -> Path:
        return self.folder / f"int8_{recipe}.onnx"

    @property
    def picture(self) -> NDArray[np.float32]:
        return np.asarray(np.load(self.folder / "picture.npy"))


Feed = dict[str, NDArray[np.float32]]


class _Pictures:
    def __init__(self, feeds: list[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _build(name: str) -> torch.nn.Module:
    if name.startswith("yolo"):
        from ultralytics.nn.tasks import DetectionModel

        detector: torch.nn.Module = DetectionModel(f"{name}.yaml", verbose=False)
        head = list(detector.get_submodule("model").children())[-1]
        vars(head).update(export=True, format="onnx")  # It then returns only the predictions.
        return detector
    if name not in torchvision.models.list_models():
        import timm

        classifier: torch.nn.Module = timm.create_model(name)
        return classifier
    options = {"aux_logits": False, "init_weights": True} if name == "googlenet" else {}
    model: torch.nn.Module = torchvision.models.get_model(name, **options)
    return model


def _export(name: str, side: int, path: Path) -> None:
    """With random weights, and BatchNorms that fit them."""
    torch.manual_seed(0)
    model = _build(name)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.rand(2, 3, 224, 224))
    torch.onnx.export(model.eval(), (torch.rand(1, 3, side, side),), path, dynamo=False)


def _write_source(model: str, side: int, source: Path) -> None:
    if not model.endswith(".onnx"):
        _export(model, side, source)
    loaded = onnx.load(model if model.endswith(".onnx") else source)
    # ONNX Runtime folds no weight that is also listed as an input.
    weights = {tensor.name for tensor in loaded.graph.initializer}
    (port,) = [value for value in loaded.graph.input if value.name not in weights]
    del loaded.graph.input[:]
    loaded.graph.input.append(port)
    loaded.ir_version = max(loaded.ir_version, 7)
    onnx.save(loaded, source)


def _quantize_for_peer(source: Path, network: Network, feeds: list[Feed]) -> None:
    logging.disable(logging.WARNING)
    set_default_logger_severity(3)  # Errors only.
    for recipe in RECIPES:
        path = network.onnx(recipe)
        quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
        if recipe == "dynamic":
            quantization.quantize_dynamic(path, path, PRODUCTS)
        else:
            quantization.quantize_static(
                path,
                path,
                _Pictures(feeds),
                activation_type=quantization.QuantType.QUInt8,  # Its fastest on x86.
                op_types_to_quantize=PRODUCTS if recipe == "products" else None,
            )


def prepare(model: str, root: Path, side: int | None = None) -> Network:
    """`model` is an ONNX file, or a name of torchvision's, timm's or Ultralytics'.

    What `root` has already is not made again. Without the xmodel, only that is.
    """
    name = Path(model).stem
    side = side or (640 if name.startswith("yolo") else 224)
    network = Network(name, root / (Path(model).name if name != model else f"{name}_{side}"))
    if network.xmodel.exists():
        return network
    source, picture = network.folder / "float.onnx", network.folder / "picture.npy"
    if not picture.exists():
        network.folder.mkdir(parents=True, exist_ok=True)
        _write_source(model, side, source)
    (port,) = onnx.load(source).graph.input
    shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
    generator = np.random.default_rng(0)
    pictures = [
        generator.uniform(*PIXEL_RANGES.get(name, (0, 1)), shape).astype(np.float32)
        for _ in range(CALIBRATION_PICTURES)
    ]
    if not picture.exists():
        _quantize_for_peer(source, network, [{port.name: x} for x in pictures])
        np.save(picture, pictures[0])
    dpuforge.quantize(source, [(x,) for x in pictures], output=network.folder / "int.xmodel")
    dpuforge.compile(network.folder / "int.xmodel", target="kv260", output=network.xmodel)
    return network
