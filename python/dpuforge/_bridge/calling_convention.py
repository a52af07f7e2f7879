"""Between a model's nested arguments and results, and the flat arrays of the C++ core."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpuforge import _core
from dpuforge._core import Error

Array = NDArray[Any]
Tree = dict[str, Any]  # frontend/pt2/trees.h describes it.


def to_array(value: Any, name: str) -> Array:
    """A dense array from an array or a tensor, with every floating-point type as float32."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).resolve_conj().numpy()
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"input '{name}' is not an array or a tensor: {error}") from error
    if array.dtype.kind not in "fiub":
        raise Error(f"input '{name}' must be an array or tensor of real numbers, not {array.dtype}")
    dtype = np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return np.require(array, dtype, ["C", "A"])


def _flat_tree(kind: str, ports: Sequence[_core.Port]) -> Tree:
    return {kind: [{"tensor": i} for i in range(len(ports))], "keys": [port.name for port in ports]}


def _tensor_indices(node: Tree) -> list[int]:
    if "tensor" in node or "value" in node:
        return [node["tensor"]] if "tensor" in node else []
    (kind,) = {"dict", "list", "tuple"} & node.keys()
    if kind == "dict" and len(set(node["keys"])) != len(node[kind]):
        raise ValueError("a dict has the wrong keys")
    return [index for child in node[kind] for index in _tensor_indices(child)]


def _parse(text: str, fallback: Tree) -> Tree:
    try:
        tree: Tree = json.loads(text) if text else fallback
        if _tensor_indices(tree) != _tensor_indices(fallback):
            raise ValueError("it names other tensors than the model has")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise Error(f"the model's record of its inputs or outputs is damaged: {error}") from error
    return tree


class CallingConvention:
    """How one model takes its arguments and gives its results."""

    def __init__(self, session: _core.Session) -> None:
        inputs, outputs = session.inputs, session.outputs
        self._dtypes = [port.dtype for port in outputs]
        self._parameters = _parse(session.input_tree, _flat_tree("dict", inputs))
        flat = {"tensor": 0} if len(outputs) == 1 else _flat_tree("tuple", outputs)
        self._results = _parse(session.output_tree, flat)

    def flatten(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        convert: Callable[[Any, str], Any] = to_array,
    ) -> list[Any]:
        names = self._parameters["keys"]
        given = dict(zip(names, args))
        if len(args) > len(names) or any(key in given or key not in names for key in kwargs):
            raise Error(
                f"the model takes {len(names)} inputs ({', '.join(names)}), but was given "
                f"{len(args)} by position and {list(kwargs)} by name"
            )
        arrays: dict[int, tuple[Any, str]] = {}
        self._collect(self._parameters, {**given, **kwargs}, "", arrays)
        return [convert(*arrays[index]) for index in sorted(arrays)]

    def _collect(
        self, node: Tree, value: Any, path: str, arrays: dict[int, tuple[Any, str]]
    ) -> None:
        if "tensor" in node:
            arrays[node["tensor"]] = (value, path)
        elif "value" in node:
            if not isinstance(value, (bool, int, float, str, type(None))) or value != node["value"]:
                raise Error(
                    f"input '{path}' was fixed at {node['value']!r} when the model was exported"
                )
        elif "dict" in node:
            if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
                value = {x.name: getattr(value, x.name) for x in dataclasses.fields(value)}
            for key, child in zip(node["keys"], node["dict"]):
                name = f"{path}.{key}" if path else key
                if isinstance(value, Mapping) and key in value:
                    self._collect(child, value[key], name, arrays)
                elif "value" not in child:
                    raise Error(f"input '{name}' is missing")
        else:
            children = node["tuple" if "tuple" in node else "list"]
            if not isinstance(value, (tuple, list)) or len(value) != len(children):
                raise Error(f"input '{path}' must be a sequence of {len(children)}")
            for index, (child, item) in enumerate(zip(children, value)):
                self._collect(child, item, f"{path}[{index}]", arrays)

    def leaves(self, arrays: Sequence[Array], wrap: Callable[[Array], Any]) -> list[Any]:
        """The results in order, constants included."""
        return self.tensor_leaves([wrap(array) for array in self._typed(arrays)])

    def tensor_leaves(self, tensors: Sequence[Any]) -> list[Any]:
        """The same, of results that have their final types."""
        found: list[Any] = []
        self._build(self._results, tensors, found)
        return found

    def nest(self, arrays: Sequence[Array]) -> Any:
        return self._build(self._results, self._typed(arrays), [])

    def _typed(self, arrays: Sequence[Array]) -> list[Array]:
        return [x.astype(dtype, copy=False) for x, dtype in zip(arrays, self._dtypes)]

    def _build(self, node: Tree, tensors: Sequence[Any], leaves: list[Any]) -> Any:
        if "value" in node:
            leaves.append(node["value"])
            return leaves[-1]
        if "tensor" in node:
            leaves.append(tensors[node["tensor"]])
            return leaves[-1]
        kind = next(kind for kind in ("dict", "list", "tuple") if kind in node)
        children = [self._build(child, tensors, leaves) for child in node[kind]]
        if kind == "dict":
            return dict(zip(node["keys"], children))
        return tuple(children) if kind == "tuple" else children
