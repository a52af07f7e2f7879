"""Vitis AI's `xir`, for reading models."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NoReturn

from dpuforge import Error, _core
from dpuforge._bridge import paths
from dpuforge_compat import UnsupportedError, refuse_attribute, write_file

__all__ = ["Graph", "Op", "Subgraph", "Tensor"]

_NO_EDITING = "graphs can be read but not built or changed, so change the source model"
_EDITS = """clone create_child_subgraph create_const_op create_op infer_shape merge_children
    remove_op replace_input_ops set_attr set_attrs set_input_ops set_name"""


def __getattr__(name: str) -> NoReturn:
    refuse_attribute("xir", name, "DataType GraphTemplate OpTemplate", _NO_EDITING)


class _Named:
    def __init__(self, name: str, attrs: dict[str, Any]) -> None:
        self._name = name
        self._attrs = attrs

    def get_name(self) -> str:
        return self._name

    def has_attr(self, name: str) -> bool:
        return name in self._attrs

    def get_attr(self, name: str) -> Any:
        if name not in self._attrs:
            raise Error(f"{self!r} has no attribute '{name}', only {sorted(self._attrs)}")
        return self._attrs[name]

    def get_attrs(self) -> dict[str, Any]:
        return dict(self._attrs)

    def __getattr__(self, name: str) -> NoReturn:
        refuse_attribute(f"xir.{type(self).__name__}", name, _EDITS, _NO_EDITING)

    def __repr__(self) -> str:
        return f"<xir.{type(self).__name__} {self._name!r}>"


class Tensor(_Named):
    def __init__(self, producer: Op, record: Any) -> None:
        name, self._dims, dtype, self._bytes, attrs = record
        super().__init__(name, attrs)
        self.producer = producer
        self.dtype: str = dtype
        self.ndim = len(self._dims)

    @property
    def name(self) -> str:
        return self._name

    @property
    def dims(self) -> list[int]:
        return list(self._dims)

    def get_element_num(self) -> int:
        return math.prod(self.dims)

    def get_data_size(self) -> int:
        return int(self._bytes)


def _by_name(tensors: Iterable[Tensor]) -> list[Tensor]:
    return sorted(set(tensors), key=Tensor.get_name)


class Op(_Named):
    def __init__(self, graph: Graph, record: Any) -> None:
        name, op_type, args, attrs, tensor = record
        super().__init__(name, attrs)
        self._graph = graph
        self._index = len(graph._ops)
        self._type: str = op_type
        self._args = {arg: [graph._ops[name] for name in names] for arg, names in args.items()}
        self._producers = [op for ops in self._args.values() for op in ops]
        self._users: list[Op] = []
        self._tensor = Tensor(self, tensor)
        for producer in set(self._producers):
            producer._users.append(self)

    def get_type(self) -> str:
        return self._type

    def get_graph(self) -> Graph:
        return self._graph

    def get_input_num(self, arg: str | None = None) -> int:
        return len(self._producers if arg is None else self.get_input_ops_by_name(arg))

    def get_input_ops(self) -> dict[str, list[Op]]:
        return {arg: list(ops) for arg, ops in self._args.items()}

    def get_input_ops_by_name(self, arg: str) -> list[Op]:
        return list(self._args.get(arg, ()))

    def get_input_op(self, arg: str, index: int = 0) -> Op:
        return self.get_input_ops_by_name(arg)[index]

    def get_input_tensors(self) -> list[Tensor]:
        return [op._tensor for op in self._producers]

    def get_input_tensors_by_name(self, arg: str) -> list[Tensor]:
        return [op._tensor for op in self.get_input_ops_by_name(arg)]

    def get_input_tensor(self, arg: str, index: int = 0) -> Tensor:
        return self.get_input_op(arg, index)._tensor

    def get_output_tensor(self) -> Tensor:
        return self._tensor

    def get_fanout_num(self) -> int:
        return len(self._users)

    def get_fanout_ops(self) -> list[Op]:
        return list(self._users)


class Subgraph(_Named):
    def __init__(self, graph: Graph, parent: Subgraph | None, record: Any) -> None:
        name, attrs, op_names, children = record
        super().__init__(name, attrs)
        self._graph = graph
        self._parent = parent
        self.root: Subgraph = parent.root if parent else self
        self.depth: int = parent.depth + 1 if parent else 0
        self._children = [Subgraph(graph, self, child) for child in children]
        self.is_root = parent is None
        self.is_leaf = not children
        self._owners = {op: child for child in self._children for op in child._ops}
        own = (graph._ops[name] for name in (op_names if parent else graph._ops))
        self._ops: set[Op] = {*own, *self._owners}

    def get_graph(self) -> Graph:
        return self._graph

    def get_parent(self) -> Subgraph | None:
        return self._parent

    def get_children(self) -> set[Subgraph]:
        return set(self._children)

    def get_children_num(self) -> int:
        return len(self._children)

    def is_child(self, subgraph: Subgraph) -> bool:
        return subgraph._parent is self

    def toposort_child_subgraph(self) -> list[Subgraph]:
        sorter = TopologicalSorter(dict.fromkeys(self._children, ()))
        for op in self.toposort():
            for producer in op._producers:
                child, earlier = self._owners.get(op), self._owners.get(producer)
                if child and earlier and child is not earlier:
                    sorter.add(child, earlier)
        try:
            return list(sorter.static_order())
        except CycleError:
            raise Error(f"the children of {self!r} depend on each other in a circle") from None

    def find_child_subgraph_by_op(self, op: Op) -> Subgraph | None:
        return self._owners.get(op)

    def find_child_subgraph_by_op_name(self, name: str) -> Subgraph | None:
        op = self._graph.get_op(name)
        return self._owners.get(op) if op else None

    def get_ops(self) -> set[Op]:
        return set(self._ops)

    def get_op_num(self) -> int:
        return len(self._ops)

    def has_op(self, op: Op | str) -> bool:
        return (self._graph.get_op(op) if isinstance(op, str) else op) in self._ops

    def toposort(self) -> list[Op]:
        return sorted(self._ops, key=lambda op: op._index)

    def get_tensor_producer(self, tensor: Tensor) -> Op | None:
        return tensor.producer if tensor.producer in self._ops else None

    # Vitis AI gives sets. These are sorted by name, which is also the order of a runner's tensors.
    def get_input_tensors(self) -> list[Tensor]:
        producers = (producer for op in self._ops for producer in op._producers)
        return _by_name(op._tensor for op in producers if op not in self._ops)

    def get_output_tensors(self) -> list[Tensor]:
        return _by_name(
            op._tensor for op in self._ops if not op._users or not self._ops.issuperset(op._users)
        )


class Graph(_Named):
    def __init__(self, source: _core.Graph | str) -> None:
        if not isinstance(source, _core.Graph):
            raise UnsupportedError("making an xir.Graph", "use xir.Graph.deserialize(path)")
        name, attrs, ops, root = _core.graph_record(source)
        super().__init__(name, attrs)
        self._source = source
        self._ops: dict[str, Op] = {}
        for record in ops:
            self._ops[record[0]] = Op(self, record)
        self._root = Subgraph(self, None, root)
        self._dpu_sessions: dict[int, _core.Session] = {}  # Its runners in a process share one.

    @staticmethod
    def deserialize(path: paths.Path) -> Graph:
        return Graph(_core.load_model(paths.encode(path, "the model")))

    def serialize(self, path: paths.Path) -> None:
        self._source.save(paths.encode(path, "the output"))

    def save_as_image(self, path: paths.Path, image_format: str = "svg") -> None:
        if image_format not in ("png", "svg", "gv"):
            raise UnsupportedError(f"the picture format {image_format!r}", "use png or svg")
        if _core.runtime_only:
            raise UnsupportedError(
                "drawing a graph on a board", "use the whole of dpuforge on a PC"
            )
        write_file(Path(os.fspath(path)), _core.outline(self._source).picture(image_format))

    def save_as_dot(self, path: paths.Path) -> None:
        self.save_as_image(path, "gv")

    def get_root_subgraph(self) -> Subgraph:
        return self._root

    def get_leaf_subgraph(self, op: Op) -> Subgraph:
        subgraph = self._root
        while op in subgraph._owners:
            subgraph = subgraph._owners[op]
        return subgraph

    def get_op(self, name: str) -> Op | None:
        return self._ops.get(name)

    def get_ops(self) -> set[Op]:
        return set(self._ops.values())

    def get_op_num(self) -> int:
        return len(self._ops)

    def toposort(self) -> list[Op]:
        return list(self._ops.values())

    def get_head_ops(self) -> set[Op]:
        return {op for op in self._ops.values() if not op._producers}

    def get_tail_ops(self) -> set[Op]:
        return {op for op in self._ops.values() if not op._users}

    def get_tensors(self) -> set[Tensor]:
        return {op._tensor for op in self._ops.values()}

    def get_tensor(self, name: str) -> Tensor | None:
        return next((op._tensor for op in self._ops.values() if op._tensor.name == name), None)

    def get_tensor_producer(self, tensor: Tensor) -> Op:
        return tensor.producer
