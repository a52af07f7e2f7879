"""Times the `host` backend against PyTorch's float model: one thread, one picture, taking turns."""

import argparse
import copy
import runpy
import tempfile
import time
from pathlib import Path

import torch
import torchvision
from host_timing import median_milliseconds, print_table

import dpuforge
from dpuforge import _core

CASES = runpy.run_path(str(Path(__file__).parents[2] / "tests/support/cases.py"))["CASES"]


def compare(name: str, folder: Path, rounds: int) -> list[str | float]:
    if name in CASES:
        model, (picture,) = CASES[name]()
    else:
        model, picture = torchvision.models.get_model(name).eval(), torch.randn(1, 3, 224, 224)
    dpuforge.convert(model, (picture,), output=folder / "float.xmodel")
    dpuforge.quantize(folder / "float.xmodel", [(picture,)], output=folder / "int.xmodel")
    dpuforge.compile(folder / "int.xmodel", target="kv260", output=folder / "kv260.xmodel")
    session = dpuforge.Session(folder / "kv260.xmodel", backend="host", threads=1)
    float_session = dpuforge.Session(folder / "float.xmodel", threads=1)
    model_last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    picture_last = picture.contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        ours, floats, plain, last = median_milliseconds(
            [
                lambda: session(picture),
                lambda: float_session(picture),
                lambda: model(picture),
                lambda: model_last(picture_last),
            ],
            rounds,
            time.process_time,
        )
    return [name, ours, floats, min(plain, last), ours / min(plain, last)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["resnet18", "resnet50", "mobilenet_v2", "rotated_fcos"]
    )
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__}; kernels: {_core.fast_kernel_set()}\n")
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(name, Path(folder), arguments.rounds) for name in arguments.models]
    print_table(
        ["Network", "`host`, ms", "Float xmodel, ms", "PyTorch, ms", "`host` over PyTorch"], rows
    )


if __name__ == "__main__":
    main()
