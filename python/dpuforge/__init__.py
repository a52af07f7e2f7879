"""Takes a neural network to an AMD/Xilinx DPU: quantizer, compiler, simulator and runtime."""

from dpuforge._compile import CompileReport, CpuPlacement, SubgraphReport, compile
from dpuforge._core import Error
from dpuforge._core import version as __version__
from dpuforge._models import convert
from dpuforge._quantize import quantize
from dpuforge._session import Session
from dpuforge._torch_quantizer import torch_quantizer

__all__ = [
    "CompileReport",
    "CpuPlacement",
    "Error",
    "Session",
    "SubgraphReport",
    "__version__",
    "compile",
    "convert",
    "quantize",
    "torch_quantizer",
]
