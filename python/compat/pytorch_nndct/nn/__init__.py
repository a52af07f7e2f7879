from dpuforge.nn import DeQuantStub, QuantStub
from pytorch_nndct.nn import modules

__all__ = ["DeQuantStub", "QuantStub", "modules"]
