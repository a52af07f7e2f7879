"""The module that stands in for a float one."""

import dataclasses
import inspect
import io
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from dpuforge import _core
from dpuforge._bridge.calling_convention import Array, CallingConvention
from dpuforge._torch.capture import Exported
from dpuforge._torch.records import nest


class _Engine:
    """Runs a graph on the CPU, and is pickled as that graph."""

    def __init__(self, graph: _core.Graph) -> None:
        self._graph = graph
        self.session = _core.Session(graph, "host", torch.get_num_threads())

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        return self.session.run(inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Engine, (self._graph,)


@dataclasses.dataclass(frozen=True)
class _Missing:
    """In place of a float module that could not be saved or loaded."""

    _why_missing: str


class _Packed:
    """Unpickles as the float module. Only attributes come from that, so a saved model must still
    compute where the module's class is unknown or cannot be pickled."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        try:
            torch.save(self._source, file)
        except Exception as error:  # A user's class may raise anything.
            return _Missing, (f"it cannot be pickled: {error}",)
        return _unpack, (file.getvalue(),)


def _unpack(content: bytes) -> Any:
    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)
    except Exception as error:
        return _Missing(f"it cannot be loaded here: {error}")


class QuantModel(torch.nn.Module):
    """Takes and returns what the float module does, but computes with the C++ engine.

    It also has the float module's other attributes and methods, and those methods call this
    module. The layers that were quantized are hidden, since they would compute in float.
    """

    def __init__(
        self,
        run: Callable[[Sequence[Array]], list[Array]],
        convention: CallingConvention,
        exported: Exported,
    ) -> None:
        super().__init__()
        self.run = run
        self.last_inputs: list[Array] = []
        self._convention = convention
        # Evaluation loops ask `next(model.parameters())` for the device.
        self.placement = torch.nn.Parameter(torch.empty(0), requires_grad=False)
        self._exported = exported
        self.eval()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        self.last_inputs = self._convention.flatten(args, kwargs)
        arrays = self.run(self.last_inputs)
        inputs = pytree.tree_leaves((args, kwargs))
        device = next((x.device for x in inputs if isinstance(x, torch.Tensor)), "cpu")
        leaves = self._convention.leaves(arrays, lambda array: torch.from_numpy(array).to(device))
        return nest(leaves, self._exported.result_spec)

    def __getattr__(self, name: str) -> Any:
        exported: Any = self.__dict__.get("_exported")
        own = exported is None or name == "placement" or name.startswith("__")
        if not own and isinstance(exported.source, _Missing) and name not in self._modules:
            raise AttributeError(
                f"'{name}' would come from the float module, but {exported.source._why_missing}"
            )
        if own or not hasattr(exported.source, name):
            return super().__getattr__(name)
        member = getattr(exported.source, name)
        if inspect.ismethod(member) and member.__self__ is exported.source:
            return MethodType(member.__func__, self)
        if isinstance(member, torch.nn.Module) and name in exported.used_members:
            raise AttributeError(
                f"'{name}' is inside the quantized model and cannot be reached alone; call the "
                "whole model, or quantize that part and put its quant_model in its place"
            )
        return member

    def __getstate__(self) -> dict[str, Any]:
        """A calibration stays behind, so a model saved in "calib" mode only computes in float."""
        return {
            **self.__dict__,
            "run": self.run if isinstance(self.run, _Engine) else _Engine(self._exported.graph),
            "last_inputs": [],
            "_exported": dataclasses.replace(self._exported, source=_Packed(self._exported.source)),
        }

    def __copy__(self) -> "QuantModel":
        """A copy computes with the same engine, so in "calib" mode its calls calibrate too."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: Any) -> "QuantModel":
        return self.__copy__()


def stand_in(graph: _core.Graph, exported: Exported) -> QuantModel:
    engine = _Engine(graph)
    return QuantModel(engine, CallingConvention(engine.session), exported)
