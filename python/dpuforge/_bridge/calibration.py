"""Calibration, in one process or in several."""

import contextlib
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tqdm import tqdm

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._bridge.calling_convention import CallingConvention
from dpuforge._core import Error

ConfigSource: TypeAlias = paths.Path | Mapping[str, Any] | None


def load_config(source: ConfigSource, keep_float: Sequence[str | type] = ()) -> _core.Config:
    """From a JSON file, or from the same as a dict."""
    if source is None or isinstance(source, Mapping):
        try:
            config = _core.Config(json.dumps(dict(source or {})))
        except TypeError as error:
            raise Error(f"the configuration is not JSON: {error}") from None
    else:
        config = _core.Config.load(paths.encode(source, "the configuration"))
    layers = [keep_float] if isinstance(keep_float, str | type) else keep_float
    names = [layer.__name__ if isinstance(layer, type) else str(layer) for layer in layers]
    return config.extended(json.dumps({"keep_float": names})) if names else config


def load_preprocessing(settings: Mapping[str, Any] | None) -> str:
    """As it is recorded, or empty."""
    if settings is None:
        return ""
    try:
        text = json.dumps(dict(settings), default=lambda array: array.tolist())
    except (AttributeError, TypeError, ValueError):
        raise Error("preprocessing must be a dict, such as {'mean': 0.5, 'std': 0.25}") from None
    return _core.preprocessing_to_record(text)


@contextlib.contextmanager
def progress_bar(activity: str) -> Iterator[Callable[[int, int], None]]:
    with tqdm(desc=activity, leave=False, disable=None, delay=0.5) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def warn_of(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(_core.printable(note), stacklevel=4)


class Calibration:
    def __init__(
        self, graph: _core.Graph, config: _core.Config, threads: int, finetune: bool = False
    ) -> None:
        self._arguments = (graph, config, threads, finetune)
        self.calibrator = _core.Calibrator(*self._arguments)
        self.convention = CallingConvention(self.calibrator.session)

    def finish(self) -> _core.QuantInfo:
        """With `torch.distributed`, every process must call this, and all get the same result."""
        with progress_bar("Fine-tuning") as progress:
            info = self._merged().finish(progress)
        warn_of(info.notes)
        return info

    def _merged(self) -> _core.Calibrator:
        group = sys.modules.get("torch.distributed")
        if group is None or not group.is_available() or not group.is_initialized():
            return self.calibrator
        merged = _core.Calibrator(*self._arguments)
        for rank in range(group.get_world_size()):  # One at a time, which bounds the memory.
            parcel = [self.calibrator.serialize() if rank == group.get_rank() else b""]
            group.broadcast_object_list(parcel, src=rank)
            merged.merge(parcel[0])
        return merged
