"""Single layers in awkward forms: by name, a function that builds one and its input's shape."""

import torch
import torch.nn.functional as F
from helpers import Lambda
from torch import nn

MAP = (1, 6, 9, 11)


def conv(outputs=6, **options):
    return nn.Conv2d(6, outputs, options.pop("kernel", 3), **options)


def without_grad(layer, x):
    with torch.no_grad():
        return layer(x).relu_()


CASES = {
    "uneven_window": (lambda: conv(4, kernel=(2, 3), stride=(2, 1), padding=(1, 0)), MAP),
    "dilated_groups": (lambda: conv(4, dilation=(2, 3), groups=2, padding=2), MAP),
    "same_even_kernel": (lambda: conv(kernel=4, padding="same", bias=False), MAP),
    "depthwise": (lambda: conv(groups=6, stride=2), MAP),
    "channel_multiplier": (lambda: conv(12, groups=6), MAP),
    "transposed": (lambda: nn.ConvTranspose2d(6, 4, (3, 4), 2, (0, 1), (1, 0), 2), MAP),
    "transposed_depthwise": (lambda: nn.ConvTranspose2d(6, 6, 4, 3, 1, groups=6), MAP),
    "conv1d": (lambda: nn.Sequential(nn.Conv1d(6, 4, 3, 2, 1), nn.MaxPool1d(2)), (1, 6, 20)),
    "no_batch_axis": (lambda: conv(), MAP[1:]),
    "folded_norm": (lambda: nn.Sequential(conv(groups=6, bias=False), nn.BatchNorm2d(6)), MAP),
    "free_norm": (lambda: nn.Sequential(nn.BatchNorm2d(6, affine=False), conv(padding=1)), MAP),
    "shared_layer": (
        lambda: Lambda(lambda c, n, x: n(c(x)) + c(x), conv(), nn.BatchNorm2d(6)),
        MAP,
    ),
    "max_pool_ceil": (lambda: nn.MaxPool2d(2, 2, 1, ceil_mode=True), MAP),
    "average_ceil": (lambda: nn.AvgPool2d((2, 3), 3, 1, ceil_mode=True), MAP),
    "average_real_pixels": (lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False), MAP),
    "flatten_dense": (lambda: nn.Sequential(conv(), nn.Flatten(), nn.Linear(378, 3)), MAP),
    "dense_over_tokens": (lambda: nn.Sequential(nn.Linear(11, 4), nn.Softmax(1)), MAP),
    "mean": (lambda: Lambda(lambda c, x: (c(x).mean((2, 3)), c(x).sum()), conv()), MAP),
    "concat": (lambda: Lambda(lambda c, x: torch.cat((c(x), x), -3), conv(padding=1)), MAP),
    "nearest": (lambda: nn.Upsample(size=(13, 22)), MAP),
    "bilinear": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), MAP),
    "corners": (lambda: nn.Upsample(size=(5, 30), mode="bilinear", align_corners=True), MAP),
    "activations": (
        lambda: Lambda(lambda x: [f(4 * x) for f in (F.hardswish, F.relu6, F.silu, F.leaky_relu)]),
        MAP,
    ),
    "no_grad_block": (lambda: Lambda(without_grad, conv()), MAP),
    "nested_results": (
        lambda: Lambda(lambda c, x: {"a": [c(x), None], "b": (x, x, 3)}, conv()),
        MAP,
    ),
}
