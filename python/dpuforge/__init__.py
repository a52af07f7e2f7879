"""Takes a neural network to an AMD/Xilinx DPU: quantizer, compiler, simulator and runtime."""

from dpuforge._check import OutputCheck, QuantizeReport
from dpuforge._check_kernel import check_custom_op
from dpuforge._compile import CompileReport, CpuPlacement, SubgraphReport, compile
from dpuforge._core import Error
from dpuforge._core import version as __version__
from dpuforge._custom import load_plugin, register_custom_op
from dpuforge._inspector import Inspection, Inspector
from dpuforge._models import convert
from dpuforge._qat import QatProcessor
from dpuforge._quantize import Analysis, LayerAnalysis, analyze, quantize
from dpuforge._session import Session
from dpuforge._torch_quantizer import torch_quantizer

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
