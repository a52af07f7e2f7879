"""The quantizer, with the defaults, files and names in which Vitis AI differs from dpuforge."""

import inspect
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch

import dpuforge
from dpuforge import Error, Inspector, _core
from dpuforge._bridge import paths
from dpuforge_compat import UnsupportedError, write_file

__all__ = ["Inspector", "QatProcessor", "dump_xmodel", "load_vai_ops", "torch_quantizer"]

_DEFAULT_FOLDER = "quantize_result"
_LISTING_HEAD = (
    b"# The layers that dpuforge sees. These names go in a configuration's layer_name.\n"
)


def _joining_outputs(config: _core.Config) -> _core.Config:
    """Vitis AI keeps a head's last concatenation on the DPU, and boards' scripts count on that."""
    settings = json.loads(config.json)
    if "join_outputs" in settings or settings.get("target_device", "DPU") != "DPU":
        return config
    return config.extended('{"join_outputs": true}')


class torch_quantizer(dpuforge.torch_quantizer):  # noqa: N801 - Vitis AI's name.
    """As in Vitis AI, an export goes to ./quantize_result unless it is given a folder itself."""

    latest: ClassVar["torch_quantizer | None"] = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("qat_proc"):
            return super().__new__(cls)
        given = inspect.signature(dpuforge.torch_quantizer).bind(*args, **kwargs)
        given.apply_defaults()
        return _OlderQatProcessor(**given.arguments)

    def __init__(self, quant_mode: str | int, *args: Any, **kwargs: Any) -> None:
        old_names: dict[str | int, str] = {1: "calib", 2: "test"}
        super().__init__(old_names.get(quant_mode, str(quant_mode)), *args, **kwargs)
        self._list_layers()
        torch_quantizer.latest = self

    def _with_defaults(self, config: _core.Config) -> _core.Config:
        return _joining_outputs(config)

    @property
    def deploy_model(self) -> torch.nn.Module:
        """The module that computes what the DPU will."""
        return self._quantized("deploy_model")[1]

    def _list_layers(self) -> None:
        path = Path(os.fsdecode(self._folder)) / f"{self._name}.py"
        if path.exists() and not path.read_bytes().startswith(_LISTING_HEAD):
            return  # It may be the user's own source.
        layers = json.loads(_core.outline(self._exported.graph).json())["layers"]
        rows = (f"{x['name']}: {x['type']} {x['shape']} {x['source']}" for x in layers)
        lines = (f"# {' '.join(row.split())}\n" for row in rows)
        write_file(path, _LISTING_HEAD + "".join(lines).encode())

    def _path(self, output_dir: paths.Path | None, extension: str) -> Path:
        return super()._path(_DEFAULT_FOLDER if output_dir is None else output_dir, extension)

    export_traced_torch_script = dpuforge.torch_quantizer.export_torch_script

    def test(self, run_fn: Callable[..., Any], run_args: Sequence[Any]) -> Any:
        """Returns `run_fn(*run_args)`, with `quant_model` in "test" mode."""
        if self.quant_mode != "test":
            self._start_test(_core.QuantInfo.load(self._folder))
        return run_fn(*run_args)

    def deploy(
        self,
        run_fn: Callable[..., Any],
        run_args: Sequence[Any],
        fmt: str = "xmodel",
        *,
        force: bool = False,
    ) -> None:
        """`test`, then the export as "xmodel", "onnx" or "torch_script", to `output_dir`."""
        folder = os.fsdecode(self._folder)
        exports: dict[str, Callable[[], Any]] = {
            "xmodel": lambda: self.export_xmodel(folder, force=force),
            "onnx": lambda: self.export_onnx_model(folder),
            "torch_script": lambda: self.export_torch_script(folder),
        }
        if fmt not in exports:
            raise Error(f"fmt must be one of {', '.join(exports)}, not {fmt!r}")
        self.test(run_fn, run_args)
        exports[fmt]()


class TrainableModel(dpuforge.TrainableModel):
    def freeze_bn_stats(self) -> None:
        """BatchNorm is folded from the start, so there is nothing left to do."""

    freeze_bn = fuse_conv_bn = freeze_bn_stats


class QatProcessor(dpuforge.QatProcessor):
    _trained: dpuforge.TrainableModel | None = None

    convert_to_deployable = dpuforge.QatProcessor.to_deployable
    export_traced_torch_script = dpuforge.QatProcessor.export_torch_script

    def _trainable_type(self) -> type[TrainableModel]:
        return TrainableModel

    def _with_defaults(self, config: _core.Config) -> _core.Config:
        return _joining_outputs(config)

    def quant_model(self) -> dpuforge.TrainableModel:
        """The module to train. Every call gives the same one."""
        if self._trained is None:
            self._trained = self.trainable_model()
        return self._trained


class _OlderQatProcessor:
    """What `torch_quantizer(..., qat_proc=True)` gives: train `quant_model`, then `deploy` it."""

    def __init__(
        self, module: torch.nn.Module, input_args: Any, output_dir: paths.Path, **others: Any
    ) -> None:
        for name in (
            "input_kwargs",
            "state_dict_file",
            "lstm",
            "custom_quant_ops",
            "preprocessing",
        ):
            if others[name]:
                raise UnsupportedError(f"{name} with qat_proc", "use QatProcessor")
        self._folder = output_dir
        self._processor = QatProcessor(
            module,
            input_args,
            others["bitwidth"] or 8,
            others["mix_bit"],
            config=others["quant_config_file"],
            keep_float=others["keep_float"],
        )
        self.quant_model = self._processor.quant_model()

    def deploy(
        self, model: torch.nn.Module, mix_bit: bool = False, output_dir: paths.Path | None = None
    ) -> None:
        if mix_bit:
            raise UnsupportedError("mix_bit", "set widths for layers in quant_config_file")
        self._processor.to_deployable(model, self._folder if output_dir is None else output_dir)

    @property
    def deploy_model(self) -> torch.nn.Module:
        return self._processor._quantized("deploy_model")[1]

    def export_xmodel(
        self, output_dir: paths.Path = _DEFAULT_FOLDER, deploy_check: bool = False
    ) -> Path:
        return self._processor.export_xmodel(output_dir, deploy_check)


def dump_xmodel(
    output_dir: paths.Path = _DEFAULT_FOLDER, deploy_check: bool = False, app_deploy: str = "CV"
) -> None:
    """`export_xmodel` of the quantizer that was made last."""
    if app_deploy != "CV":
        raise UnsupportedError(
            f"app_deploy={app_deploy!r}", "recurrent layers need no special mode"
        )
    if torch_quantizer.latest is None:
        raise Error("dump_xmodel needs a torch_quantizer in 'test' mode; make one first")
    torch_quantizer.latest.export_xmodel(output_dir, deploy_check)


def load_vai_ops() -> None:
    """There is nothing to load, since dpuforge's ONNX files have only standard ops."""
