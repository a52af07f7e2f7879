"""Ultralytics' models, judged by Ultralytics. Their weights are random, but their outputs vary."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from detectors import noise
from helpers import run

import dpuforge

pytestmark = pytest.mark.slow

SIDE = 96
NAMES = {0: "it's", 1: 'a "b" \\ ü猫', 2: "new\nline\x1b[2J"}
PICTURES = [noise(72, SIDE, 0), noise(192, 128, 1)]


@pytest.fixture
def ultralytics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"CONFIG_DIR": tmp_path, "OFFLINE": "1", "AUTOINSTALL": "0"}.items():
        monkeypatch.setenv(f"YOLO_{name}", str(value))
    return pytest.importorskip("ultralytics")


def build(ultralytics, name):
    model = ultralytics.YOLO(f"{name}.yaml")
    settings = {**model.model.args, "imgsz": SIDE}
    network = model.model = type(model.model)(f"{name}.yaml", nc=len(NAMES), verbose=False)
    network.args, network.task, network.names = settings, model.task, NAMES
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.constant_(layer.weight, 0.5)
            torch.nn.init.constant_(layer.bias, 0.5)
        if isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            torch.nn.init.normal_(layer.weight, std=2 / layer.in_channels**0.5)
            torch.nn.init.constant_(layer.bias, -0.5)
    batch = np.stack([noise(SIDE, SIDE, seed) for seed in range(16)])
    with torch.no_grad():
        network.train()(torch.from_numpy(batch).permute(0, 3, 1, 2) / 255)
    network.eval()
    return model


def matched(ours, theirs):
    """The row of ours for each of theirs, since nearly equal scores may come in either order."""
    distances = np.abs(np.array(ours)[:, None] - np.array(theirs)).max(2)
    assert len(ours) == len(theirs) > 3
    assert distances.min(0).max() < 0.3
    return distances.argmin(0)


@pytest.mark.parametrize(
    ("name", "nms"),
    [
        *(
            (f"yolov8n{task}", nms)
            for task in ("", "-seg", "-pose", "-obb")
            for nms in (False, True)
        ),
        ("yolo26n", False),
    ],
)
def test_an_export_gives_its_own_results(name, nms, ultralytics):
    options = {"nms": nms, "dynamic": name == "yolov8n", "simplify": False}
    path = build(ultralytics, name).export(format="onnx", imgsz=SIDE, **options)
    dpuforge.convert(path, "net.xmodel")
    session = dpuforge.Session("net.xmodel")
    assert session.class_names == list(NAMES.values())
    for picture in PICTURES:
        ours = session.predict(picture)
        scaled = picture.shape[1] != SIDE
        options = {"imgsz": SIDE, "rect": False, "retina_masks": scaled, "verbose": False}
        (theirs,) = ultralytics.YOLO(path).predict(picture, **options)
        rows = [[*(x.rotated or x.box), 100 * x.score, x.class_id] for x in ours]
        table = (theirs.obb if "obb" in name else theirs.boxes).data.clone()
        table[:, -2] *= 100
        order = matched(rows, table)
        if "pose" in name:
            np.testing.assert_allclose(
                [ours[i].keypoints for i in order], theirs.keypoints.data, atol=0.02
            )
        if "seg" in name:
            masks, wanted = np.array([ours[i].mask for i in order]), theirs.masks.data.numpy() > 0
            # Its masks are of the padded input, or else repeat the cells at the picture's edge.
            masks, wanted = (
                (masks[..., 4:-4], wanted[..., 4:-4]) if scaled else (masks, wanted[:, 12:-12])
            )
            assert (masks & wanted).sum() / (masks | wanted).sum() > 0.995


def test_classes_and_regions_are_its_own(ultralytics):
    for name in ("yolov8n-cls", "yolo26n-sem"):
        path = build(ultralytics, name).export(format="onnx", imgsz=SIDE, simplify=False)
        dpuforge.convert(path, "net.xmodel")
        ours = dpuforge.Session("net.xmodel").predict(PICTURES[0])
        (theirs,) = ultralytics.YOLO(path).predict(PICTURES[0], verbose=False)
        if "cls" in name:
            assert [x.score for x in ours.top] == pytest.approx(
                theirs.probs.top5conf.tolist(), abs=5e-3
            )
        else:
            assert (ours.class_map == theirs.semantic_mask.data.numpy()).mean() > 0.999


def write_data(model):
    """The model's own detections are the labels."""
    Path("set/images/val").mkdir(parents=True)
    Path("set/labels/val").mkdir(parents=True)
    for seed in range(4):
        cv2.imwrite(f"set/images/val/{seed}.png", picture := noise(SIDE, SIDE, seed))
        model.predict(picture, imgsz=SIDE, conf=0.5, verbose=False)[0].save_txt(
            f"set/labels/val/{seed}.txt"
        )
    Path("set/data.yaml").write_text(
        json.dumps({"train": "images/val", "val": "images/val", "nc": 3})
    )


def test_one_line_each_way(ultralytics):
    model = build(ultralytics, "yolov8n")
    write_data(model)
    settings = {"data": str(Path("set/data.yaml").absolute()), "imgsz": SIDE, "task": "detect"}
    torch.save({"model": model.model, "train_args": settings}, "best.pt")
    Path("best.onnx").write_text("the user's own")

    report = dpuforge.deploy(ultralytics.YOLO("best.pt"))
    assert report.output == "best_kv260.xmodel"
    assert [x.map50 > 0.8 for x in report.quantization.evaluation] == [True, True]
    run("dpuforge", "deploy", "best.pt", "--output=same.xmodel")
    assert Path("same.xmodel").read_bytes() == Path(report.output).read_bytes()
    assert Path("best.onnx").read_text() == "the user's own"

    deployed = dpuforge.as_yolo(report.output, "host")
    ours = dpuforge.Session(report.output, "host").predict(PICTURES[0])
    (theirs,) = deployed.predict(PICTURES[0], verbose=False)
    assert theirs.names == NAMES
    matched([[*x.box, x.score, x.class_id] for x in ours], theirs.boxes.data)
    dpuforge.convert("best.pt", "float.xmodel")
    exported = ultralytics.YOLO(ultralytics.YOLO("best.pt").export(format="onnx", simplify=False))
    models = (exported, dpuforge.as_yolo("float.xmodel"), deployed)
    theirs, exact, int8 = (x.val(data="set/data.yaml", plots=False).box.map for x in models)
    assert exact == pytest.approx(theirs, abs=1e-3) and int8 > theirs / 2 > 0


@pytest.mark.parametrize("name", ["yolov8n-seg", "yolov8n-pose", "yolov8n-obb"])
def test_the_other_tasks_decode_in_int8_and_run_under_ultralytics(name, ultralytics):
    batches = [
        torch.from_numpy(noise(SIDE, SIDE, seed)).permute(2, 0, 1)[None] / 255 for seed in range(4)
    ]
    dpuforge.deploy(build(ultralytics, name), batches, output="net.xmodel")
    session = dpuforge.Session("net.xmodel", "host")
    assert dpuforge._core.decodes_cells(session._session)
    ours = session.predict(PICTURES[0], 0.5, iou=1)  # It orders equal scores in no fixed way.
    deployed = dpuforge.as_yolo("net.xmodel", "host")
    (theirs,) = deployed.predict(PICTURES[0], conf=0.5, iou=1, verbose=False)
    rows = [[*(x.rotated or x.box), x.score, x.class_id] for x in ours]
    table = (theirs.obb if "obb" in name else theirs.boxes).data
    if "seg" in name:  # It also keeps an object whose mask lies only in the padding.
        table = table[theirs.masks.data[:, 12:-12].flatten(1).any(1).bool()]
    matched(rows, table)


def test_another_pt_file_is_refused_with_its_way_in(ultralytics):
    torch.save(torch.nn.Linear(2, 2).state_dict(), "weights.pt")
    assert "torch.export.save" in run("dpuforge", "convert", "weights.pt", code=1).stderr
    with pytest.raises(dpuforge.Error, match="no such file"):
        dpuforge.deploy("yolov8n.pt")
