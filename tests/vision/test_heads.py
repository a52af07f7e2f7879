"""From outputs to answers in the picture's pixels."""

import json
import math

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from detectors import SIDE, TinyYolo, fixed, noise
from echo import save_echo, seen
from helpers import Lambda, run
from PIL import Image
from torchvision import ops

import dpuforge


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def letterboxed(picture, height, width, centred):
    gain = min(height / picture.shape[0], width / picture.shape[1])
    rows, columns = (max((round if centred else int)(n * gain), 1) for n in picture.shape[:2])
    top, left = (height - rows) // 2 * centred, (width - columns) // 2 * centred
    result = np.full((height, width, 3), 114, np.uint8)
    result[top : top + rows, left : left + columns] = cv2.resize(picture, (columns, rows))
    return result


@pytest.mark.parametrize("fit", ["letterbox", "corner"])
def test_padding_scales_as_opencv(fit):
    save_echo(1, 3, 48, 64)
    random = np.random.default_rng(0)
    sizes = [(48, 64), (96, 128), (144, 100), (1, 300), (7, 5), *random.integers(9, 200, (20, 2))]
    pictures = [random.integers(0, 256, (*size, 3), np.uint8) for size in sizes]
    for index, picture in enumerate(pictures):
        cv2.imwrite(f"{index}.png", picture)
    ours = seen(*(f"{i}.png" for i in range(len(sizes))), f"--fit={fit}", "--divisor=1", "--bgr")
    expected = [letterboxed(picture, 48, 64, fit == "letterbox") for picture in pictures]
    misses = np.abs(ours.transpose(0, 2, 3, 1) - expected)
    assert misses.max() <= 1  # Its builds round differently.
    assert misses.mean() < 0.15


@pytest.mark.parametrize("factor", [1, 2, 3, 4, 6])
def test_a_whole_factor_takes_the_middle_of_each_block(factor):
    save_echo(1, 3, 10, 71)
    picture = np.random.default_rng(0).integers(0, 256, (10 * factor, 71 * factor, 3), np.uint8)
    cv2.imwrite("large.png", picture)
    middle = slice((factor - 1) // 2, factor // 2 + 1)
    blocks = picture.reshape(10, factor, 71, factor, 3)[:, middle, :, middle]
    ours = seen("large.png", "--fit=letterbox", "--divisor=1", "--bgr")
    np.testing.assert_array_equal(ours[0].transpose(1, 2, 0), np.floor(blocks.mean((1, 3)) + 0.5))


def table(prediction):
    return np.array([[*x.box, x.score, x.class_id] for x in prediction]).reshape(-1, 6)


def decoded(head, output, confidence, iou):
    rows = torch.from_numpy(output[0].T if head == "yolov8" else output[0]).clone()
    if head == "yolox":
        strides = torch.cat([torch.full([(SIDE // n) ** 2, 1], n) for n in (8, 16, 32)])
        cells = torch.cat([TinyYolo.grid(SIDE // n).flatten(0, 1) for n in (8, 16, 32)])
        rows[:, :4] = torch.cat((rows[:, :2] + cells, rows[:, 2:4].exp()), 1) * strides
    scores, classes = (rows[:, 4:] if head == "yolov8" else rows[:, 5:] * rows[:, 4:5]).max(1)
    found = torch.column_stack((ops.box_convert(rows[:, :4], "cxcywh", "xyxy"), scores, classes))
    found = found[scores > confidence]
    kept = ops.nms(found[:, :4] + 1000 * found[:, 5:], found[:, 4], iou)
    return torch.column_stack((found[kept, :4].clamp(0, SIDE), found[kept, 4:])).numpy()


@pytest.mark.parametrize("head", ["yolov5", "yolov8", "yolox"])
def test_decoding_the_cells_that_pass_gives_what_decoding_all_would(head):
    pictures = [noise(SIDE, SIDE, seed) for seed in range(6)]
    batches = [torch.from_numpy(x).permute(2, 0, 1)[None] / 255 for x in pictures]
    plain = {"divisor": 255, "bgr": True}
    dpuforge.deploy(TinyYolo(head), batches, "kv260", "net.xmodel", head=head, preprocessing=plain)
    dpuforge.convert(TinyYolo(head), batches[0], "float.xmodel", head=head, preprocessing=plain)
    for path, backend in (("net.xmodel", "host"), ("net.xmodel", "sim"), ("float.xmodel", "host")):
        session = dpuforge.Session(path, backend)
        assert dpuforge._core.decodes_cells(session._session) == (path == "net.xmodel")
        for picture, x, confidence in zip(
            pictures, batches, (0, 0.2, 0.3, 0.4, 0.5, 1), strict=True
        ):
            expected = decoded(head, session(x), confidence, 0.5)
            assert len(expected) > 0 or confidence > 0.4
            np.testing.assert_allclose(
                table(session.predict(picture, confidence, 0.5)), expected, atol=1e-3
            )


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        ("letterbox", [40, 8, 160, 96]),
        ("corner", [40, 72, 160, 128]),
        ("stretch", [40, 36, 160, 80]),
        ("crop", np.multiply([51, 22, 81, 44], 128 / 73)),  # 146 x 73, less 41 and 4.
    ],
)
def test_boxes_come_back_in_the_pictures_pixels(fit, expected):
    session = fixed("net.xmodel", [[[10, 18, 40, 40, 0.9, 2], [0.0] * 6]], fit=fit, head="boxes")
    (found,) = session.predict(noise(128, 256))
    assert found.box == pytest.approx(expected, abs=0.1)
    assert (found.class_id, found.name) == (2, "2")


def test_boxes_with_scores_are_suppressed_within_their_class():
    boxes = [[[0.0, 0, 10, 10], [1, 0, 10, 10], [0, 1, 10, 10], [0, 0, math.nan, 1]]]
    session = fixed("net.xmodel", [[[0.9, 0], [0.8, 0], [0, 0.7], [1, 0]]], boxes, head="boxes")
    picture = noise(SIDE, SIDE)
    assert [x.score for x in session.predict(picture)] == pytest.approx([0.9, 0.7])
    assert len(session.predict(picture, iou=0.95)) == 3
    assert len(session.predict(picture, max_detections=1)) == 1


def test_an_ssd_has_relative_boxes_and_a_background():
    boxes = [[[0, 0.25, 0.5, 1], [0.5, 0.5, 1, 1]]]
    session = fixed("net.xmodel", [[[0.6, 0.4], [0.9, 0.1]]], boxes, head="ssd")
    np.testing.assert_allclose(table(session.predict(noise(40, 80))), [[0, 10, 40, 40, 0.4, 1]])


def test_rotated_boxes_are_suppressed_by_their_own_overlap():
    boxes = [[[32.0, 32, 40, 4, angle] for angle in (0.5, 0.52, -0.5)]]
    meaning = {"task": "obb", "head": "boxes", "fit": "letterbox"}
    found = fixed("net.xmodel", boxes, [[[0.9], [0.8], [0.7]]], **meaning).predict(noise(64, 128))
    np.testing.assert_allclose(
        [x.rotated for x in found], [[64, 32, 80, 8, 0.5], [64, 32, 80, 8, -0.5]]
    )
    half = 40 * math.cos(0.5) + 4 * math.sin(0.5)
    assert found[0].box[::2] == pytest.approx((64 - half, 64 + half))


def test_a_map_of_scores_is_scaled_before_the_best_class_is_taken():
    scores = torch.randn(1, 4, 8, 8)
    found = fixed("net.xmodel", scores, task="semantic").predict(noise(50, 70))
    expected = F.interpolate(scores, (50, 70), mode="bilinear").argmax(1)[0]
    np.testing.assert_array_equal(found.class_map, expected)
    assert [
        x["pixels"] for x in found.as_dict()["regions"]
    ] == expected.flatten().bincount().tolist()


@pytest.mark.parametrize(
    ("outputs", "meaning", "message"),
    [
        ([(1, 7, 84)], {"task": "detect"}, "needs a head"),
        ([(1, 84, 7)], {"head": "yolov8"}, r"needs one output \[1, 4 \+ classes, cells\]"),
        ([(1, 7, 84)], {"head": "yolov5"}, r"but the model gives 'output_0' \[1, 7, 84\]"),
        ([(1, 81, 7)], {"head": "yolox"}, "strides 8, 16 and 32"),
        ([(1, 7, 84)], {"head": "yolov8", "class_names": ["a"]}, "1 classes"),
        ([(1, 9, 4), (1, 9, 4)], {"head": "boxes"}, "their names must have 'box'"),
        ([(1, 56, 84)], {"head": "yolov8", "task": "pose"}, "needs keypoints"),
        ([(1, 7, 84)], {"head": "yolo8"}, "did you mean 'yolov8'"),
        ([(1, 7, 84)], {"class_names": ["a"]}, "class names need a task"),
        ([(1, 7, 84)], {}, "records no task"),
    ],
)
def test_nothing_is_guessed(outputs, meaning, message):
    with pytest.raises(dpuforge.Error, match=message):
        fixed("net.xmodel", *map(torch.zeros, outputs), **meaning).predict(noise(8, 8))


def test_every_kind_of_picture_gives_what_the_runner_gives():
    model = Lambda(lambda x: torch.cat((x.mean((2, 3)), x.amax((2, 3))), 1))
    dpuforge.convert(
        model, torch.zeros(1, 3, 8, 8), "net.xmodel", class_names=list("abcdef"), preprocessing={}
    )
    picture = noise(20, 30)
    cv2.imwrite("a.png", picture)
    session = dpuforge.Session("net.xmodel")
    sample = json.loads(run("dpuforge-run", "net.xmodel", "a.png", "--json").stdout)["samples"][0]
    for given in ("a.png", picture, Image.open("a.png"), Image.open("a.png").convert("RGBA")):
        assert session.predict(given).as_dict()["top"] == sample["top"]
    assert session.predict(picture[..., ::-1], rgb=True).as_dict()["top"] == sample["top"]
    for wrong in (picture.transpose(2, 0, 1), picture / 255, picture[:0], 3):
        with pytest.raises(dpuforge.Error):
            session.predict(wrong)
