"""Accuracy on labelled data, held to pycocotools."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import yaml
from detectors import SIDE, TinyYolo, fixed, noise
from helpers import Lambda, run
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import dpuforge

NAMES = ["ant", "bee", "cat"]
IDS = [2, 5, 9]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate(*arguments, code=0):
    result = run("dpuforge", "evaluate", *arguments, "--json", code=code)
    return result.stderr if code else json.loads(result.stdout)


def detections(model, pictures):
    printed = run("dpuforge-run", model, pictures, "--json", "--confidence=0.001").stdout
    return json.loads(printed)["samples"]


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def judged(truth, samples, ids, kind="bbox"):
    results = []
    for index, sample in enumerate(samples):
        for x in sample["detections"]:
            results.append({"image_id": index, "category_id": ids[x["class"]], "score": x["score"]})
            if kind == "bbox":
                results[-1]["bbox"] = xywh(x["box"])
            else:
                results[-1]["segmentation"] = masks.frPyObjects(x["mask"], *x["mask"]["size"])
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = json.loads(json.dumps({"info": {}, **truth}))
        coco.createIndex()
        judge = COCOeval(coco, coco.loadRes(results), kind)
        judge.evaluate(), judge.accumulate(), judge.summarize()
    return judge.stats[:3]


def coco_file(samples, objects, ids=IDS):
    """`objects` gives the annotations of a sample."""
    images = [
        {"id": i, "file_name": Path(x["input"]).name, "width": x["width"], "height": x["height"]}
        for i, x in enumerate(samples)
    ]
    found = [{"image_id": i, "area": 9, **y} for i, x in enumerate(samples) for y in objects(x)]
    annotations = [{"id": i + 1, "iscrowd": 0, **x} for i, x in enumerate(found)]
    categories = [{"id": number, "name": str(number)} for number in ids]
    return {"images": images, "annotations": annotations, "categories": categories}


class Segmenter(TinyYolo):
    def forward(self, x):
        rows = super().forward(x)
        return torch.cat((rows, rows[:, 4:] - 0.3), 1), self.stem(x - 0.5)[:, :3] + 0.6


@pytest.fixture
def segmenter():
    Path("set/images/val").mkdir(parents=True)
    for seed in range(12):
        cv2.imwrite(f"set/images/val/{seed}.png", noise(50 + 7 * seed, 90, seed))
    example = torch.zeros(1, 3, SIDE, SIDE)
    dpuforge.convert(Segmenter("yolov8"), example, "net.xmodel", task="segment", head="yolov8")
    return detections("net.xmodel", "set/images/val")


def near_truths(sample, random):
    """Some of the detections, moved a little, as polygons and in both forms of runs."""
    for index, found in enumerate(sample["detections"][:40:4]):
        x0, y0, x1, y1 = np.add(found["box"], random.normal(0, 1, 4)).tolist()
        outline = [[x0, y0, x1, y0 + 2, x1 - 1, y1, (x0 + x1) / 2, y1 - 3, x0 + 1, y1]]
        packed = masks.frPyObjects(found["mask"], *found["mask"]["size"])
        forms = [outline, found["mask"], outline, {**packed, "counts": packed["counts"].decode()}]
        yield {
            "category_id": IDS[found["class"]],
            "bbox": xywh([x0, y0, x1, y1]),
            "segmentation": forms[index % 4],
            "iscrowd": int(index == 5),
        }


def test_boxes_and_masks_as_pycocotools(segmenter):
    random = np.random.default_rng(0)
    truth = coco_file(segmenter, lambda sample: near_truths(sample, random))
    Path("set/annotations").mkdir()
    Path("set/annotations/instances_val.json").write_text(json.dumps(truth))
    ours = evaluate("net.xmodel", "--data=set/annotations/instances_val.json")
    boxes, outlines = (judged(truth, segmenter, IDS, kind) for kind in ("bbox", "segm"))
    assert min(boxes[0], outlines[0]) > 0.05
    assert [ours["map"], ours["map50"], ours["map75"]] == pytest.approx(boxes, abs=1e-6)
    assert [ours["mask_map"], ours["mask_map50"]] == pytest.approx(outlines[:2], abs=1e-6)
    apart = dpuforge.evaluate(
        "net.xmodel", "set/images/val", labels="set/annotations/instances_val.json"
    )
    assert (apart.map, apart.mask_map, apart.samples) == (ours["map"], ours["mask_map"], 12)


@pytest.mark.slow
def test_yolov8n_from_its_file_to_its_accuracy(shared):
    model, coco = shared / "models/yolov8n.onnx", shared / "coco"
    flags = (f"--data={coco}/data.yaml", "--target=kv260", "--output=net.xmodel", "--json")
    exact, int8 = json.loads(run("dpuforge", "deploy", model, *flags).stdout)["evaluation"][
        "models"
    ]
    assert exact["map"] == pytest.approx(0.4194, abs=0.005)  # What Ultralytics' `val` gives.
    assert evaluate("net.xmodel", flags[0])["map"] == int8["map"] > exact["map"] - 0.025

    def labelled(sample):
        text = (coco / "labels/val" / Path(sample["input"]).name).with_suffix(".txt")
        for kind, x, y, w, h in np.loadtxt(text, ndmin=2) if text.exists() else []:
            box = np.multiply([x - w / 2, y - h / 2, w, h], [sample["width"], sample["height"]] * 2)
            yield {"category_id": int(kind), "bbox": box.tolist()}

    samples = detections("net.xmodel", coco / "images/val")
    truth = coco_file(samples, labelled, range(80))
    assert int8["map"] == pytest.approx(judged(truth, samples, range(80))[0], abs=1e-4)


@pytest.fixture
def data_set():
    """One picture with a bee that the model finds, and a cat that it misses."""
    Path("set/images/val").mkdir(parents=True)
    Path("set/labels/val").mkdir(parents=True)
    cv2.imwrite("set/images/val/a.b.jpg", noise(SIDE, 2 * SIDE))
    Path("set/labels/val/a.b.txt").write_text("1 0.25 0.5 0.25 0.5\n2 0.9 0.9 0.1 0.1\n")
    fixed("net.xmodel", [[[8.0, 16, 24, 48, 0.9, 1]]], head="boxes", class_names=NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "val: images/val\nnames: [ant, bee, cat]",
        "\ufeffpath: /on/another/machine\r\nval: images\\val\r\n"
        "names:\r\n  0: ant\r\n  1: Bee\r\n  2: cat\r\n",
        "path: set\ntrain: missing\nval: [images/val]  # A comment\nnc: 3",
        "valid: ../images/val\nnames: ['a', 'b', 'c']",
        "val: list.txt\ntest:\nnames: {0: ant, 1: bee, 2: cat}\ndownload: |\n  raise SystemExit",
    ],
)
def test_a_data_yaml_as_people_write_it(text, data_set):
    Path("set/data.yaml").write_text(text, newline="")
    Path("set/list.txt").write_text("./images/val/a.b.jpg\r\n\r\n")
    for data in ("set/data.yaml", "set", "set/images/val"):
        assert evaluate("net.xmodel", f"--data={data}")["map"] == pytest.approx(0.5)


def test_names_decide_where_the_numbers_differ(data_set):
    Path("set/data.yaml").write_text(
        yaml.dump({"val": "images/val", "names": ["ant", "cat", "bee"]})
    )
    assert evaluate("net.xmodel", "--data=set")["map"] == 0
    Path("set/labels/val/a.b.txt").write_text("2 0.25 0.5 0.25 0.5")
    assert evaluate("net.xmodel", "--data=set")["classes"] == [
        {"name": "bee", "map": pytest.approx(1)}
    ]


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("data.yaml", "val: [", "data.yaml: line"),
        ("data.yaml", "just text", "not a data.yaml"),
        ("data.yaml", "train: images/val", "no line 'val:'"),
        ("data.yaml", "val: elsewhere", "it names 'elsewhere'"),
        ("labels/val/a.b.txt", "\n1 0,5 0,5 0,2 0,2", "a.b.txt: line 2: '0,5' is not a number"),
        ("labels/val/a.b.txt", "1 40 30 20 20", "divide pixels"),
        ("labels/val/a.b.txt", "7 0.5 0.5 0.2 0.2", "class 7 is none of the model's 3"),
        ("labels/val/a.b.txt", "1 0.5 0.5", "needs the 4 numbers"),
        ("labels/val/a.b.txt", "", "no objects"),
    ],
)
def test_bad_labels_are_named(path, text, message, data_set):
    Path("set/data.yaml").write_text("val: images/val")
    Path("set", path).write_text(text)
    assert message in evaluate("net.xmodel", "--data=set", code=1)


def test_rotated_boxes_are_compared_as_they_lie(data_set):
    cv2.imwrite("set/images/val/a.b.jpg", noise(SIDE, SIDE))
    fixed("net.xmodel", [[[32.0, 32, 40, 8, 0.9, 0, np.pi / 4]]], task="obb", head="boxes")
    for degrees, length, expected in ((45, 40, 1), (-45, 40, 0), (45, 29, 0.5)):
        corners = cv2.boxPoints(((32, 32), (length, 8), degrees)).ravel() / SIDE
        Path("set/labels/val/a.b.txt").write_text(" ".join(map(str, [0, *corners])))
        assert evaluate("net.xmodel", "--data=set/images")["map"] == pytest.approx(expected)


def test_the_mean_overlap_of_maps(data_set):
    fixed("net.xmodel", torch.tensor([[[0, 1], [1, 1]]]), task="semantic", class_names=NAMES)
    truth = np.uint8([[0, 0], [1, 255]]).repeat(SIDE // 2, 0).repeat(SIDE, 1)
    palette = Image.fromarray(truth).convert("P")
    palette.putpalette(bytes(range(256))[::-1] * 3)
    Path("set/masks/val").mkdir(parents=True)
    palette.save("set/masks/val/a.b.png")
    for flags in (["--data=set/images"], ["--data=set/images/val", "--labels=set/masks/val"]):
        result = evaluate("net.xmodel", *flags)
        assert (result["miou"], result["pixel_accuracy"]) == pytest.approx((0.5, 2 / 3))


def test_classifiers_side_by_side_on_class_folders():
    for index, name in enumerate("abcdef"):
        Path("set", name).mkdir(parents=True)
        cv2.imwrite(f"set/{name}/{index}.png", noise(8, 8, index))
    fixed("one.xmodel", [[6.0, 5, 4, 3, 2, 1]])
    shutil.copy("one.xmodel", "two.xmodel")
    both = dpuforge.evaluate(["one.xmodel", "two.xmodel"], "set")
    assert [(x.top1, x.top5, x.map) for x in both] == [(1 / 6, 5 / 6, None)] * 2
    printed = run("dpuforge", "evaluate", "one.xmodel", "two.xmodel", "--data=set").stdout
    assert printed.rstrip() == str(both)
    assert "16.67" in printed
    assert dpuforge.evaluate(dpuforge.Session("one.xmodel"), "set").top5 == 5 / 6
    assert "has no labels" in evaluate("one.xmodel", "--data=set/a", code=1)


def test_deploy_prints_float_beside_int8():
    for channel, name in enumerate(["red", "green", "blue"]):
        Path("set", name).mkdir(parents=True)
        Image.new("RGB", (8, 8), tuple(200 * (c == channel) for c in range(3))).save(
            f"set/{name}/a.png"
        )
    model = Lambda(lambda conv, x: conv(x).mean((2, 3)), torch.nn.Conv2d(3, 3, 1, bias=False))
    model.layers[0].weight.data = torch.eye(3).view(3, 3, 1, 1)
    example, names = torch.zeros(1, 3, 8, 8), ["red", "green", "blue"]
    report = dpuforge.deploy(
        model, "set", "kv260", "a.xmodel", example_inputs=example, class_names=names
    )
    assert [(x.model, x.top1) for x in report.quantization.evaluation] == [
        ("float", 1),
        ("int8", 1),
    ]
    dpuforge.convert(model, example, "net.xmodel", class_names=names)
    printed = run("dpuforge", "deploy", "net.xmodel", "--data=set", "--target=kv260").stdout
    assert printed.split()[-5:] == ["Top-5,", "in", "%", "100.00", "100.00"]
