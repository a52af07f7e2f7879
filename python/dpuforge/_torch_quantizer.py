"""The quantizer with Vitis AI's interface."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpuforge import _core, _paths
from dpuforge._calls import CallingConvention
from dpuforge._core import Error
from dpuforge._models import as_arguments

if TYPE_CHECKING:
    import torch


class torch_quantizer:  # noqa: N801 - Vitis AI's name.
    """Quantizes a module in two runs, which meet in `output_dir`.

    In "calib" mode, call `quant_model` on sample data and then `export_quant_config`; the outputs
    are the float model's. In "test" mode, `quant_model` computes exactly what the DPU will, and
    `export_xmodel` writes the quantized model.

    The arguments are Vitis AI's. The engine runs on the CPU whatever `device` is, and the result
    suits every DPUCZDX8G whatever `target` is.
    """

    def __init__(
        self,
        quant_mode: str,
        module: torch.nn.Module,
        input_args: Any = None,
        input_kwargs: Mapping[str, Any] | None = None,
        state_dict_file: _paths.Path | None = None,
        output_dir: _paths.Path = "quantize_result",
        bitwidth: int | None = None,
        mix_bit: bool = False,
        device: Any = None,
        lstm: bool = False,
        app_deploy: str = "CV",
        qat_proc: bool = False,
        custom_quant_ops: Sequence[str] | None = None,
        quant_config_file: _paths.Path | None = None,
        target: str | None = None,
        dynamo: bool = False,
    ) -> None:
        # PyTorch is needed only from here on.
        import torch

        from dpuforge._export import export
        from dpuforge._quant_model import QuantModel

        if quant_mode not in ("calib", "test"):
            raise Error(f"quant_mode must be 'calib' or 'test', not {quant_mode!r}")
        unsupported = {
            "bitwidth other than 8": bitwidth not in (None, 8),
            "mix_bit": mix_bit,
            "lstm": lstm or app_deploy != "CV",
            "qat_proc": qat_proc,
            "custom_quant_ops": custom_quant_ops,
            "quant_config_file": quant_config_file,
        }
        if given := [name for name, value in unsupported.items() if value]:
            raise Error(f"{', '.join(given)} is not supported in this release; leave it out")
        self.quant_mode = quant_mode
        self._folder = _paths.encode(output_dir, "output_dir")
        self._name = type(module).__name__
        info = _core.QuantInfo.load(self._folder) if quant_mode == "test" else None
        if state_dict_file is not None:
            _load_weights(module, state_dict_file)
        exported = export(module, as_arguments(input_args), dict(input_kwargs or {}))
        self._graph = exported.graph

        threads = torch.get_num_threads()
        self._calibrator: _core.Calibrator | None = None
        if info is None:
            self._calibrator = _core.Calibrator(self._graph, threads)
            session, run = self._calibrator.session, self._calibrator.observe
        else:
            self._graph = _core.quantize(self._graph, info)
            session = _core.Session(self._graph, "host", threads)
            run = session.run
        self._quant_model = QuantModel(run, CallingConvention(session), exported.result_spec)

    @property
    def quant_model(self) -> torch.nn.Module:
        """Stands in for the float module, at any batch size. In "calib" mode, calls calibrate."""
        return self._quant_model

    def export_quant_config(self) -> None:
        """Writes quant_info.json, from the data that `quant_model` has seen."""
        if self._calibrator is None:
            raise Error("export_quant_config needs quant_mode='calib'")
        self._calibrator.finish().save(self._folder)

    def export_xmodel(
        self,
        output_dir: _paths.Path | None = None,
        deploy_check: bool = False,
        dynamic_batch: bool = False,
    ) -> Path:
        """Writes `<class name>_int.xmodel`, by default beside quant_info.json; returns its path."""
        if self._calibrator is not None:
            raise Error(
                "export_xmodel needs quant_mode='test', after calibration has been exported"
            )
        if deploy_check:
            raise Error("deploy_check is not supported in this release; leave it out")
        folder = self._folder if output_dir is None else _paths.encode(output_dir, "output_dir")
        path = Path(os.fsdecode(folder)) / f"{self._name}_int.xmodel"
        self._graph.save(os.fsencode(path))
        return path


def _load_weights(module: torch.nn.Module, path: _paths.Path) -> None:
    import torch

    try:
        module.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:
        raise Error(f"cannot load the weights in '{path}': {error}") from error
