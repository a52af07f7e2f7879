"""Between the arrays that a script hands to a runner and the tensors of its model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import xir
from dpuforge import Error, _core
from dpuforge._bridge.calling_convention import Array


def numpy_type(tensor: xir.Tensor) -> np.dtype[Any]:
    return np.dtype("bool" if tensor.dtype == "uint1" else tensor.dtype.removeprefix("x"))


if TYPE_CHECKING:
    _Array = np.ndarray[Any, np.dtype[Any]]
else:
    _Array = np.ndarray  # Before NumPy 1.22 it takes no parameters.


class TensorBuffer(_Array):
    """An array that knows its tensor. Being one gives it Python's buffer protocol."""

    _tensor: xir.Tensor

    @staticmethod
    def of(tensor: xir.Tensor, values: Array | None = None) -> TensorBuffer:
        if values is None:
            values = np.zeros(tensor.dims, numpy_type(tensor))
        buffer = values.reshape(tensor.dims).view(TensorBuffer)
        buffer._tensor = tensor
        return buffer

    def get_tensor(self) -> xir.Tensor:
        return self._tensor


def _check(tensor: xir.Tensor, array: Array) -> None:
    types = {numpy_type(tensor).name, *(["float32"] if tensor.dtype == "xint8" else [])}
    if array.dtype.name not in types:
        raise Error(
            f"the array for '{tensor.name}' is {array.dtype}, not {' or '.join(sorted(types))}"
        )
    elements = tensor.get_element_num()
    is_batch = array.ndim > 1 and tensor.dims[0] == 1 and array.size == len(array) * elements > 0
    if array.size != elements and not is_batch:
        raise Error(
            f"the array for '{tensor.name}' has shape {list(array.shape)}, not {tensor.dims}"
        )
    sample = array.shape[1:] if is_batch else array.shape
    given, wanted = ([n for n in shape if n != 1] for shape in (sample, tensor.dims))
    if given != wanted and sorted(given) == sorted(wanted):
        raise Error(
            f"the array for '{tensor.name}' has shape {list(array.shape)}, not {tensor.dims}; a "
            "runner's maps are NHWC, so transpose it, or reshape it if its values are in that order"
        )


def read_input(tensor: xir.Tensor, value: Any) -> Array:
    """Samples in the tensor's type and shape, along a new first axis."""
    array = np.asarray(value)
    _check(tensor, array)
    array = np.require(array, array.dtype.name, ["C", "A"])
    if array.dtype != numpy_type(tensor):
        array = _core.quantize_values(array, tensor.get_attr("fix_point"), tensor.name)
    return array.reshape(-1, *tensor.dims)


def writable_output(tensor: xir.Tensor, value: Any) -> Array:
    if not isinstance(value, np.ndarray) or not value.flags.writeable:
        raise Error(
            f"the output '{tensor.name}' is filled in place, so it needs a writable NumPy array"
        )
    _check(tensor, value)
    return value


def dequantize(tensor: xir.Tensor, values: Array) -> Array:
    if tensor.dtype != "xint8":
        return values
    return values * np.float32(2.0 ** -tensor.get_attr("fix_point"))


def store_output(tensor: xir.Tensor, results: Array, target: Array) -> None:
    values = results if target.dtype == results.dtype else dequantize(tensor, results)
    target[...] = values.reshape(target.shape)
