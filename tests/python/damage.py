"""Gives damaged copies of models to every reader, under caps on memory and time.

Usage: damage.py COPIES MODEL...   It ends with a signal or a traceback if one is mishandled.
"""

import contextlib
import random
import re
import resource
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np

import dpuforge

MEMORY_BYTES = 4 << 30
PROCESSOR_SECONDS = 60  # For each copy.


def damaged(whole, generator):
    """Most of a file is weights, where damage changes only numbers. So most hits are near names."""
    if generator.random() < 0.2:
        return whole[: generator.randrange(len(whole))]
    copy, names = bytearray(whole), [name.end() for name in re.finditer(rb"[a-z_]{5,}", whole)]
    for _ in range(generator.choice([1, 1, 3])):
        at = generator.choice(names) + generator.randrange(12)
        if generator.random() < 0.3 or at >= len(copy):
            at = generator.randrange(len(copy))
        copy[at] = generator.choice([0, 0x7F, 0xFF, *(copy[at] ^ 1 << bit for bit in range(8))])
    return copy


def use(path):
    if path.suffix != ".xmodel":
        dpuforge.convert(path, None, output=(path := path.with_suffix(".xmodel")))
    with contextlib.suppress(dpuforge.Error):
        dpuforge.Session(path, "sim")
    session = dpuforge.Session(path, "host")
    session(*(np.zeros(port.shape, port.dtype) for port in session.inputs))


def main(copies, *models):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    with tempfile.TemporaryDirectory() as folder:
        for model in map(Path, models):
            whole, path, refused = model.read_bytes(), Path(folder, model.name), 0
            for seed in range(int(copies)):
                print(model.name, "copy", seed, file=sys.stderr, flush=True)
                path.write_bytes(damaged(whole, random.Random(f"{model.name} {seed}")))
                signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
                try:
                    use(path)
                except (dpuforge.Error, MemoryError):
                    refused += 1
            print(model.name, "refused", refused, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
