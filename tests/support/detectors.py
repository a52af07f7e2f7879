"""Small detectors with the outputs of the real ones, and models that give fixed answers."""

import numpy as np
import torch
from helpers import Lambda
from torch import nn

import dpuforge

SIDE, CLASSES = 64, 3


class TinyYolo(nn.Module):
    """Random weights behind each family's own way of decoding."""

    def __init__(self, head):
        super().__init__()
        self.head = head
        values = {"yolov5": 2 * (5 + CLASSES), "yolox": 5 + CLASSES, "yolov8": 16 + CLASSES}[head]
        self.stem = nn.Conv2d(3, 8, 8, 8)
        self.down = nn.ModuleList(nn.Conv2d(8, 8, 2, 2) for _ in range(2))
        self.out = nn.ModuleList(nn.Conv2d(8, values, 1) for _ in range(3))
        for weights in self.parameters():
            weights.data *= 2.5
        self.bins = nn.Conv2d(4, 1, 1, bias=False)
        self.bins.weight.data = torch.arange(4.0).view(1, 4, 1, 1)

    def forward(self, x):
        maps = [self.stem(x - 0.5).relu()]
        for down in self.down:
            maps.append(down(maps[-1]).relu())
        levels = [out(x) for out, x in zip(self.out, maps, strict=True)]
        return getattr(self, self.head)(levels)

    @staticmethod
    def grid(side):
        return torch.stack(torch.meshgrid(*[torch.arange(1.0 * side)] * 2, indexing="xy"), -1)

    def yolov5(self, levels):
        rows = []
        for x in levels:
            side = x.shape[-1]
            x = x.view(1, 2, -1, side, side).permute(0, 1, 3, 4, 2).sigmoid()
            place, size, scores = x.split((2, 2, 1 + CLASSES), -1)
            place = (place * 2 - 0.5 + self.grid(side)) * (SIDE / side)
            size = (size * 2) ** 2 * torch.tensor([[9.0, 14], [15, 8]]).view(1, 2, 1, 1, 2)
            rows.append(torch.cat((place, size, scores), -1).view(1, -1, 5 + CLASSES))
        return torch.cat(rows, 1)

    def yolox(self, levels):
        joined = [torch.cat((x[:, :4], x[:, 4:].sigmoid()), 1).flatten(2) for x in levels]
        return torch.cat(joined, 2).mT

    def yolov8(self, levels):
        sides, scores = torch.cat([x.flatten(2) for x in levels], 2).split((16, CLASSES), 1)
        sides = self.bins(sides.view(1, 4, 4, -1).transpose(1, 2).softmax(1)).view(1, 4, -1)
        centres = torch.cat([self.grid(x.shape[-1]).flatten(0, 1) for x in levels]).T + 0.5
        strides = torch.cat([torch.full([x.shape[-1] ** 2], SIDE / x.shape[-1]) for x in levels])
        low, high = centres - sides[:, :2], centres + sides[:, 2:]
        return torch.cat(
            (torch.cat(((low + high) / 2, high - low), 1) * strides, scores.sigmoid()), 1
        )


def noise(height, width, seed=0):
    """Blocks of colour."""
    blocks = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3))
    return np.ascontiguousarray(blocks.repeat(8, 0).repeat(8, 1)[:height, :width], np.uint8)


def fixed(path, *outputs, size=(SIDE, SIDE), fit="stretch", **meaning):
    """Writes a model that gives the same outputs for every picture, and returns its session."""
    tensors = [torch.as_tensor(output) for output in outputs]
    model = Lambda(lambda x: tuple((y + 0 * x.sum()).to(y.dtype) for y in tensors))
    dpuforge.convert(model, torch.zeros(1, 3, *size), path, preprocessing={"fit": fit}, **meaning)
    return dpuforge.Session(path)
