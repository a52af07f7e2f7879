"""Opens the sessions behind the runners. A script cannot name a backend, so the environment may."""

import os
from collections.abc import Callable

from dpuforge import _core, _custom, load_plugin


def open_session(
    graph: _core.Graph,
    find_kernel: Callable[[_core.CustomCall], _custom.Kernel | None],
    backend: str | None = None,
) -> _core.Session:
    for path in filter(None, os.environ.get("DPUFORGE_PLUGINS", "").split(os.pathsep)):
        load_plugin(path)
    token = _custom.KERNEL_SOURCE.set(find_kernel)
    try:
        return _core.Session(graph, backend or os.environ.get("DPUFORGE_BACKEND") or "auto", 0)
    finally:
        _custom.KERNEL_SOURCE.reset(token)
