"""Times the `host` backend against PyTorch's float model: one thread, one picture, taking turns."""

import argparse
import copy
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision

import dpuforge
from dpuforge import _core


def median_milliseconds(runs: list[Callable[[], object]], rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, samples in zip(runs, times, strict=True):
            run()  # So that each starts with its own weights in the caches.
            start = time.perf_counter()
            run()
            samples.append(1000 * (time.perf_counter() - start))
    return [statistics.median(samples) for samples in times]


def compare(name: str, folder: Path, rounds: int) -> None:
    model = torchvision.models.get_model(name).eval()
    picture = torch.randn(1, 3, 224, 224)
    dpuforge.quantize(model, [(picture,)], output=folder / "int.xmodel")
    dpuforge.compile(folder / "int.xmodel", target="kv260", output=folder / "kv260.xmodel")
    session = dpuforge.Session(folder / "kv260.xmodel", backend="host", threads=1)
    model_last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    picture_last = picture.contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        ours, plain, last = median_milliseconds(
            [lambda: session(picture), lambda: model(picture), lambda: model_last(picture_last)],
            rounds,
        )
    print(f"| {name} | {ours:.1f} | {plain:.1f} | {last:.1f} | {ours / min(plain, last):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "resnet50", "mobilenet_v2"])
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__}; kernels: {_core.fast_kernel_set()}\n")
    print(
        "| Network | `host`, ms | PyTorch, ms | PyTorch channels-last, ms | Ratio to the faster |"
    )
    print("| --- | --: | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            compare(name, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
