"""Named tuples and dataclasses, which `torch.export` can save only if each type is registered."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from torch.utils import _pytree as pytree


@dataclasses.dataclass
class _Record:
    """Stands in for a dataclass."""

    kind: Any
    fields: dict[str, Any]


class _TupleRecord(_Record):
    """Stands in for a named tuple."""


def _register(record: type[_Record], name: str) -> None:
    pytree.register_pytree_node(
        record,
        lambda x: (list(x.fields.values()), (x.kind, tuple(x.fields))),
        lambda values, context: record(context[0], dict(zip(context[1], values, strict=True))),
        serialized_type_name=name,  # frontend/pt2/trees.cc reads it, and the field names.
        to_dumpable_context=lambda context: json.dumps(context[1]),
        from_dumpable_context=lambda text: (None, tuple(json.loads(text))),
        flatten_with_keys_fn=lambda x: (
            [(pytree.MappingKey(key), value) for key, value in x.fields.items()],
            (x.kind, tuple(x.fields)),
        ),
    )


_register(_Record, "dpuforge.dataclass")
_register(_TupleRecord, "dpuforge.named_tuple")


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_make")


def to_records(tree: Any) -> Any:
    def convert(value: Any) -> Any:
        if _is_named_tuple(value):
            fields = dict(zip(value._fields, value, strict=True))
            return _TupleRecord(type(value), to_records(fields))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return _Record(type(value), to_records(fields))
        return value

    return pytree.tree_map(convert, tree, is_leaf=_is_named_tuple)


def from_records(tree: Any) -> Any:
    def convert(value: Any) -> Any:
        if not isinstance(value, _Record):
            return value
        fields = from_records(value.fields)
        if isinstance(value, _TupleRecord):
            return value.kind._make(fields.values())
        result = object.__new__(value.kind)  # Its `__post_init__` has had its effect already.
        for name, field in fields.items():
            object.__setattr__(result, name, field)
        return result

    return pytree.tree_map(convert, tree, is_leaf=lambda value: isinstance(value, _Record))


def spec_with_records(spec: pytree.TreeSpec) -> pytree.TreeSpec:
    return pytree.tree_structure(to_records(pytree.tree_unflatten([0] * spec.num_leaves, spec)))


def nest(leaves: Sequence[Any], spec: pytree.TreeSpec) -> Any:
    """A result with the user's own types."""
    return from_records(pytree.tree_unflatten(leaves, spec))
