"""What the modules and programs that stand in for Vitis AI's share."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NoReturn, TextIO, cast

from dpuforge import Error, _core


class UnsupportedError(Error, NotImplementedError):
    """Something that Vitis AI has and this layer lacks."""

    def __init__(self, what: str, way_out: str) -> None:
        super().__init__(f"{what} is not supported by dpuforge's Vitis AI layer; {way_out}")


def refuse_attribute(owner: str, name: str, lacking: str, way_out: str) -> NoReturn:
    """For a `__getattr__`. The names in `lacking` are Vitis AI's; any other is just missing."""
    if name in lacking.split():
        raise UnsupportedError(f"{owner}.{name}", way_out)
    raise AttributeError(f"{owner} has no attribute {name!r} in dpuforge's Vitis AI layer")


def write_file(path: Path, content: bytes | str) -> None:
    _core.write_file(os.fsencode(path), content.encode() if isinstance(content, str) else content)


class _Guarded(io.TextIOBase):
    """A stream through which names from files cannot steer a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(_core.printable(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()


def exit_code_of(program: Callable[[], None]) -> int:
    output, errors = (cast(TextIO, _Guarded(stream)) for stream in (sys.stdout, sys.stderr))
    try:
        with redirect_stdout(output), redirect_stderr(errors):
            program()
    except (Error, OSError) as error:
        print(f"error: {error}", file=errors)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
