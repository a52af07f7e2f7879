"""Opens the sessions behind the runners. A script cannot name a backend, so the environment may."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable

from dpuforge import _core, load_plugin
from dpuforge._api import custom_ops
from dpuforge._bridge.registrations import Kernel

_IGNORED = {
    "XLNX_ENABLE_DUMP": "--dump_dir",
    "XLNX_ENABLE_DEBUG_MODE": "--verify",
    "XLNX_SHOW_DPU_COUNTER": "--benchmark",
}


def open_session(
    graph: _core.Graph,
    find_kernel: Callable[[_core.CustomCall], Kernel | None],
    backend: str | None = None,
) -> _core.Session:
    for name, flag in _IGNORED.items():
        if os.environ.get(name, "0") not in ("", "0"):
            warnings.warn(f"{name} is not supported; use `dpuforge-run {flag}`", stacklevel=4)
    for path in filter(None, os.environ.get("DPUFORGE_PLUGINS", "").split(os.pathsep)):
        load_plugin(path)
    token = custom_ops.KERNEL_SOURCE.set(find_kernel)
    try:
        return _core.Session(graph, backend or os.environ.get("DPUFORGE_BACKEND") or "auto", 0)
    finally:
        custom_ops.KERNEL_SOURCE.reset(token)
