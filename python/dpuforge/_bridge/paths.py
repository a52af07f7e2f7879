"""Paths on their way to the C++ core."""

from __future__ import annotations

import os
from typing import Union

from dpuforge._core import Error, require_other_file

Path = Union[str, os.PathLike[str]]


def encode(path: Path, what: str) -> bytes:
    if not isinstance(path, (str, os.PathLike)):
        raise Error(f"{what} must be a path, not {type(path).__name__}")
    return os.fsencode(path)


def encode_target(target: Path | int) -> bytes:
    """A number is a fingerprint."""
    return encode(f"{target:#018x}" if isinstance(target, int) else target, "target")


def output_path(output: Path, model: object) -> bytes:
    """`output`, unless writing it would destroy the model that it is made from."""
    path = encode(output, "output")
    if isinstance(model, (str, os.PathLike)):
        require_other_file(path, os.fsencode(model))
    return path
