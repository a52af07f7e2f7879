"""The files that Vitis AI's quantizers write of a quantized model."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._bridge.report import QuantizeReport, report_of, show
from dpuforge._core import Error

if TYPE_CHECKING:
    from dpuforge._torch.quant_model import QuantModel


class Exports(ABC):
    """Each method writes `<class name>_int.*`, by default beside quant_info.json."""

    _name: str
    _folder: bytes
    _config: _core.Config
    _info: _core.QuantInfo | None = None

    @abstractmethod
    def _quantized(self, caller: str) -> tuple[_core.Graph, QuantModel]: ...

    def _with_defaults(self, config: _core.Config) -> _core.Config:
        """What a new calibration is made with."""
        return config

    @property
    def report(self) -> QuantizeReport:
        """What the calibration measured. It has no figures after training or editing."""
        if self._info is None:
            raise Error("there is no report until the calibration has been exported")
        return report_of(self._info)

    def _path(self, output_dir: paths.Path | None, extension: str) -> Path:
        folder = self._folder if output_dir is None else paths.encode(output_dir, "output_dir")
        return Path(os.fsdecode(folder)) / f"{self._name}_int{extension}"

    def export_xmodel(
        self,
        output_dir: paths.Path | None = None,
        deploy_check: bool = False,
        dynamic_batch: bool = False,
        *,
        force: bool = False,
    ) -> Path:
        """With `deploy_check`, also each layer's tensors for the last input.

        A model with an output that is mostly noise is an error, unless `force` is set.
        """
        graph, model = self._quantized("export_xmodel")
        self._config.require_dpu()
        if self._info is not None:
            show(self.report)
            if not force:
                self._info.require_signal()
        path = self._path(output_dir, ".xmodel")
        if deploy_check:
            if not model.last_inputs:
                raise Error("deploy_check needs an input; call the quantized model on one first")
            from dpuforge._vitis.deploy_check import dump_tensors

            dump_tensors(graph, model.last_inputs, path.parent)
        graph.save(os.fsencode(path))
        return path

    def export_onnx_model(
        self,
        output_dir: paths.Path | None = None,
        verbose: bool = False,
        dynamic_batch: bool = False,
        opset_version: int | None = None,
        native_onnx: bool = True,
        dump_layers: bool = False,
        check_model: bool = False,
        opt_graph: bool = False,
    ) -> Path:
        """With QuantizeLinear and DequantizeLinear, which round ties to even; the DPU rounds up."""
        from dpuforge._torch.writers import to_onnx

        if not native_onnx or dump_layers:
            raise Error("native_onnx=False and dump_layers are not supported; export an xmodel")
        opset = opset_version or json.loads(self._config.json).get("onnx_opset_version")
        content = to_onnx(self._quantized("export_onnx_model")[0], dynamic_batch, opset)
        path = self._path(output_dir, ".onnx")
        _core.write_file(os.fsencode(path), content)
        return path

    def export_torch_script(
        self, output_dir: paths.Path | None = None, verbose: bool = False
    ) -> Any:
        """Returns the script, which takes and returns the tensors without their nesting."""
        from dpuforge._torch.writers import to_torch_script

        script, content = to_torch_script(self._quantized("export_torch_script")[0])
        _core.write_file(os.fsencode(self._path(output_dir, ".pt")), content)
        return script
