"""A board describes itself, and the compiler heeds that."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from board import needs_mock, with_dpu
from helpers import run
from torch import nn

import dpuforge

pytestmark = [needs_mock, pytest.mark.usefixtures("here")]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A network that has ReLU6 and gains from a max pool of one column, and a sound board.json."""
    torch.manual_seed(0)
    folder, batch = tmp_path_factory.mktemp("self_test"), torch.randn(2, 3, 16, 16)
    layers = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(9, 1, 4), nn.Conv2d(32, 8, 1), nn.ReLU6()
    with torch.no_grad():
        layers[3].weight *= 20
    dpuforge.quantize(nn.Sequential(*layers), [batch], output=folder / "net_int.xmodel")
    np.save(folder / "x.npy", batch)
    printed = run("dpuforge-run", "--self_test", "--json", env=with_dpu()).stdout
    (folder / "sound.json").write_text(printed)
    return folder


def describe(environment, *flags, code=1):
    printed = run(
        "dpuforge-run", "--self_test", "--json", *flags, env=environment, code=code
    ).stdout
    Path("board.json").write_text(printed)
    return json.loads(printed)


def compiled_for(target="board.json"):
    return dpuforge.compile("net_int.xmodel", target, "net.xmodel")


def verify(environment, code=0):
    run(
        "dpuforge-run", "net.xmodel", "x.npy", "--verify", "--timeout=1", env=environment, code=code
    )


@pytest.mark.parametrize(
    "environment", [with_dpu(), with_dpu(vivado_cores=1, fingerprint=0x0101000056010404)]
)
def test_it_confirms_the_unseen_modes(environment):
    report = describe(environment, code=0)
    assert report["faults"] == []
    assert report["unconfirmed_unseen_modes"] == ["depthwise_leaky", "conv_third_group"]
    assert {"conv_relu6", "prelu", "load_two_signals"} < set(report["confirmed_unseen_modes"])
    assert report["cores"][0]["clock_mhz"] == 300
    assert min(report["mb_per_s_to_device"], report["mb_per_s_from_device"]) > 0
    assert all(x["cycles"] > 0 for x in report["cases"] if x["outcome"] == "passed")
    assert compiled_for().fingerprint == report["cores"][0]["fingerprint"]


def test_it_finds_the_modes_in_which_a_dpu_differs():
    printed = run("dpuforge-run", "--self_test", env=with_dpu(no_relu6=1), code=1).stdout
    assert "Faults: 2: conv_relu6, depthwise_relu6\n" in printed
    assert "conv_relu6" not in printed.split("Confirmed by this DPU")[1].splitlines()[0]
    assert "0x0101000056010407" in printed
    assert ", not 96" in printed


def test_it_reports_a_hang_and_can_skip_it():
    cases = describe(with_dpu(cores=1, fail_job=2, fail_state=9))["cases"]
    assert [case["outcome"] for case in cases[:3]] == ["passed", "failed", "not run"]
    with pytest.raises(dpuforge.Error, match="did not pass the case 'load_slice'"):
        compiled_for()
    report = describe(with_dpu(), "--skip=conv_relu6", code=0)
    assert "conv_relu6" in report["unconfirmed_unseen_modes"]
    avoiding = compiled_for()
    assert avoiding.unseen_modes == ["max pool windows that are not square"]  # And no ReLU6.
    (op,) = avoiding.cpu_ops
    assert "conv_relu6" in op.reason


def test_the_simulator_confirms_nothing():
    report = describe(None, "--backend=sim", code=0)
    assert (report["faults"], report["confirmed_unseen_modes"]) == ([], [])
    assert compiled_for().confirmed_forms == []


def test_a_form_is_used_only_once_it_is_confirmed():
    usual, bold = compiled_for("kv260"), compiled_for("sound.json")
    assert (usual.confirmed_forms, usual.unseen_modes) == ([], ["ReLU6"])
    assert bold.confirmed_forms == ["max_pool_column"]
    assert "has confirmed: max_pool_column" in str(bold)
    assert bold.dpu_subgraphs[0].estimate.cycles < usual.dpu_subgraphs[0].estimate.cycles
    verify(with_dpu())


@pytest.mark.parametrize(
    "settings",
    [{"wrong_form": "max_pool_column"}, {"hanging_form": "max_pool_column"}, {"no_relu6": 1}],
    ids=str,
)
def test_the_compiler_avoids_what_a_board_gets_wrong(settings):
    board = with_dpu(**settings)
    compiled_for("sound.json")
    verify(board, code=1)
    describe(board, "--timeout=1")
    report = compiled_for()
    verify(board)
    if "no_relu6" in settings:
        (op,) = report.cpu_ops
        assert "did not pass the case 'conv_relu6'" in op.reason
    else:
        assert (report.confirmed_forms, report.cpu_ops) == ([], [])


@pytest.mark.parametrize("through", ["a file", "a pipe"])
def test_what_was_written_before_a_board_froze_is_a_target(here, through):
    command = ["dpuforge-run", "--self_test", "--json", "--timeout=600"]
    board, path = with_dpu(hanging_form="save_gaps"), here / "board.json"
    with (
        path.open("wb") as file,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as pipe,
        subprocess.Popen(
            command, env=board, stdout=file if through == "a file" else pipe.stdin
        ) as process,
    ):
        while "save_gaps" not in path.read_text() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    if through == "a file":
        last = json.loads(path.read_text())["cases"][-1]
        assert (last["name"], last["outcome"]) == ("save_gaps", "failed")
    assert compiled_for().confirmed_forms == ["max_pool_column"]


def test_the_clock_of_a_board_json_sets_the_inspectors_times(here):
    (here / "slow.json").write_text((here / "sound.json").read_text().replace(":300,", ":150,"))
    assert "150 MHz" in run("dpuforge", "inspect", "net_int.xmodel", "--target=slow.json").stdout


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged board.json"),
        (lambda text: text[:10], "whole board.json"),
        (lambda text: "", "whole board.json"),
        (lambda text: text + text, "damaged board.json"),
        (lambda text: text.replace('"passed"', '"fine"', 1), "unknown outcome 'fine'"),
        (lambda text: text.replace('"core":1', '"core":9', 1), "damaged board.json"),
        (lambda text: text.replace('"cases"', '"other"'), "damaged board.json"),
        (lambda text: text.replace(":300,", ':"fast",'), "its clock_mhz"),
        (lambda text: text.replace("0x0101000056010407", "0x01"), "unknown target"),
        (lambda text: text.replace('format":1', 'format":2'), "upgrade dpuforge"),
    ],
)
def test_a_damaged_file_gets_its_cause(here, damage, message):
    (here / "board.json").write_text(damage((here / "sound.json").read_text()))
    printed = run("dpuforge", "compile", "net_int.xmodel", "--target=board.json", code=1).stderr
    assert "board.json" in printed
    assert message in printed


def test_a_file_that_went_through_an_editor_is_the_same(here):
    text = json.dumps(json.loads((here / "sound.json").read_text()), indent=2, sort_keys=True)
    (here / "board.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert compiled_for() == compiled_for("sound.json")
