import sys

from dpuforge.nn import DeQuantStub, QuantStub
from pytorch_nndct.nn import modules
from pytorch_nndct.nn.modules import functional

__all__ = ["DeQuantStub", "QuantStub", "functional", "modules"]

sys.modules[f"{__name__}.functional"] = functional  # Scripts import it by both paths.
