"""The custom operators that this process has registered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dpuforge._bridge.calling_convention import Array

Kernel = Callable[[Sequence[Array]], list[Array]]


@dataclass(frozen=True)
class Registration:
    op_type: str
    function: Callable[..., Any]  # It takes no `ctx`.
    attrs: tuple[str, ...]
    shape_rule: Callable[..., Any] | None
    origin: tuple[str, str]
    bound: int | Callable[..., int] | None = None


REGISTRATIONS: dict[str, Registration] = {}
