"""The estimate of a whole frame, and the partition that it leads to."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from board import needs_mock, with_dpu
from helpers import Lambda, run
from torch import nn

import dpuforge

pytestmark = pytest.mark.usefixtures("here")

PARTS = ("preprocessing_ms", "dpu_ms", "cpu_ms", "crossings_ms", "decoding_ms")
SIDE, CHANNELS = 64, 32
VALUES = SIDE * SIDE * CHANNELS
FREE = 1e-9


def conv(inputs=CHANNELS, kernel=1):
    return nn.Conv2d(inputs, CHANNELS, kernel, padding=kernel // 2)


def two_branches(short, long, last, x):
    return last(short(x).softmax(1) + long(x))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A chain with a softmax, a model that has one beside a long branch, and a classifier."""
    torch.manual_seed(0)
    folder, maps = tmp_path_factory.mktemp("frame"), torch.randn(1, CHANNELS, SIDE, SIDE)
    np.save(folder / "x.npy", maps)
    pictures = {"preprocessing": {"fit": "letterbox"}}
    classifier = nn.Sequential(conv(3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for name, model, batch, options in (
        ("chain", nn.Sequential(conv(), nn.Softmax(1), conv()), maps, {}),
        ("fork", Lambda(two_branches, conv(), conv(kernel=15), conv()), maps, {}),
        ("classifier", classifier, torch.rand(1, 3, SIDE, SIDE), pictures),
    ):
        quantized = folder / f"{name}_int.xmodel"
        dpuforge.quantize(model, [batch], quantized, force=True, **options)
        dpuforge.compile(quantized, "kv260", folder / f"{name}.xmodel")
    printed = run("dpuforge-run", "--self_test", "--backend=sim", "--json").stdout
    (folder / "measured.json").write_text(printed)
    return folder


def estimate(*arguments):
    return json.loads(run("dpuforge", *arguments, "--json").stdout)


def board_where(ns=(), job_ms=0.001, processors=4, cores=1, **members):
    """A board on which all is free but what is named."""
    board = json.loads(Path("measured.json").read_text())
    efforts = dict.fromkeys(board["cpu"]["ns"], FREE) | dict(ns)
    board["cpu"] = {"processors": processors, "mb_per_s": 1 / FREE / 2, "ns": efforts}
    board["cores"] *= cores
    for case in board["cases"]:
        case["microseconds"] = 1000 * job_ms
    Path("board.json").write_text(json.dumps(board | members))
    return "--target=board.json"


def test_every_report_begins_with_the_same_frame_and_ends_with_its_changes():
    commands = [
        ("compile", "chain_int.xmodel", "--target=kv260", "--output=again.xmodel"),
        ("inspect", "chain_int.xmodel", "--target=kv260", "--report=chain.html"),
        ("inspect", "chain.xmodel"),
        ("profile", "chain.xmodel"),
    ]
    report = dpuforge.compile("chain_int.xmodel", "kv260", "again.xmodel")
    inspected = dpuforge.Inspector().inspect("chain.xmodel", verbose_level=0)
    assert (inspected.frame_ms, inspected.changes) == (report.frame_ms, report.changes)
    assert sum(getattr(report.frame, part) for part in PARTS) == pytest.approx(report.frame_ms)
    assert len(report.changes) == 3
    for command in commands:
        found = estimate(*command)
        assert (found["frame_ms"], found["fps"]) == (report.frame_ms, report.fps)
        lines = run("dpuforge", *command).stdout.split("Wrote ")[0].splitlines()
        assert re.findall(r"[\d.]+", lines[0]) == [f"{report.frame_ms:.2f}", f"{report.fps:.1f}"]
        assert [line.split(" ms  ")[1] for line in lines[-3:]] == [x.change for x in report.changes]
    assert '"frame_ms":' in Path("chain.html").read_text()


@pytest.mark.parametrize(
    ("board", "expected"),
    [
        ({"ns": {"exponential": 100}}, {"cpu_ms": VALUES * 100e-6}),
        # The input, and the softmax's result.
        (
            {"ns": {"quantize": 10}},
            {"preprocessing_ms": VALUES / 1e5, "crossings_ms": VALUES / 1e5},
        ),
        ({"job_ms": 3}, {"crossings_ms": 2 * 3}),
        ({"mb_per_s_to_device": 100}, {"crossings_ms": 2 * VALUES / 1e5}),
        ({"mb_per_s_from_device": 50}, {"crossings_ms": 2 * VALUES / 5e4}),
    ],
)
def test_a_boards_costs_are_paid_once_for_each_value(board, expected):
    found = estimate("profile", "chain.xmodel", board_where(**board))
    dpu_ms = sum(subgraph["estimate"]["cycles"] for subgraph in found["dpu_subgraphs"]) / 300e3
    for part in PARTS:
        wanted = ({"dpu_ms": dpu_ms} | expected).get(part, 0)
        assert found["frame"][part] == pytest.approx(wanted, abs=0.003), part


def test_the_busier_device_limits_the_frames_a_second():
    for processors in (2, 4):
        board = board_where({"exponential": 100}, processors=processors)
        found = estimate("profile", "chain.xmodel", board)
        assert found["frame"]["limit"] == "CPU"
        assert found["fps"] == pytest.approx(processors * 1000 / (VALUES * 100e-6), rel=0.01)
    for cores in (1, 2):
        found = estimate("profile", "chain.xmodel", board_where(job_ms=5, cores=cores))
        assert found["frame"]["limit"] == "DPU"
        assert found["fps"] == pytest.approx(cores * 1000 / (10 + found["frame"]["dpu_ms"]))


def test_doing_without_an_operator_gains_its_time_and_its_round_trip():
    found = estimate("profile", "chain.xmodel", board_where({"exponential": 100}, job_ms=2))
    assert "1 x softmax" in found["changes"][0]["change"]
    assert found["changes"][0]["gain_ms"] == pytest.approx(VALUES * 100e-6 + 2, abs=0.003)


def test_only_the_pixels_that_show_the_picture_are_prepared():
    board = board_where({"level": 1000})
    for camera, rows in (("640x640", SIDE), ("640x160", SIDE // 4)):
        frame = estimate("profile", "classifier.xmodel", board, f"--camera={camera}")["frame"]
        assert frame["preprocessing_ms"] == pytest.approx(3 * SIDE * rows / 1000, abs=0.003)
        assert f"a picture of {camera} to its answers" in frame["method"]
    found = dpuforge.Inspector().inspect("classifier.xmodel", verbose_level=0, camera=(320, 200))
    assert "320x200" in found.frame.method


@pytest.mark.parametrize("camera", ["640", "0x480", "640x480x3", "99999x1", "hd"])
def test_a_wrong_camera_is_refused(camera):
    printed = run("dpuforge", "profile", "chain.xmodel", f"--camera={camera}", code=2).stderr
    assert "such as 1920x1080" in printed


@pytest.mark.parametrize(
    "damage",
    [{"cpu": []}, {"ns": {"level": -1}}, {"processors": "4"}, {"mb_per_s_to_device": "fast"}],
)
def test_a_damaged_measurement_is_refused(damage):
    printed = run("dpuforge", "profile", "chain.xmodel", board_where(**damage), code=1).stderr
    assert "'board.json' is a damaged board.json" in printed


def test_a_board_json_without_measurements_has_the_usual_costs():
    board = json.loads(Path("measured.json").read_text())
    usual = estimate("profile", "chain.xmodel")
    assert estimate("profile", "chain.xmodel", "--target=measured.json")["frame"] != usual["frame"]
    del board["cpu"]
    Path("old.json").write_text(json.dumps(board))
    assert estimate("profile", "chain.xmodel", "--target=old.json") == usual


def test_a_branch_gets_its_own_subgraph_only_if_the_cpu_has_work_for_that_time():
    cut = estimate("profile", "fork.xmodel")
    whole = estimate("compile", "fork_int.xmodel", board_where(), "--output=whole.xmodel")
    assert (len(cut["dpu_subgraphs"]), len(whole["dpu_subgraphs"])) == (3, 2)
    frame = cut["frame"]
    assert frame["overlap_ms"] > 0.9 * min(frame["cpu_ms"], frame["dpu_ms"])
    assert cut["frame_ms"] == pytest.approx(sum(frame[x] for x in PARTS) - frame["overlap_ms"])
    gain = estimate("profile", "whole.xmodel")["frame_ms"] - cut["frame_ms"]
    assert gain > 0.8 * frame["dpu_ms"]  # Nearly all of that is the long branch.
    maps = np.load("x.npy")
    expected = dpuforge.Session("fork_int.xmodel")(maps)
    for backend in ("host", "sim"):
        np.testing.assert_array_equal(dpuforge.Session("fork.xmodel", backend)(maps), expected)


@needs_mock
@pytest.mark.parametrize("environment", [with_dpu(job_us=50000), with_dpu(vivado_cores=1)])
def test_the_cpu_works_while_the_dpu_has_the_other_branch(environment):
    flags = ["--frames=1", "--trace=trace.json", "--output_dir=out"]
    run("dpuforge-run", "fork.xmodel", "x.npy", *flags, env=environment)
    (result,) = Path("out").iterdir()
    expected = dpuforge.Session("fork_int.xmodel")(np.load("x.npy"))
    np.testing.assert_array_equal(np.load(result), expected)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    (track,) = [e["tid"] for e in events if e.get("args", {}).get("name") == "Lane 0, waiting"]
    (job,) = [e for e in events if e["ph"] == "X" and e["tid"] == track]
    starts = [e["ts"] for e in events if e.get("cat") == "CPU"]
    assert any(job["ts"] <= start < job["ts"] + job["dur"] for start in starts)


def test_yolov8n_is_estimated_without_the_cells_that_do_not_pass(shared):
    found = estimate("inspect", shared / "models/yolov8n.onnx", "--target=B4096")
    assert found["frame"]["cpu_ms"] == 0
    assert found["frame_ms"] <= 20
    assert found["fps"] >= 80
