"""Vitis AI's quantizer for PyTorch, on top of dpuforge."""

from typing import NoReturn

import dpuforge
from dpuforge_compat import refuse_attribute
from pytorch_nndct import apis, nn, utils
from pytorch_nndct.apis import Inspector, QatProcessor, dump_xmodel, load_vai_ops, torch_quantizer

# Scripts compare it with Vitis AI's releases, so it starts with the one whose interface this is.
__version__ = f"3.5.0+dpuforge.{dpuforge.__version__}"

__all__ = [
    "Inspector",
    "QatProcessor",
    "apis",
    "dump_xmodel",
    "load_vai_ops",
    "nn",
    "torch_quantizer",
    "utils",
]


def __getattr__(name: str) -> NoReturn:
    pruning = "IterativePruningRunner OFAPruner Pruner SparsePruner get_pruning_runner"
    refuse_attribute(__name__, name, pruning, "prune with another tool, then quantize the result")
