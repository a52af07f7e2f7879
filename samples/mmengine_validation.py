"""Calibrates and validates a quantized model inside an unchanged MMEngine `Runner`.

A small network learns to tell faces from background, on the subset of Labeled Faces in the Wild
that scikit-image ships. The same validation loop then measures the float and the int8 model.
"""

import argparse
from pathlib import Path
from typing import Any

import skimage.data
import torch
import torch.nn.functional as F
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import dpuforge


class FaceModel(BaseModel):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.network: nn.Module = nn.Sequential(
            *(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(16 * 4 * 4, 2)),
        )

    def forward(self, pictures: Tensor, labels: Tensor, mode: str) -> Any:
        logits = self.network(pictures)
        if mode == "loss":
            return {"loss": F.cross_entropy(logits, labels)}
        return (logits.argmax(1) == labels).tolist()


class Accuracy(BaseMetric):  # type: ignore[misc]
    default_prefix = "faces"

    def process(self, data_batch: Any, data_samples: list[bool]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[bool]) -> dict[str, float]:
        return {"accuracy": sum(results) / len(results)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("build/mmengine"))
    folder = parser.parse_args().output_dir

    torch.manual_seed(0)
    pictures = torch.from_numpy(skimage.data.lfw_subset()).float()[:, None]
    labels = (torch.arange(len(pictures)) < 100).long()  # The faces come first.
    training = DataLoader(TensorDataset(pictures[::2], labels[::2]), batch_size=20, shuffle=True)
    validation = DataLoader(TensorDataset(pictures[1::2], labels[1::2]), batch_size=32)
    model = FaceModel()
    runner = Runner(
        model,
        work_dir=str(folder),
        train_dataloader=training,
        train_cfg={"by_epoch": True, "max_epochs": 10, "val_interval": 10},
        optim_wrapper={"optimizer": {"type": "Adam", "lr": 3e-3}},
        val_dataloader=validation,
        val_cfg={},
        val_evaluator={"type": Accuracy},
        default_hooks={"checkpoint": None},
        randomness={"seed": 0},
        log_level="WARNING",
    )
    runner.train()
    print(f"float: {runner.val()['faces/accuracy']:.2f}")

    # The part that computes on tensors is quantized. What MMEngine wraps around it stays.
    network, example = model.network, (pictures[:1],)
    quantizer = dpuforge.torch_quantizer("calib", network, example, output_dir=folder)
    model.network = quantizer.quant_model
    for batch in training:
        model.val_step(batch)
    quantizer.export_quant_config()

    quantizer = dpuforge.torch_quantizer("test", network, example, output_dir=folder)
    model.network = quantizer.quant_model
    print(f"int8: {runner.val()['faces/accuracy']:.2f}")
    print(dpuforge.compile(quantizer.export_xmodel(), "kv260", folder / "faces_kv260.xmodel"))


if __name__ == "__main__":
    main()
