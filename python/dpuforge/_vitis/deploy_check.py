"""Writes each layer's tensors as Vitis AI does, for comparison with a board's."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dpuforge import _core
from dpuforge._bridge.calling_convention import Array

_MAX_NAME = 200  # Of the 255 bytes that a file's name may have.


def file_stem(name: str) -> str:
    """A tensor's name in letters, digits and underscores."""
    return re.sub("[^0-9A-Za-z]", "_", name)[-_MAX_NAME:]


class _Dump:
    """An int8 tensor gives NAME_fix.bin, and its values NAME.bin unless a float tensor has that."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stems: dict[str, str] = {}
        self._taken: set[str] = set()
        self.shapes: list[str] = []

    def write(self, name: str, content: bytes) -> None:
        _core.write_file(os.fsencode(self._folder / name), content)

    def add(self, tensor: str, values: Array, position: int | None) -> None:
        name = tensor if position is None else tensor.removesuffix("_fix")
        is_new = name not in self._stems
        if is_new:
            stem = file_stem(name)
            while {stem, f"{stem}_fix"} & self._taken:
                stem += "_"
            self._taken |= {stem, f"{stem}_fix"}
            self._stems[name] = stem
            self.shapes.append(f"{list(values.shape)}: {name}\n")
        if position is not None:
            self.write(f"{self._stems[name]}_fix.bin", values.tobytes())
        if is_new or position is None:
            reals = np.ldexp(values.astype(np.float32), -(position or 0))
            self.write(f"{self._stems[name]}.bin", reals.tobytes())


def dump_tensors(graph: _core.Graph, inputs: Sequence[Array], folder: Path) -> None:
    """Runs the first sample of `inputs`, into `folder`/deploy_check_data_int/<the graph's name>."""
    sample = [
        array if list(array.shape) == port.shape else array[:1]
        for array, (*_, port) in zip(inputs, _core.ports(graph)[0], strict=True)
    ]
    dump = _Dump(folder / "deploy_check_data_int" / file_stem(_core.graph_record(graph)[0]))
    _core.trace_tensors(graph, sample, dump.add)
    dump.write("shape.txt", "".join(dump.shapes).encode())
