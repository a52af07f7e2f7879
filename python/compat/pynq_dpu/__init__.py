"""DPU-PYNQ's `DpuOverlay`. Where PYNQ has no device, it programs no logic."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import vart
import xir
from dpuforge import Error
from dpuforge._bridge import paths
from vitis_ai_library import GraphRunner

__all__ = ["DpuOverlay"]

_CONVERSIONS = {"fix2float", "float2fix", "fix"}


def _pynq_overlay() -> type | None:
    try:
        import pynq
    except ImportError:
        return None
    overlay: type = pynq.Overlay
    return overlay if pynq.Device.devices else None


_PYNQ_OVERLAY = _pynq_overlay()
if TYPE_CHECKING:
    _Base = Any
else:
    _Base = _PYNQ_OVERLAY or object


def _find_bitstream(name: paths.Path) -> Path:
    """AMD's package keeps its designs in its own folder."""
    folders = [Path(), *(Path(x, "pynq_dpu", sub) for x in sys.path for sub in ("", "overlays"))]
    for folder in folders:
        if (folder / name).is_file():
            return (folder / name).absolute()
    raise FileNotFoundError(
        f"there is no '{os.fspath(name)}' here or in a folder pynq_dpu on Python's path; give its "
        "whole path, or install AMD's pynq-dpu, which brings the stock design"
    )


def _only_converts(subgraph: xir.Subgraph) -> bool:
    return all(op.get_type() in _CONVERSIONS for op in subgraph.get_ops())


class DpuOverlay(_Base):  # type: ignore[misc]
    """Loads a DPU design. After `load_model`, `runner` runs that model and `graph` describes it."""

    def __init__(
        self,
        bitfile_name: paths.Path,
        dtbo: paths.Path | None = None,
        download: bool = True,
        ignore_version: bool = False,
        device: Any = None,
    ) -> None:
        paths.encode(bitfile_name, "the bitstream")
        self.graph: xir.Graph | None = None
        self.runner: vart.Runner | None = None
        self.runtime = "vart"
        if _PYNQ_OVERLAY is None:
            self.bitfile_name = os.fspath(bitfile_name)
            return
        bitstream = _find_bitstream(bitfile_name)
        xclbin = bitstream.with_suffix(".xclbin")
        if not xclbin.is_file():
            raise FileNotFoundError(f"the design needs '{xclbin}' beside its bitstream")
        super().__init__(
            str(bitstream),
            dtbo=dtbo,
            download=download,
            ignore_version=ignore_version,
            device=device,
        )
        os.environ["XLNX_VART_FIRMWARE"] = str(xclbin)

    def download(self, *args: Any, **kwargs: Any) -> None:
        """Programs the logic, after which a model has to be loaded again."""
        self.graph = self.runner = None
        if _PYNQ_OVERLAY is not None:
            super().download(*args, **kwargs)

    def load_model(self, model: paths.Path, *, dpu_only: bool = False) -> None:
        """If the model computes on the CPU too, `runner` runs all of it, and gives float32.

        Otherwise, or with `dpu_only`, it runs the one DPU subgraph, as AMD's does.
        """
        graph = xir.Graph.deserialize(model)
        children = graph.get_root_subgraph().toposort_child_subgraph()
        on_dpu, on_cpu = (
            [child for child in children if child.get_attrs().get("device") == device]
            for device in ("DPU", "CPU")
        )
        if not on_dpu:
            raise Error(f"'{os.fspath(model)}' has no DPU subgraph; compile it with --target=pynq")
        if dpu_only and len(on_dpu) > 1:
            raise Error(f"'{os.fspath(model)}' has {len(on_dpu)} DPU subgraphs; leave out dpu_only")
        self.graph = self.runner = None  # The device may have no room for two models.
        if len(on_dpu) == 1 and (dpu_only or all(map(_only_converts, on_cpu))):
            self.runner = vart.Runner.create_runner(on_dpu[0], "run")
        else:
            self.runner = GraphRunner.create_graph_runner(graph)
        self.graph = graph
