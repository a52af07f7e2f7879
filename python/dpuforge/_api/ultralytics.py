"""Hands an xmodel to Ultralytics."""

from typing import Any

from dpuforge._bridge import paths


def as_yolo(model: paths.Path, backend: str = "auto", threads: int = 0) -> Any:
    """An `ultralytics.YOLO` whose `predict`, `track` and `val` run the xmodel."""
    from dpuforge._ultralytics.export import require

    require("ultralytics")
    from dpuforge._ultralytics.model import Deployed

    return Deployed(model, backend, threads)
