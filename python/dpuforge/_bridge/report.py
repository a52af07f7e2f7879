"""How close a quantized model's outputs are to the float ones."""

import json
import sys
from dataclasses import dataclass, field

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

    `tuning` tells what came of fine-tuning, and `cause` why an output is noise.
    """

    samples: int
    outputs: list[OutputCheck]
    repairs: list[str]
    tuning: str
    cause: str
    summary: str = field(repr=False)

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
