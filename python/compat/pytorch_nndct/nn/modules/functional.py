"""Functions as modules. Vitis AI's training needs them; dpuforge takes the functions as well."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class Functional(torch.nn.Module):
    function: Callable[..., Any]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return type(self).function(*args, **kwargs)


class AddScalar(Functional):
    function = torch.add


class Cat(Functional):
    function = torch.cat


class Clamp(Functional):
    function = torch.clamp


class Interpolate(Functional):
    function = F.interpolate


class Matmul(Functional):
    function = torch.matmul


class Max(Functional):
    function = torch.max


class Mean(Functional):
    function = torch.mean


class Mul(Functional):
    function = torch.mul


class Pad(Functional):
    function = F.pad


class Sqrt(Functional):
    function = torch.sqrt


class Sum(Functional):
    function = torch.sum


class Transpose(Functional):
    function = torch.transpose


class Upsample(Functional):
    function = F.interpolate


class Add(Functional):
    def forward(self, input: Tensor, other: Tensor | float, alpha: float = 1) -> Tensor:
        return torch.add(input, other, alpha=alpha)


class Sub(Functional):
    def forward(self, input: Tensor, other: Tensor | float, alpha: float = 1) -> Tensor:
        return torch.sub(input, other, alpha=alpha)


class Softmax(Functional):
    def forward(self, input: Tensor, dim: int | None = None, dtype: Any = None) -> Tensor:
        return F.softmax(input, dim, dtype=dtype)


class Const(Functional):
    value: Tensor

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.register_buffer("value", torch.as_tensor(value))

    def forward(self) -> Tensor:
        return self.value
