"""What the user is told: how close a quantized model is to the float one, and warnings."""

import json
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dpuforge import _core


@dataclass(frozen=True)
class OutputCheck:
    """`agreement` is given for integers: the share of them that equal the float model's."""

    name: str
    snr_db: float
    agreement: float | None
    is_noise: bool


@dataclass(frozen=True)
class QuantizeReport:
    """Each output's figures on `samples` of the data, and what was mended. It prints as a summary.

    `tuning` tells what came of fine-tuning, and `cause` why an output is noise. With labelled
    data, `evaluation` has the accuracy of the float model and of the quantized one.
    """

    samples: int
    outputs: list[OutputCheck]
    repairs: list[str]
    tuning: str
    cause: str
    summary: str = field(repr=False)
    evaluation: Sequence[Any] = ()

    def __str__(self) -> str:
        return self.summary


def report_of(info: _core.QuantInfo) -> QuantizeReport:
    text, summary = info.check
    fields = json.loads(text)
    fields["outputs"] = [OutputCheck(**output) for output in fields["outputs"]]
    return QuantizeReport(**fields, summary=summary.rstrip())


def show(report: QuantizeReport) -> QuantizeReport:
    """Beside the progress bars, so that a program's own output stays its own."""
    if report.summary:
        print(report, file=sys.stderr)
    return report


def warn_of(notes: Sequence[str]) -> None:
    """Each warning names the line that called into the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("dpuforge."):
        level, frame = level + 1, frame.f_back
    for note in notes:
        warnings.warn(_core.printable(note), stacklevel=level)
