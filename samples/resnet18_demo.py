"""Takes pretrained ResNet-18 from PyTorch to KV260 machine code, and classifies photographs."""

import argparse
from pathlib import Path

import timm
import torch
from skimage import data
from timm.data import ImageNetInfo
from torchvision.transforms import v2

import dpuforge

MODEL = "resnet18.a1_in1k"
CROPS_PER_PHOTOGRAPH = 8


def load_photographs() -> dict[str, torch.Tensor]:
    """Those that ship with scikit-image, normalised as the model expects."""
    pictures = {
        "cat": data.chelsea(),
        "coffee": data.coffee(),
        "motorcycle": data.stereo_motorcycle()[0],
        "rocket": data.rocket(),
        "astronaut": data.astronaut(),
    }
    normalise = v2.Compose(
        [
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    return {name: normalise(picture) for name, picture in pictures.items()}


def describe(logits: torch.Tensor) -> str:
    probability, index = logits.softmax(0).max(0)
    name = ImageNetInfo().index_to_description(int(index)).split(",")[0]
    return f"{name} ({probability:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("demo"))
    folder = parser.parse_args().output_dir
    quantized, compiled = folder / "resnet18_int.xmodel", folder / "resnet18_kv260.xmodel"

    model = timm.create_model(MODEL, pretrained=True).eval()
    photographs = load_photographs()

    # A real project calibrates on a few hundred pictures like those that it will see.
    torch.manual_seed(0)
    crop = v2.RandomResizedCrop(224, scale=(0.3, 1.0))
    batches = [
        (torch.stack([crop(photo) for _ in range(CROPS_PER_PHOTOGRAPH)]),)
        for photo in photographs.values()
    ]
    dpuforge.quantize(model, batches, output=quantized)
    print(dpuforge.compile(quantized, target="kv260", output=compiled))

    centre = v2.Compose([v2.Resize(256), v2.CenterCrop(224)])
    inputs = torch.stack([centre(photo) for photo in photographs.values()])
    with torch.no_grad():
        exact = model(inputs)
    simulated = torch.from_numpy(dpuforge.Session(compiled, backend="sim")(inputs))

    print(f"\n{'Photograph':<12}{'PyTorch, float':<32}DPU machine code, simulated")
    for name, left, right in zip(photographs, exact, simulated, strict=True):
        print(f"{name:<12}{describe(left):<32}{describe(right)}")
    print(f"\nWrote {compiled}")


if __name__ == "__main__":
    main()
