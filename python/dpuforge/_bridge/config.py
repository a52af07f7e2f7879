"""The quantizer's settings on their way to the C++ core."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from dpuforge import _core
from dpuforge._bridge import paths
from dpuforge._core import Error

ConfigSource: TypeAlias = paths.Path | Mapping[str, Any] | None


def load_config(source: ConfigSource, keep_float: Sequence[str | type] = ()) -> _core.Config:
    """From a JSON file, or from the same as a dict."""
    if source is None or isinstance(source, Mapping):
        try:
            config = _core.Config(json.dumps(dict(source or {})))
        except TypeError as error:
            raise Error(f"the configuration is not JSON: {error}") from None
    else:
        config = _core.Config.load(paths.encode(source, "the configuration"))
    layers = [keep_float] if isinstance(keep_float, str | type) else keep_float
    names = [layer.__name__ if isinstance(layer, type) else str(layer) for layer in layers]
    return config.extended(json.dumps({"keep_float": names})) if names else config


def fits(given: _core.Config, calibrated: _core.Config) -> bool:
    """Whether a calibration has the `given` settings, if there are any.

    The drop-in layer adds `join_outputs` by itself, so that counts only if it is given.
    """
    wanted, found = json.loads(given.json), json.loads(calibrated.json)
    if "join_outputs" not in wanted:
        found.pop("join_outputs", None)
    return not wanted or bool(wanted == found)


def preprocessing_settings(settings: Mapping[str, Any]) -> str:
    try:
        return json.dumps(dict(settings), default=lambda array: array.tolist())
    except (AttributeError, TypeError, ValueError):
        raise Error("preprocessing must be a dict, such as {'mean': 0.5, 'std': 0.25}") from None


def load_preprocessing(settings: Mapping[str, Any] | None) -> str:
    """As it is recorded, or empty."""
    return (
        "" if settings is None else _core.preprocessing_to_record(preprocessing_settings(settings))
    )
