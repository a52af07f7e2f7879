"""Times that can be compared: the runs take turns, so that all meet the same noise."""

import statistics
import time
from collections.abc import Callable, Sequence


def median_milliseconds(
    runs: Sequence[Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, samples in zip(runs, times, strict=True):
            run()  # So that each starts with its own weights in the caches.
            start = clock()
            run()
            samples.append(1000 * (clock() - start))
    return [statistics.median(samples) for samples in times]


def print_table(heads: Sequence[str], rows: Sequence[Sequence[str | float]]) -> None:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    for line in lines:
        print("|", " | ".join(x if isinstance(x, str) else f"{x:.2f}" for x in line), "|")
    print()
