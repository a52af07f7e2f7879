import json
import os
import pty
import resource

import numpy as np
import pytest
import torch
from board import files_in
from helpers import assert_matches, program_path, run, small_classifier
from PIL import Image

import dpuforge

NORMALISE = ("--mean=0.5,0.4,0.3", "--std", "0.2")


def normalised(pixels):
    values = (pixels / np.float32(255) - np.float32([0.5, 0.4, 0.3])) / np.float32(0.2)
    return values.transpose(0, 3, 1, 2)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A model, ten pictures labelled with its own answers but for two, and a calibration."""
    torch.manual_seed(0)
    folder, model = tmp_path_factory.mktemp("project"), small_classifier()
    pixels = np.random.default_rng(0).integers(0, 256, (10, 16, 16, 3), np.uint8)
    np.save(folder / "batch.npy", normalised(pixels))
    labels = model(torch.tensor(normalised(pixels))).argmax(1).numpy()
    labels[:2] = (labels[:2] + 1) % 5
    (folder / "photos").mkdir()
    for index, picture in enumerate(pixels):
        Image.fromarray(picture).save(folder / f"photos/{index}.png")
    rows = "".join(f"{index}.png,{label}\n" for index, label in enumerate(labels))
    (folder / "labels.csv").write_text("file,label\n" + rows)
    torch.export.save(torch.export.export(model, (torch.zeros(1, 3, 16, 16),)), folder / "net.pt2")
    common = ("quantize", "net.pt2", "--output_dir=out")
    run("dpuforge", *common, "--quant_mode=calib", "--data=photos", *NORMALISE, cwd=folder)
    run("dpuforge", *common, "--quant_mode=test", cwd=folder)
    run("dpuforge", "compile", "out/net_int.xmodel", "--target=kv260", cwd=folder)
    return folder


def measure(*flags, code=0):
    common = ("quantize", "net.pt2", "--quant_mode=test", "--output_dir=out", "--data=photos")
    return run("dpuforge", *common, *flags, code=code)


def test_pictures_and_arrays_give_what_python_gives(here):
    batch = np.load("batch.npy")
    dpuforge.quantize("net.pt2", [(batch,)], output="python_int.xmodel")
    expected = dpuforge.Session("python_int.xmodel")(batch)
    np.save("fortran.npy", np.asfortranarray(batch, np.float64))
    run("dpuforge", "deploy", "net.pt2", "--data=fortran.npy", "--target=B512", "--output=d.xmodel")
    for model, data, backend in (("net_kv260", "photos", "sim"), ("d", "batch.npy", "host")):
        run("dpuforge-run", f"{model}.xmodel", data, f"--backend={backend}", "--output_dir=results")
        assert_matches(np.load("results/output.npy"), expected, 0)


def test_quantize_without_a_mode_does_both_runs(here):
    flags = ("--data=photos", "--labels=labels.csv", *NORMALISE, "--json")
    result = json.loads(run("dpuforge", "quantize", "net.pt2", *flags).stdout)
    assert (result["float_top1"], result["output"]) == (80, "quantize_result/net_int.xmodel")
    assert files_in("quantize_result") == files_in("out")


def test_runner_prints_the_best_classes(here):
    (here / "names.txt").write_text("\ufeffant\r\nbee\r\ncat\r\ndog\r\neel\r\n")
    arguments = ("net_kv260.xmodel", "photos/3.png", "--top=2", "--class_names=names.txt")
    (sample,) = json.loads(run("dpuforge-run", *arguments, "--json").stdout)["samples"]
    scores = dpuforge.Session("net_kv260.xmodel")(np.load("batch.npy")[3:4])[0]
    assert [best["score"] for best in sample["top"]] == sorted(scores)[:-3:-1]
    assert sample["top"][0]["name"] == ["ant", "bee", "cat", "dog", "eel"][scores.argmax()]
    assert sample["top"][0]["name"] in run("dpuforge-run", *arguments).stdout


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text,
        lambda text: text.replace("\n", ".000000e+00\n").replace("label.000000e+00", "label"),
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "My labels\n\n" + text.replace("file,label", '"File", "Label"') + ",\n",
        lambda text: text.removeprefix("file,label\n").replace(",", " "),
        lambda text: "".join(line.split(",")[1] + "\n" for line in text.splitlines()),
    ],
)
def test_top1_is_printed_however_the_labels_are_saved(here, rewrite):
    (here / "labels.csv").write_text(rewrite((here / "labels.csv").read_text()), newline="")
    printed = measure("--labels=labels.csv").stdout
    assert "Samples: 10\nFloat top-1: 80.00%\nInt8 top-1: " in printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\n0.png,cat\n", "line 2: 'cat' is not a class number"),
        ("file,label\n0.png,1.000\n", "'1.000' is not a class number"),
        ("file,label\n,1\n", "line 2: the file name is missing"),
        ("file,label\n0.png,5\n", "classes are 0 to 4"),
        ("file,label\n0.png,1\n0.png,2\n", "two different labels"),
        ("file,label\nother.png,1\n", "names none of the samples"),
    ],
)
def test_bad_labels_are_explained(here, text, message):
    (here / "labels.csv").write_text(text)
    assert message in measure("--labels=labels.csv", code=1).stderr


def test_stray_files_are_counted_and_a_damaged_picture_is_named(here):
    (here / "photos/notes.txt").write_text("")
    (here / "photos/sub").mkdir()
    Image.new("L", (40, 30), 9).save(here / "photos/sub/grün.JPG")
    result = measure("--json")
    assert json.loads(result.stdout)["samples"] == 11
    assert "skipped 1 files" in result.stderr
    picture = here / "photos/sub/grün.JPG"
    picture.write_bytes(picture.read_bytes()[:-10])
    assert "grün.JPG' is not a picture, or it is damaged" in measure(code=1).stderr


def test_disasm_prints_a_whole_program(here):
    lines = run("dpuforge", "disasm", "net_kv260.xmodel").stdout.splitlines()
    assert "DPUCZDX8G_ISA1_B4096" in lines[0]
    assert {line.split()[0] for line in lines[1:]} >= {"LOAD", "CONV", "ALU", "SAVE"}
    assert lines[-1] == "END 0010 0010"


CALIBRATE = "dpuforge quantize net.pt2 --quant_mode=calib --output_dir=out"


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("dpuforge", 2, "a command is missing"),
        ("dpuforge compil x", 2, "did you mean 'compile'"),
        ("dpuforge compile out/net_int.xmodel", 2, "--target is missing"),
        ("dpuforge compile out/net_int.xmodel --traget=kv260", 2, "did you mean 'target'"),
        ("dpuforge compile out/net_int.xmodel --target=kv261", 2, "did you mean 'kv260'"),
        ("dpuforge compile absent.xmodel --target=kv260", 1, "absent.xmodel"),
        (
            "dpuforge compile labels.csv --target=kv260 --output=net_kv260.xmodel",
            1,
            "not an xmodel",
        ),
        ("dpuforge disasm out/net_int.xmodel", 1, "compile it first"),
        ("dpuforge quantize net.pt2 --quant_mode=test", 1, "run calib mode first"),
        ("dpuforge quantize net.pt2 --quant_mode=train", 2, "calib or test"),
        ("dpuforge quantize net.pt2", 2, "--data is missing"),
        ("dpuforge deploy net.pt2 --data=nan.npy --target=kv260 --schedule=x", 2, "or 'serial'"),
        (CALIBRATE, 2, "--data is missing"),
        (f"{CALIBRATE} --data=out", 1, "holds no pictures"),
        (f"{CALIBRATE} --data=nan.npy", 1, "nan.npy: input 'input' holds NaN"),
        (f"{CALIBRATE} --data=small.npy", 1, "has shape [3, 8, 8]"),
        (f"{CALIBRATE} --data=photos --mean=1,2", 2, "--mean cannot be"),
        (f"{CALIBRATE} --data=photos --mean=124,116,104", 2, "add --divisor=1"),
        (f"{CALIBRATE} --data=photos --std=0", 2, "must be positive"),
        (f"{CALIBRATE} --data=photos --crop=87.5", 2, "--crop cannot be 87.5"),
        (f"{CALIBRATE} --data=photos --crop=0.9 --fit=stretch", 2, "--crop does not go with"),
        ("dpuforge-run net_kv260.xmodel", 2, "an argument is missing"),
        ("dpuforge-run net_kv260.xmodel photos --threads=two", 2, "--threads cannot be 'two'"),
        ("dpuforge-run net_kv260.xmodel photos --backend=gpu", 2, "unknown backend"),
        ("dpuforge-run net_kv260.xmodel nan.npy", 1, "NaN"),
    ],
)
def test_bad_input_gets_a_cause_and_loses_nothing(here, command, code, message):
    np.save("nan.npy", np.full((3, 16, 16), np.nan, np.float32))
    np.save("small.npy", np.zeros((3, 8, 8), np.float32))

    def contents():
        return {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}

    before = contents()
    assert message in run(*command.split(), code=code).stderr
    assert contents() == before


def test_a_write_that_fails_keeps_the_earlier_file(here):
    before = (here / "net_kv260.xmodel").read_bytes()
    result = run(
        *(
            "dpuforge",
            "compile",
            "out/net_int.xmodel",
            "--target=B512",
            "--output=net_kv260.xmodel",
        ),
        code=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert "cannot write 'net_kv260.xmodel'" in result.stderr
    assert (here / "net_kv260.xmodel").read_bytes() == before
    assert not list(here.glob(".*"))


def test_progress_shows_on_a_terminal_only(here):
    arguments = [*CALIBRATE.split()[1:], "--data=photos"]
    assert run("dpuforge", *arguments).stderr == ""
    screen, terminal = pty.openpty()
    actions = [(os.POSIX_SPAWN_DUP2, terminal, 2)]
    command = [program_path("dpuforge"), *arguments]
    os.waitpid(os.posix_spawnp(command[0], command, os.environ, file_actions=actions), 0)
    os.close(terminal)
    assert b"Calibrating [" in os.read(screen, 1000)
    os.close(screen)
