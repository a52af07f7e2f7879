"""Gives damaged copies of models to every reader, under caps on memory and time.

Usage: damage.py COPIES MEBIBYTES MODEL...
It prints "ran" or "refused" for each copy, and ends with a signal or a traceback at the first that
is mishandled.
"""

import contextlib
import io
import random
import re
import resource
import signal
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx

import dpuforge

PROCESSOR_SECONDS = 20  # For each copy.
EDGES = (2**24, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63))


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


def awkward(generator):
    return generator.choice(EDGES) if generator.random() < 0.4 else generator.randrange(-3, 9)


def with_awkward_number(values, generator):
    if values and generator.random() < 0.2:
        del values[-1]
    elif values:
        values[generator.randrange(len(values))] = awkward(generator)


def edited_onnx(whole, generator):
    """Still well-formed, with another attribute, extent or whole constant."""
    model = onnx.load_from_string(whole)
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    wholes = [tensor for tensor in model.graph.initializer if tensor.data_type == tensor.INT64]
    shapes = [port.type.tensor_type.shape for port in model.graph.input]
    for part in generator.choices(
        [*attributes, *wholes, *shapes, model], k=generator.randint(1, 2)
    ):
        if isinstance(part, onnx.AttributeProto):
            part.i, part.f = awkward(generator), awkward(generator)
            with_awkward_number(part.ints, generator)
        elif isinstance(part, onnx.TensorProto):
            values = onnx.numpy_helper.to_array(part).ravel().tolist()
            with_awkward_number(values, generator)
            part.raw_data = np.array(values, np.int64).tobytes()
            part.ClearField("int64_data")
            part.dims[:] = [len(values)] if part.dims or not values else []
        elif isinstance(part, onnx.TensorShapeProto):
            extents = [dim.dim_value for dim in part.dim]
            with_awkward_number(extents, generator)
            part.ClearField("dim")
            for extent in extents:
                part.dim.add(dim_value=extent)
    return model.SerializeToString()


def edited_pt2(whole, generator):
    """With another number in the program, and checksums that fit."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(whole)) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            text = old.read(name)
            if name.endswith("/model.json"):
                pattern = rb'(?<=as_int": )-?\d+|(?<=\[)-?\d+|(?<=\d, )-?\d+'
                begin, end = generator.choice([*re.finditer(pattern, text)]).span()
                text = text[:begin] + b"%d" % awkward(generator) + text[end:]
            new.writestr(name, text)
    return copy.getvalue()


def make_copy(model, seed):
    edit = {".onnx": edited_onnx, ".pt2": edited_pt2}.get(model.suffix, damaged)
    return (edit if seed % 3 else damaged)(
        model.read_bytes(), random.Random(f"{model.name} {seed}")
    )


def use(path):
    if path.suffix != ".xmodel":
        dpuforge.convert(path, None, output=(path := path.with_suffix(".xmodel")))
    with contextlib.suppress(dpuforge.Error):
        dpuforge.Session(path, "sim")
    session = dpuforge.Session(path, "host")
    session._session.run(
        [
            np.zeros(port.shape, np.float32 if "float" in port.dtype else port.dtype)
            for port in session.inputs
        ]
    )


def cap_memory(mebibytes):
    """At so much more than the process has now."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + (mebibytes << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def try_copies(model, copies, path):
    for seed in range(copies):
        print("copy", seed, "of", model.name, file=sys.stderr, flush=True)
        path.write_bytes(make_copy(model, seed))
        signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
        try:
            use(path)
            print("ran")
        except (dpuforge.Error, MemoryError):
            print("refused")


def main(copies, mebibytes, *models):
    with tempfile.TemporaryDirectory() as folder:
        cap_memory(int(mebibytes))
        for model in map(Path, models):
            try_copies(model, int(copies), Path(folder, model.name))


if __name__ == "__main__":
    main(*sys.argv[1:])
