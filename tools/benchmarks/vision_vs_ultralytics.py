"""The time around YOLOv8n for a 1080p frame: letterboxing, decoding and suppression.

Each side runs the whole model on one thread, in turns, and times its own steps before and after the
network. Ultralytics decodes its boxes inside the network, so that is not in its figure.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from host_timing import print_table
from ultralytics import YOLO

import dpuforge

PICTURES = 40
FRAME = (1920, 1080)  # Each side gets a new one, as from a decoder.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with coco/ and models/")
    shared = parser.parse_args().shared
    model, photos = shared / "models/yolov8n.onnx", shared / "coco/images"
    with tempfile.TemporaryDirectory() as folder:
        dpuforge.convert(model, output=Path(folder, "float"))
        dpuforge.deploy(model, photos / "train", "kv260", Path(folder, "int8"))
        sessions = {
            name: dpuforge.Session(Path(folder, name), "host") for name in ("int8", "float")
        }
    peer = YOLO(model)
    times: dict[str, list[tuple[float, float]]] = {"Ultralytics": [], "int8": [], "float": []}
    for picture in sorted((photos / "val").iterdir())[:PICTURES]:
        small = np.asarray(cv2.imread(str(picture)))
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        speed = peer.predict(cv2.resize(small, FRAME), verbose=False)[0].speed
        times["Ultralytics"].append((speed["preprocess"], speed["postprocess"]))
        for name, session in sessions.items():
            milliseconds = session.predict(cv2.resize(small, FRAME)).milliseconds
            times[name].append((milliseconds["prepare"], milliseconds["decode"]))
    rows: list[list[str | float]] = []
    for name, pairs in times.items():
        ratios = (sum(a) / sum(b) for a, b in zip(pairs, times["Ultralytics"], strict=True))
        steps = map(statistics.median, zip(*pairs, strict=True))
        rows.append([name, *steps, statistics.median(ratios)])
    print_table(["Median", "Before, ms", "After, ms", "Against Ultralytics"], rows)


if __name__ == "__main__":
    main()
