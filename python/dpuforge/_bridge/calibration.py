"""Calibration, in one process or in several."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

from dpuforge import _core
from dpuforge._bridge.calling_convention import CallingConvention
from dpuforge._bridge.report import warn_of


@contextlib.contextmanager
def progress_bar(activity: str) -> Iterator[Callable[[int, int], None]]:
    with tqdm(desc=activity, leave=False, disable=None, delay=0.5) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


class Calibration:
    def __init__(
        self,
        graph: _core.Graph,
        config: _core.Config,
        threads: int,
        finetune: bool = False,
        fixed_structure: _core.Structure | None = None,
    ) -> None:
        self._arguments = (graph, config, threads, finetune, fixed_structure)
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
