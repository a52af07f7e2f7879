"""Trains a small MobileNet on Fashion-MNIST in float, then for the DPU, and compiles it.

The data is Zalando Research's, from Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import dpuforge

BATCH = 128


def load(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    def read(kind: str, header: int) -> Tensor:
        content = gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    return read("images-idx3", 16).view(-1, 1, 28, 28) / 128 - 1, read("labels-idx1", 8).long()


def network() -> nn.Module:
    def unit(inputs: int, outputs: int, kernel: int, stride: int, groups: int) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        return [conv, nn.BatchNorm2d(outputs), nn.ReLU6()]

    layers = unit(1, 16, 3, 2, 1)
    for inputs, outputs, stride in [(16, 32, 2), (32, 48, 1), (48, 96, 2)]:
        layers += unit(inputs, inputs, 3, stride, inputs) + unit(inputs, outputs, 1, 1, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, 10))


def train(model: nn.Module, groups: Any, data: tuple[Tensor, Tensor], epochs: int) -> None:
    optimizer = torch.optim.Adam(groups)
    batches = torch.cat([torch.randperm(len(data[0])) for _ in range(epochs)]).split(BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    model.train()
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(data[0][batch]), data[1][batch]).backward()
        optimizer.step()
        schedule.step()
    model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--output_dir", type=Path, default="build/fashion_mnist")
    args = parser.parse_args()
    folder, training, (pictures, labels) = (
        args.output_dir,
        load(args.data, "train"),
        load(args.data, "t10k"),
    )

    @torch.no_grad()
    def report(name: str, run: Callable[[Tensor], Any]) -> None:
        scores = torch.cat([torch.as_tensor(run(batch)) for batch in pictures.split(500)])
        print(f"{name}: {100 * (scores.argmax(1) == labels).float().mean():.2f}%", flush=True)

    torch.manual_seed(0)
    model = network()
    train(model, [{"params": model.parameters(), "lr": 1e-2}], training, epochs=3)
    report("Float", model)

    quantizer = dpuforge.torch_quantizer("calib", model, pictures[:1], output_dir=folder / "calib")
    quantizer.quantize(quantizer.quant_model, (training[0][:500],))
    report("Calibrated", quantizer.quant_model)

    processor = dpuforge.QatProcessor(model, pictures[:1])
    trainable = processor.trainable_model(folder / "calib")
    groups = [
        {"params": trainable.non_quantizer_parameters(), "lr": 3e-4},
        {"params": trainable.quantizer_parameters(), "lr": 3e-3},
    ]
    train(trainable, groups, training, epochs=1)
    processor.to_deployable(trainable, folder)
    dpuforge.compile(processor.export_xmodel(), "kv260", folder / "kv260.xmodel")
    report("Trained and compiled", dpuforge.Session(folder / "kv260.xmodel", "host"))


if __name__ == "__main__":
    main()
