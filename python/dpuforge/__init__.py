"""Takes a neural network to an AMD/Xilinx DPU: quantizer, compiler, simulator and runtime."""

from typing import TYPE_CHECKING

from dpuforge import _core
from dpuforge._api.custom_ops import load_plugin, register_custom_op
from dpuforge._api.prediction import ClassScore, Detection, Prediction
from dpuforge._api.session import Session
from dpuforge._core import DpuSubgraph, Error, Port
from dpuforge._core import version as __version__

if not _core.runtime_only:  # A board's wheel only runs models.
    from dpuforge._api.check_kernel import check_custom_op
    from dpuforge._api.compile import (
        Change,
        CompileReport,
        CpuPlacement,
        Estimate,
        Frame,
        LayerReport,
        SubgraphReport,
        compile,
        deploy,
    )
    from dpuforge._api.convert import convert
    from dpuforge._api.evaluate import Comparison, Evaluation, evaluate
    from dpuforge._api.inspect import InspectedLayer, Inspection, Inspector
    from dpuforge._api.quantize import Analysis, LayerAnalysis, analyze, quantize
    from dpuforge._api.ultralytics import as_yolo
    from dpuforge._bridge.report import OutputCheck, QuantizeReport
    from dpuforge._vitis.qat import QatProcessor
    from dpuforge._vitis.torch_quantizer import torch_quantizer

__all__ = [
    "Analysis",
    "Change",
    "ClassScore",
    "Comparison",
    "CompileReport",
    "CpuPlacement",
    "Detection",
    "DpuSubgraph",
    "Error",
    "Estimate",
    "Evaluation",
    "Frame",
    "InspectedLayer",
    "Inspection",
    "Inspector",
    "LayerAnalysis",
    "LayerReport",
    "OutputCheck",
    "Port",
    "Prediction",
    "QatProcessor",
    "QuantizeReport",
    "Session",
    "SubgraphReport",
    "__version__",
    "analyze",
    "as_yolo",
    "check_custom_op",
    "compile",
    "convert",
    "deploy",
    "evaluate",
    "load_plugin",
    "quantize",
    "register_custom_op",
    "torch_quantizer",
]

_ON_A_PC = [name for name in __all__ if name not in globals()]
for _name in _ON_A_PC:
    __all__.remove(_name)

Error.__module__ = __name__  # Tracebacks show the name to catch.

# These two are PyTorch modules, so they are loaded when they are first used.
if TYPE_CHECKING:
    from dpuforge._torch.quant_model import QuantModel as QuantModel
    from dpuforge._torch.trainable import TrainableModel as TrainableModel
else:

    def __getattr__(name: str) -> type:
        if _core.runtime_only and name in (*_ON_A_PC, "QuantModel", "TrainableModel"):
            raise AttributeError(
                f"dpuforge.{name} is not in a board's runtime; use the whole of dpuforge on a PC"
            )
        if name not in ("QuantModel", "TrainableModel"):
            raise AttributeError(f"module 'dpuforge' has no attribute '{name}'")
        from dpuforge._torch import quant_model, trainable

        return getattr(quant_model if name == "QuantModel" else trainable, name)
