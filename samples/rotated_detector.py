"""Takes a rotated-box detector from PyTorch to drawn boxes, without an edit or a plugin.

It is an FCOS head on MobileNetV3, with GroupNorm, in-place arithmetic, `meshgrid` and box decoding
inside the model. The weights are random, so the boxes mean nothing.
"""

import argparse
import math
import subprocess
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn
from torchvision.utils import save_image

import dpuforge

CLASSES = 3
WIDTH = 64


class RotatedDetector(nn.Module):
    LEVELS = ((3, 24), (8, 48), (11, 96))  # A block of the backbone, and its channels.

    def __init__(self) -> None:
        super().__init__()
        self.backbone = torchvision.models.mobilenet_v3_small().features[:12]
        self.lateral = nn.ModuleList(nn.Conv2d(count, WIDTH, 1) for _, count in self.LEVELS)
        self.head = nn.Sequential(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1),
            nn.GroupNorm(8, WIDTH),
            nn.ReLU(inplace=True),
            nn.Conv2d(WIDTH, CLASSES + 5, 3, padding=1),
        )

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor]:
        maps = [picture]
        for block in self.backbone:
            maps.append(block(maps[-1]))
        levels = [
            conv(maps[block + 1])
            for conv, (block, _) in zip(self.lateral, self.LEVELS, strict=True)
        ]
        for fine in (1, 0):
            levels[fine] += F.interpolate(levels[fine + 1], scale_factor=2)
        decoded = [decode(self.head(x), picture.shape[-1] // x.shape[-1]) for x in levels]
        return torch.cat([x[0] for x in decoded], 1), torch.cat([x[1] for x in decoded], 1)


def decode(raw: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """Boxes as (x, y, width, height, angle), and class scores, for each cell of one level."""
    rows, columns = torch.meshgrid(*map(torch.arange, raw.shape[2:]), indexing="ij")
    centres = torch.stack((columns, rows), -1).flatten(0, 1).float() + 0.5
    logits, offsets, sizes, angles = raw.flatten(2).mT.split_with_sizes([CLASSES, 2, 2, 1], -1)
    sizes = sizes.exp().clamp_(max=32).mul_(stride)
    boxes = torch.cat(((centres + offsets) * stride, sizes, angles.tanh() * math.pi / 2), -1)
    return boxes, logits.sigmoid()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("build/rotated_detector"))
    folder = parser.parse_args().output_dir
    quantized, compiled = folder / "detector_int.xmodel", folder / "detector_kv260.xmodel"

    torch.manual_seed(0)
    pictures = F.interpolate(torch.randn(9, 3, 32, 32), size=256, mode="bilinear")
    model = RotatedDetector()
    torch.optim.swa_utils.update_bn([pictures], model)  # Stands in for training.

    scaling = {"mean": 0.5, "std": 0.25}
    dpuforge.quantize(
        model.eval(), [(pictures[1:],)], quantized, task="obb", head="boxes", preprocessing=scaling
    )
    print(dpuforge.compile(quantized, target="kv260", output=compiled))

    save_image(pictures[0] * 0.25 + 0.5, folder / "picture.png")
    options = ["--backend=sim", "--confidence=0.6", "--max_detections=5", f"--draw={folder}/drawn"]
    subprocess.run(["dpuforge-run", compiled, folder / "picture.png", *options], check=True)

    with torch.no_grad():
        exact = model(pictures[:1])[1].numpy()
    error = abs(dpuforge.Session(compiled, "sim")(pictures[:1])[1] - exact).mean()
    print(f"Scores differ from PyTorch's float ones by {error:.3f} on average")


if __name__ == "__main__":
    main()
