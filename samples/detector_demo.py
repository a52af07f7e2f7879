"""Takes a pretrained detector from PyTorch to KV260 machine code, and draws what it finds.

The detector is Facebook's DETR, which is under the Apache licence. Its ResNet-50 runs on the DPU,
and its transformer stays on the CPU.
"""

import argparse
from pathlib import Path

import torch
from PIL import Image
from skimage import data
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

import dpuforge

MODEL = "facebook/detr-resnet-50"
HEIGHT, WIDTH = 320, 448
PREPROCESSING = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Detector(nn.Module):
    """Gives boxes in the input's pixels and their scores, which is the head "boxes"."""

    def __init__(self) -> None:
        super().__init__()
        self.detr = DetrForObjectDetection.from_pretrained(MODEL)

    def forward(self, picture: Tensor) -> dict[str, Tensor]:
        found = self.detr(picture)
        size = torch.tensor([WIDTH, HEIGHT] * 2)
        boxes = box_convert(found.pred_boxes, "cxcywh", "xyxy") * size
        return {"boxes": boxes, "scores": found.logits.softmax(-1)[..., :-1]}


def save_photographs(folder: Path) -> list[Path]:
    """Those that ship with scikit-image. A real project has a few hundred of its own."""
    pictures = {
        "astronaut": data.astronaut(),
        "cat": data.chelsea(),
        "coffee": data.coffee(),
        "motorcycle": data.stereo_motorcycle()[0],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in pictures.items():
        Image.fromarray(picture).save(folder / f"{name}.png")
    return [folder / f"{name}.png" for name in pictures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("demo"))
    folder = parser.parse_args().output_dir
    photographs = save_photographs(folder / "photographs")
    model = Detector().eval()

    report = dpuforge.deploy(
        model,
        data=folder / "photographs",
        example_inputs=torch.zeros(1, 3, HEIGHT, WIDTH),
        target="kv260",
        output=folder / "detr_kv260.xmodel",
        keep_float=["DetrEncoder", "DetrDecoder", "DetrMLPPredictionHead", "Linear"],
        preprocessing=PREPROCESSING,
        head="boxes",
        class_names=model.detr.config.id2label,
    )
    print(f"Wrote {report.output}, with {report.dpu_subgraphs[0].instructions} DPU instructions")

    session = dpuforge.Session(report.output, backend="sim", threads=0)
    for path in photographs:
        prediction = session.predict(path, confidence=0.8)
        prediction.draw(path, folder / path.name)
        print(f"{folder / path.name}\n{prediction}")


if __name__ == "__main__":
    main()
