"""What the user says of a model's two ends."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._bridge.config import preprocessing_settings
from dpuforge._core import Error

ClassNames: TypeAlias = Sequence[str] | Mapping[int, str] | paths.Path


@dataclass(frozen=True)
class Meaning:
    outputs: str | Sequence[str] = ()
    preprocessing: Mapping[str, Any] | None = None
    task: str = ""
    head: str = ""
    class_names: ClassNames = ()
    keypoints: Sequence[int] = ()

    @property
    def ends(self) -> list[str]:
        names = self.outputs.split(",") if isinstance(self.outputs, str) else self.outputs
        if not isinstance(names, Sequence) or not all(isinstance(x, str) for x in names):
            raise Error(f"outputs must be a list of names, not {self.outputs!r}")
        return [name.strip() for name in names]

    def record_in(self, graph: _core.Graph) -> None:
        names, path = self.class_names, b""
        if isinstance(names, str | os.PathLike):
            path, names = os.fsencode(names), ()
        try:
            listed = [str(names[i]) for i in range(len(names))]
            points = [operator.index(x) for x in self.keypoints]
            _core.record_task(
                graph, str(self.task or ""), str(self.head or ""), listed, points, path
            )
        except (KeyError, TypeError):
            raise Error(
                "class_names must be a list, a dict from 0 on or a path, and keypoints a pair "
                "such as (17, 3)"
            ) from None
        if self.preprocessing is not None:
            _core.record_preprocessing(graph, preprocessing_settings(self.preprocessing))
