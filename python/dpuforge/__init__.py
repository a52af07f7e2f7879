"""Takes a neural network to an AMD/Xilinx DPU: quantizer, compiler, simulator and runtime."""

from dpuforge._api.check_kernel import check_custom_op
from dpuforge._api.compile import CompileReport, CpuPlacement, SubgraphReport, compile
from dpuforge._api.convert import convert
from dpuforge._api.custom_ops import load_plugin, register_custom_op
from dpuforge._api.inspect import Inspection, Inspector
from dpuforge._api.quantize import Analysis, LayerAnalysis, analyze, quantize
from dpuforge._api.session import Session
from dpuforge._bridge.report import OutputCheck, QuantizeReport
from dpuforge._core import Error
from dpuforge._core import version as __version__
from dpuforge._vitis.qat import QatProcessor
from dpuforge._vitis.torch_quantizer import torch_quantizer

__all__ = [
    "Analysis",
    "CompileReport",
    "CpuPlacement",
    "Error",
    "Inspection",
    "Inspector",
    "LayerAnalysis",
    "OutputCheck",
    "QatProcessor",
    "QuantizeReport",
    "Session",
    "SubgraphReport",
    "__version__",
    "analyze",
    "check_custom_op",
    "compile",
    "convert",
    "load_plugin",
    "quantize",
    "register_custom_op",
    "torch_quantizer",
]
