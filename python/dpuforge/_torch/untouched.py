"""Puts back whatever a module's own code changes in it, such as a cache that `forward` fills."""

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch

Undo: TypeAlias = Callable[[], None]

_LIBRARIES = {*sys.stdlib_module_names, "dpuforge", "numpy", "torch"}


def _is_users(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] not in _LIBRARIES


def _items(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [part for pair in container.items() for part in pair]
    return list(container)


def _keep_items(container: Any) -> Undo:
    saved = _items(container)

    def undo() -> None:
        if list(map(id, _items(container))) == list(map(id, saved)):
            return
        container.clear()
        if isinstance(container, dict):
            for key, value in zip(saved[::2], saved[1::2], strict=True):
                container[key] = value
        else:
            (container.update if isinstance(container, set) else container.extend)(saved)

    return undo


def _keep_tensor(tensor: torch.Tensor) -> Undo:
    memory, values, learns = tensor.data, tensor.detach().clone(), tensor.requires_grad

    def undo() -> None:
        if not (memory.equal(values) or memory.allclose(values, 0, 0, equal_nan=True)):
            memory.copy_(values)
        if not tensor.is_set_to(memory):
            tensor.data = memory
        if tensor.requires_grad != learns:
            tensor.requires_grad = learns

    return undo


def _keep_array(array: Any) -> Undo:
    values = array.copy()
    return lambda: np.copyto(array, values)


def _keep_class(kind: type) -> Undo:
    saved = dict(vars(kind))

    def undo() -> None:
        for name in vars(kind).keys() - saved.keys():
            delattr(kind, name)
        for name, value in saved.items():
            if name not in vars(kind) or vars(kind)[name] is not value:
                setattr(kind, name, value)

    return undo


def _keep_memo(function: Any) -> Undo:
    """`lru_cache` cannot forget single entries."""
    misses = function.cache_info().misses
    return lambda: function.cache_clear() if function.cache_info().misses != misses else None


def _inspect(item: Any) -> tuple[Undo | None, list[Any]]:
    """How to restore the item itself, and what it holds."""
    kind = type(item)
    if issubclass(kind, dict | list | set | deque):
        return _keep_items(item), _items(item)
    if issubclass(kind, tuple):
        return None, list(item)
    if issubclass(kind, torch.Tensor):
        plain = kind in (torch.Tensor, torch.nn.Parameter) and item.layout == torch.strided
        return _keep_tensor(item) if plain and not (item.is_meta or item.is_quantized) else None, []
    if kind is np.ndarray:
        return _keep_array(item) if item.flags.writeable else None, []
    if issubclass(kind, type):
        own = _is_users(item)
        return (_keep_class(item), [*vars(item).values(), *item.__bases__]) if own else (None, [])
    if kind in (staticmethod, classmethod):
        return None, [item.__func__]
    if kind is functools._lru_cache_wrapper:
        return _keep_memo(item), []
    if kind is FunctionType and _is_users(item):
        named = (item.__globals__.get(name) for name in item.__code__.co_names)
        caches = (dict, FunctionType, functools._lru_cache_wrapper)
        return None, [value for value in named if type(value) in caches]
    if issubclass(kind, torch.nn.Module | SimpleNamespace) or (
        _is_users(kind) and not issubclass(kind, ModuleType)
    ):
        return None, [getattr(item, "__dict__", None), kind]
    return None, []


@contextlib.contextmanager
def untouched(module: torch.nn.Module) -> Iterator[None]:
    """Afterwards the module has the same attributes, containers and tensor values as before."""
    undos: list[Undo] = []
    seen: dict[int, Any] = {}
    waiting: list[Any] = [module]
    while waiting:
        item = waiting.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            undo, held = _inspect(item)
            undos += [undo] if undo else []
            waiting += held
    try:
        yield
    finally:
        for step in undos:
            step()
