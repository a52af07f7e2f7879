"""The quantizer with Vitis AI's interface."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dpuforge import _core
from dpuforge._api.convert import as_arguments
from dpuforge._bridge import paths
from dpuforge._bridge.calibration import Calibration
from dpuforge._bridge.config import ConfigSource, fits, load_config, load_preprocessing
from dpuforge._bridge.report import QuantizeReport
from dpuforge._core import Error
from dpuforge._vitis.output_files import Exports

if TYPE_CHECKING:
    import torch

    from dpuforge._torch.quant_model import QuantModel


class torch_quantizer(Exports):  # noqa: N801 - Vitis AI's name.
    """Quantizes a module in two runs, which meet in `output_dir`.

    In "calib" mode, call `quant_model` on sample data and then `export_quant_config`; the outputs
    are the float model's. In "test" mode, `quant_model` computes exactly what the DPU will, and
    `export_xmodel` writes the quantized model.

    The arguments are Vitis AI's. The engine runs on the CPU whatever `device` is, and the result
    suits every DPUCZDX8G whatever `target` is. `keep_float` lists names or types of layers that
    stay on the CPU. `preprocessing` tells the runner how pictures became the inputs. "test" mode
    takes both, and the configuration, from the calibration.
    """

    def __init__(
        self,
        quant_mode: str,
        module: torch.nn.Module,
        input_args: Any = None,
        input_kwargs: Mapping[str, Any] | None = None,
        state_dict_file: paths.Path | None = None,
        output_dir: paths.Path = "quantize_result",
        bitwidth: int | None = None,
        mix_bit: bool = False,
        device: Any = None,
        lstm: bool = False,
        app_deploy: str = "CV",
        qat_proc: bool = False,
        custom_quant_ops: Sequence[str] | None = None,
        quant_config_file: ConfigSource = None,
        target: str | None = None,
        dynamo: bool = False,
        *,
        keep_float: Sequence[str | type] = (),
        preprocessing: Mapping[str, Any] | None = None,
    ) -> None:
        from dpuforge._torch.capture import export  # PyTorch is needed only from here on.

        if quant_mode not in ("calib", "test"):
            raise Error(f"quant_mode must be 'calib' or 'test', not {quant_mode!r}")
        refused = {
            "mix_bit; set widths for layers in quant_config_file": mix_bit,
            "lstm; recurrent layers need no special mode": lstm or app_deploy != "CV",
            "qat_proc; use dpuforge.QatProcessor": qat_proc,
            "custom_quant_ops; only what the DPU computes is quantized": custom_quant_ops,
        }
        for text, given in refused.items():
            if given:
                raise Error(f"there is no support for {text}")
        self.quant_mode = quant_mode
        self._folder = paths.encode(output_dir, "output_dir")
        self._name = type(module).__name__
        self._config = load_config(quant_config_file, keep_float)
        self._preprocessing = load_preprocessing(preprocessing)
        if bitwidth not in (None, 8):
            if quant_config_file is not None:
                raise Error("give bitwidth or quant_config_file, and set 'bit_width' in the file")
            self._config = self._config.extended(
                json.dumps({"overall_quantize_config": {"bit_width": bitwidth}})
            )
        self._info = _core.QuantInfo.load(self._folder) if quant_mode == "test" else None
        if self._info is not None and not fits(self._config, self._info.config):
            raise Error("the calibration was made with another configuration; run calib mode again")
        self._config = self._with_defaults(self._config)
        if self._info is not None and self._preprocessing:
            self._record_preprocessing(self._info)
        if state_dict_file is not None:
            _load_weights(module, state_dict_file)
        self._exported = export(module, as_arguments(input_args), dict(input_kwargs or {}))
        self._calibration: Calibration | None = None
        if self._info is None:
            self._start_calibration(finetune=False)
        else:
            self._start_test(self._info)

    def _record_preprocessing(self, info: _core.QuantInfo) -> None:
        if info.preprocessing and self._preprocessing != _core.recorded_preprocessing(info):
            raise Error(
                f"the calibration was made with the preprocessing {info.preprocessing}; leave "
                "`preprocessing` out, or run calib mode again"
            )
        info.preprocessing = self._preprocessing

    def _finish(self, calibration: Calibration) -> None:
        self._info = calibration.finish()
        self._info.preprocessing = self._preprocessing
        self._info.save(self._folder)

    def _start_calibration(self, finetune: bool) -> None:
        import torch

        from dpuforge._torch.quant_model import QuantModel

        earlier = self._calibration
        self._calibration = calibration = Calibration(
            self._exported.graph, self._config, torch.get_num_threads(), finetune
        )
        if earlier is None:
            self._quant_model = QuantModel(
                calibration.calibrator.observe, calibration.convention, self._exported
            )
        self._quant_model.run = calibration.calibrator.observe

    def _start_test(self, info: _core.QuantInfo) -> None:
        from dpuforge._torch.quant_model import stand_in

        self._graph = _core.quantize(self._exported.graph, info)
        self._info, self._config = info, info.config
        model = stand_in(self._graph, self._exported)
        if self._calibration is None:
            self._quant_model = model
        self._quant_model.run = model.run  # The user may hold the module already.
        self.quant_mode = "test"

    def _quantized(self, caller: str) -> tuple[_core.Graph, QuantModel]:
        if self.quant_mode != "test":
            raise Error(f"{caller} needs quant_mode='test', after calibration has been exported")
        return self._graph, self._quant_model

    def _calibrating(self, caller: str) -> Calibration:
        if self._calibration is None or self.quant_mode != "calib":
            raise Error(f"{caller} needs quant_mode='calib'")
        return self._calibration

    @property
    def quant_model(self) -> torch.nn.Module:
        """Stands in for the float module, at any batch size. In "calib" mode, calls calibrate."""
        return self._quant_model

    def export_quant_config(self) -> QuantizeReport:
        """Writes quant_info.json. With `torch.distributed`, every process must call it."""
        calibration = self._calibrating("export_quant_config")
        if self._info is not None and self._info.is_tuned:
            self._info.save(self._folder)
        else:
            self._finish(calibration)
        return self.report

    def fast_finetune(self, run_fn: Callable[..., Any], run_args: Sequence[Any] = ()) -> None:
        """Calibrates and tunes on what `run_fn(*run_args)` feeds to `quant_model`; saves both.

        The parameters are tuned to those positions, so later calls no longer calibrate.
        """
        self._calibrating("fast_finetune")
        self._start_calibration(finetune=True)
        run_fn(*run_args)
        calibration = self._calibrating("fast_finetune")
        self._finish(calibration)
        self._quant_model.run = calibration.calibrator.session.run

    def load_ft_param(self) -> None:
        """Tuned parameters are loaded with the calibration; this checks that it is a tuned one."""
        if self._info is None or not self._info.is_tuned:
            raise Error("the calibration has no tuned parameters; call fast_finetune in calib mode")

    def quantize(
        self,
        run_fn: Callable[..., Any],
        run_args: Sequence[Any],
        ft_run_args: Sequence[Any] | None = None,
    ) -> None:
        """Calibrates, or with `ft_run_args` tunes, and goes on in "test" mode."""
        if ft_run_args is not None:
            self.fast_finetune(run_fn, ft_run_args)
        else:
            run_fn(*run_args)
            self.export_quant_config()
        self._start_test(_core.QuantInfo.load(self._folder))


def _load_weights(module: torch.nn.Module, path: paths.Path) -> None:
    import torch

    try:
        module.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:
        raise Error(f"cannot load the weights in '{path}': {error}") from error
