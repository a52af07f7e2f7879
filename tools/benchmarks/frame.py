"""The estimated frame of six networks on a B4096, with default settings.

YOLOv8n is read from $DPUFORGE_SHARED/models/yolov8n.onnx. The others have random weights, on which
no estimate depends. With --earlier, each is also quantized and compiled by another release's
program, and that file gets the same estimate. With --check, the estimate of the CPU's work at this
machine's measured costs is set against the time that the work takes here.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from PIL import Image
from torch import nn

import dpuforge

CLASSIFIER = ["--mean=0.485,0.456,0.406", "--std=0.229,0.224,0.225", "--fit=crop"]
# The side of the input, and how pictures are prepared. Without flags the model takes arrays.
NETWORKS = {
    "yolov8n": (640, ["--fit=letterbox"]),
    "resnet50": (224, CLASSIFIER),
    "deeplabv3_mobilenet_v3_large": (512, [*CLASSIFIER[:2], "--task=semantic"]),
    "vit_tiny": (224, CLASSIFIER),
    "convnext_tiny": (224, CLASSIFIER),
    "rotated_fcos": (256, []),
}
PARTS = ("preprocessing_ms", "dpu_ms", "cpu_ms", "crossings_ms", "decoding_ms")
CAMERA = (1280, 720)
ROUNDS = 10  # The quickest counts, since other work on the machine only adds time.


def printed(*command: str | Path) -> Any:
    return json.loads(subprocess.check_output([*command, "--json"], stderr=subprocess.DEVNULL))


def make_module(name: str, example: torch.Tensor) -> nn.Module:
    model: nn.Module
    if name == "rotated_fcos":
        sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
        model = importlib.import_module("cases").CASES[name]()[0]
    elif name == "vit_tiny":
        model = timm.create_model("vit_tiny_patch16_224")
    else:
        backbone = {"weights_backbone": None} if name.startswith("deeplab") else {}
        model = torchvision.models.get_model(name, **backbone)
        torch.optim.swa_utils.update_bn([torch.randn(2, *example.shape[1:])], model)
    return model.eval()


def make_source(name: str, folder: Path) -> tuple[Path, Path]:
    """The float model and its calibration data."""
    side, flags = NETWORKS[name]
    torch.manual_seed(0)
    data = folder / ("picture.png" if flags else f"{name}.npy")
    if flags:
        smooth = nn.functional.interpolate(torch.rand(1, 3, 45, 80), CAMERA[::-1], mode="bilinear")
        torchvision.utils.save_image(smooth, data)
    else:
        np.save(data, torch.randn(2, 3, side, side).numpy())
    if name == "yolov8n":
        return Path(os.environ["DPUFORGE_SHARED"], "models/yolov8n.onnx"), data
    source, example = folder / f"{name}.pt2", torch.randn(1, 3, side, side)
    if not source.exists():
        torch.export.save(torch.export.export(make_module(name, example), (example,)), source)
    return source, data


def deploy(program: str, name: str, output: Path) -> Path:
    """A file that is there already is kept."""
    if not output.exists():
        source, data = make_source(name, output.parent)
        flags = [f"--data={data}", "--target=B4096", f"--output={output}", *NETWORKS[name][1]]
        printed(program, "deploy", source, *flags, "--force")
    return output


def measured_ms(model: Path, picture: Path) -> float:
    """Of all that the CPU would do on a board but the syncs."""
    rounds = [
        printed("dpuforge-run", model, "--benchmark", "--backend=host", "--threads=1", "--count=2")
        for _ in range(3)
    ]
    stages = [[x for x in run["subgraphs"] if x["device"] == "CPU"] for run in rounds]
    session = dpuforge.Session(model, "host")
    if not picture.exists():
        return float(min(sum(x["ms"] for x in run) for run in stages))
    pixels = np.asarray(Image.open(picture))
    times = [session.predict(pixels).milliseconds for _ in range(ROUNDS)]
    around = min(x["prepare"] for x in times) + min(x["decode"] for x in times)
    if dpuforge._core.decodes_cells(session._session):
        return float(around)
    return float(around + min(sum(x["ms"] for x in run[1:]) for run in stages))


def check(models: dict[str, Path], folder: Path) -> None:
    board = folder / "this_machine.json"
    costs = printed("dpuforge-run", "--self_test", "--backend=sim")
    # Here there are no jobs to start, and no caches to sync.
    costs |= {"mb_per_s_to_device": 1e9, "mb_per_s_from_device": 1e9}
    costs["cases"][0]["microseconds"] = 1
    board.write_text(json.dumps(costs))
    print(
        "\n| Network | Estimated here, ms | Measured here, ms | Ratio |\n| --- | --: | --: | --: |"
    )
    for name, model in models.items():
        frame = printed("dpuforge", "profile", model, f"--target={board}")["frame"]
        ours = sum(frame[part] for part in PARTS) - frame["dpu_ms"]
        real = measured_ms(model, folder / ("picture.png" if NETWORKS[name][1] else "none"))
        print(f"| {name} | {ours:.2f} | {real:.2f} | {ours / real:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    parser.add_argument("--folder", type=Path, help="keeps the models, and reuses those in it")
    parser.add_argument("--earlier", metavar="PROGRAM", help="another release's `dpuforge`")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        titles = ["Network", "Frame, ms", "Frames a second", "Preprocessing", "DPU", "CPU"]
        titles += ["Crossings", "Decoding", "DPU subgraphs"]
        titles += ["Earlier frame, ms", "Share of that"] if options.earlier else []
        print("|", " | ".join(titles), "|\n| --- |" + " --: |" * (len(titles) - 1))
        models = {}
        for name in options.networks:
            models[name] = deploy("dpuforge", name, folder / f"{name}.xmodel")
            found = printed("dpuforge", "profile", models[name])
            cells = [name, f"{found['frame_ms']:.1f}", f"{found['fps']:.1f}"]
            cells += [f"{found['frame'][part]:.1f}" for part in PARTS]
            cells += [str(len(found["dpu_subgraphs"]))]
            if options.earlier:
                earlier = deploy(options.earlier, name, folder / f"{name}.earlier.xmodel")
                before = printed("dpuforge", "profile", earlier)["frame_ms"]
                cells += [f"{before:.1f}", f"{found['frame_ms'] / before:.2f}"]
            print("|", " | ".join(cells), "|", flush=True)
        if options.check:
            check(models, folder)


if __name__ == "__main__":
    main()
