"""Deploys a stereo network whose cost volume is a custom operator, first in Python, then in C++."""

import argparse
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import dpuforge

DISPARITIES = 8


@dpuforge.register_custom_op("cost_volume", attrs_list=["disparities"])
def cost_volume(ctx: Any, left: Tensor, right: Tensor, disparities: int) -> Tensor:
    """For each disparity d, how well a pixel matches the one d columns to its left in `right`."""
    width = left.shape[-1]
    shifted = (F.pad(right, (d, 0))[..., :width] for d in range(disparities))
    return torch.stack([(left * other).mean(1) for other in shifted], 1)


class Stereo(nn.Module):
    """Takes the left and right grey pictures as two channels."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, 1, 1)
        )
        self.refine = nn.Sequential(
            nn.Conv2d(DISPARITIES, 16, 3, 1, 1), nn.ReLU(), nn.Conv2d(16, 1, 3, 1, 1)
        )

    def forward(self, pair: Tensor) -> Tensor:
        left, right = (self.features(picture) for picture in pair.split(1, dim=1))
        disparity: Tensor = self.refine(cost_volume(left, right, DISPARITIES))
        return disparity


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("build/custom_op"))
    folder = parser.parse_args().output_dir
    quantized, compiled = folder / "stereo_int.xmodel", folder / "stereo_kv260.xmodel"

    torch.manual_seed(0)
    pairs = torch.randn(9, 2, 64, 96)
    dpuforge.quantize(Stereo(), [(pairs[1:],)], output=quantized)

    # This warns that there is no C++ kernel yet. Python runs the model all the same.
    print(dpuforge.compile(quantized, target="kv260", output=compiled))
    in_python = dpuforge.Session(compiled)(pairs[:1])

    # `dpuforge new-op MODEL cost_volume` starts a project like the one in this folder.
    build = folder / "plugin"
    subprocess.run(["cmake", "-S", Path(__file__).parent, "-B", build], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    plugin = build / "libcost_volume.so"
    error = dpuforge.check_custom_op(compiled, "cost_volume", plugin)
    print(f"The kernel is within {error:.1e} of its PyTorch definition")

    np.save(folder / "pair.npy", pairs[:1].numpy())
    options = [f"--plugin={plugin}", f"--output_dir={folder}"]
    subprocess.run(["dpuforge-run", compiled, folder / "pair.npy", *options], check=True)
    same = np.mean(np.load(folder / "output.npy") == in_python)
    print(f"dpuforge-run and Python agree on {same:.1%} of the pixels")


if __name__ == "__main__":
    main()
