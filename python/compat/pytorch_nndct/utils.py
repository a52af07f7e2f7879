from typing import NoReturn

from dpuforge import register_custom_op
from dpuforge_compat import refuse_attribute

__all__ = ["register_custom_op"]


def __getattr__(name: str) -> NoReturn:
    refuse_attribute(__name__, name, "profiler slim summary", "it is part of Vitis AI's pruner")
