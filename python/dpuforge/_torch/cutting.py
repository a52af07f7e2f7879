"""Ends a module at some of its submodules, so that the code after them is never exported."""

import contextlib
import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils import _pytree as pytree

from dpuforge._core import Error


class _Reached(BaseException):
    """Not an Exception, which the model's own code might catch."""


def are_submodules(model: torch.nn.Module, names: Sequence[str]) -> bool:
    known = {name for name, _ in model.named_modules(remove_duplicate=False)}
    return bool(names) and all(name and name in known for name in names)


def count_calls(model: torch.nn.Module, names: Sequence[str]) -> Counter[str]:
    """The counter fills as the model runs. The caller removes the hooks."""
    calls: Counter[str] = Counter()
    for name in names:
        model.get_submodule(name).register_forward_hook(lambda *_, name=name: calls.update([name]))
    return calls


def end_at(model: torch.nn.Module, names: Sequence[str], calls: Counter[str]) -> None:
    """The model then gives a dict of their results, with a list for one that it calls again."""
    for name in names:
        if not calls[name]:
            raise Error(f"the model never calls '{name}', so it cannot end there")
    results: dict[str, list[Any]] = {}

    def keep(name: str, module: Any, args: Any, result: Any) -> None:
        copied = pytree.tree_map_only(torch.Tensor, torch.clone, result)
        results[name].append(copied)
        if all(len(results[other]) == calls[other] for other in names):
            raise _Reached

    forward = model.forward

    @functools.wraps(forward)
    def cut(*args: Any, **kwargs: Any) -> Any:
        results.update({name: [] for name in names})
        # The tracer does not leave the modules that an exception passes through.
        entered = getattr(getattr(get_proxy_mode(), "tracer", None), "module_stack", {})
        depth = len(entered)
        with contextlib.suppress(_Reached):
            forward(*args, **kwargs)
        while len(entered) > depth:
            entered.popitem()
        ends = {name: kept[0] if len(kept) == 1 else kept for name, kept in results.items()}
        return ends if len(ends) > 1 else ends[names[0]]

    for name in set(names):
        model.get_submodule(name).register_forward_hook(functools.partial(keep, name))
    model.forward = cut


def note_finished(model: torch.nn.Module) -> list[str]:
    """The list fills with the names of the children with weights that have run to their end."""
    finished: list[str] = []
    for name, child in model.named_children():
        if next(child.parameters(), None) is not None and not isinstance(
            child, torch.jit.ScriptModule
        ):
            child.register_forward_hook(lambda *_, name=name: finished.append(name))
    return finished
