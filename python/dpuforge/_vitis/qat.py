"""Quantization-aware training, with Vitis AI's interface."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dpuforge import _core
from dpuforge._api.convert import as_arguments
from dpuforge._bridge import paths
from dpuforge._bridge.calibration import Calibration
from dpuforge._bridge.config import ConfigSource, fits, load_config
from dpuforge._core import Error
from dpuforge._vitis.output_files import Exports

if TYPE_CHECKING:
    import torch

    from dpuforge._torch.quant_model import QuantModel
    from dpuforge._torch.trainable import TrainableModel


class QatProcessor(Exports):
    """Trains an unedited, trained float model for the DPU.

    `config` and `keep_float` are as in `quantize`. A `bitwidth` below 8 applies to the weights.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        inputs: Any,
        bitwidth: int = 8,
        mix_bit: bool = False,
        device: Any = None,
        *,
        config: ConfigSource = None,
        keep_float: Sequence[str | type] = (),
    ) -> None:
        from dpuforge._torch.capture import export  # PyTorch is needed only from here on.

        if mix_bit:
            raise Error("there is no support for mix_bit; set widths for layers in `config`")
        self._config = load_config(config, keep_float)
        if bitwidth != 8:
            widths = {"tensor_quantize_config": {"weights": {"bit_width": bitwidth}}}
            self._config = self._config.extended(json.dumps(widths))
        self._config.require_dpu()
        self._name = type(model).__name__
        self._inputs = as_arguments(inputs)
        self._exported = export(model, self._inputs, {})
        self._device = device or next((x.device for x in model.parameters()), "cpu")
        self._deployed: tuple[_core.Graph, QuantModel] | None = None

    def trainable_model(
        self, calib_dir: paths.Path = "", allow_reused_module: bool = False
    ) -> TrainableModel:
        """Starts from the calibration in `calib_dir`, or else from one on its first training batch.

        A module that is used several times is always allowed; each use is trained on its own.
        """
        if calib_dir:
            info = self._load(paths.encode(calib_dir, "calib_dir"))
        else:
            calibration = Calibration(
                self._exported.graph,
                self._with_defaults(self._config),
                0,
                fixed_structure=_core.Structure(),
            )
            calibration.calibrator.observe(calibration.convention.flatten(self._inputs, {}))
            info = calibration.calibrator.finish(lambda *_: None)
        return self._trainable_type()(self._exported, info, bool(calib_dir)).to(self._device)

    def _trainable_type(self) -> type[TrainableModel]:
        from dpuforge._torch.trainable import TrainableModel

        return TrainableModel

    def to_deployable(
        self, trained_model: torch.nn.Module, output_dir: paths.Path
    ) -> torch.nn.Module:
        """Saves what was learned, and returns a module that computes it with the C++ engine."""
        import torch

        from dpuforge._torch.trainable import TrainableModel

        trained = getattr(trained_model, "module", trained_model)  # Out of a parallel wrapper.
        if not isinstance(trained, TrainableModel):
            raise Error("to_deployable takes the module that trainable_model returned")
        folder, info, state = (
            paths.encode(output_dir, "output_dir"),
            trained.quant_info(),
            io.BytesIO(),
        )
        torch.save(trained.state_dict(), state)
        _core.write_file(os.path.join(folder, b"deployable.pth"), state.getvalue())
        info.save(os.path.join(folder, b"test"))
        info.save(folder)
        return self.deployable_model(output_dir)

    def deployable_model(
        self, src_dir: paths.Path, used_for_xmodel: bool = False
    ) -> torch.nn.Module:
        """Loads what `to_deployable` saved."""
        from dpuforge._torch.quant_model import stand_in

        self._folder = paths.encode(src_dir, "src_dir")
        graph = _core.quantize(self._exported.graph, self._load(self._folder))
        self._deployed = (graph, stand_in(graph, self._exported))
        return self._deployed[1]

    def _load(self, folder: bytes) -> _core.QuantInfo:
        """A processor that was given no settings takes those of the calibration."""
        info = _core.QuantInfo.load(folder)
        if not fits(self._config, info.config):
            raise Error(
                f"the calibration in '{os.fsdecode(folder)}' was made with the settings "
                f"{info.config.json}, not {self._config.json}; give both the same bitwidth, config "
                "and keep_float, or call trainable_model() without calib_dir"
            )
        info.config.require_dpu()
        return info

    def _quantized(self, caller: str) -> tuple[_core.Graph, QuantModel]:
        if self._deployed is None:
            raise Error(f"{caller} needs to_deployable or deployable_model first")
        return self._deployed
