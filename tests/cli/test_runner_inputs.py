"""Videos and raw tensors, and the installed C++ library on pictures."""

import os
import re
import struct
import subprocess

import numpy as np
import pytest
import torch
from board import BUILD, files_in, needs_mock, run_json, with_dpu
from detectors import fixed
from helpers import ROOT, run, small_classifier
from PIL import Image

pytestmark = pytest.mark.usefixtures("here")


def write_avi(path, frames):
    """Uncompressed, so that the decoder gives the very pixels back."""

    def chunk(kind, body):
        return kind + struct.pack("<I", len(body)) + body

    count, height, width, _ = frames.shape
    header = struct.pack("<14I", 40000, 0, 0, 0, count, 0, 1, 0, width, height, 0, 0, 0, 0)
    stream = b"vids" + struct.pack("<13I", 0, 0, 0, 0, 1, 25, 0, count, 0, 0, 0, 0, 0)
    bitmap = struct.pack("<IiiHH6I", 40, width, -height, 1, 24, 0, 0, 0, 0, 0, 0)
    streams = chunk(b"LIST", b"strl" + chunk(b"strh", stream) + chunk(b"strf", bitmap))
    movie = b"".join(chunk(b"00db", frame[..., ::-1].tobytes()) for frame in frames)
    headers = chunk(b"LIST", b"hdrl" + chunk(b"avih", header) + streams)
    path.write_bytes(chunk(b"RIFF", b"AVI " + headers + chunk(b"LIST", b"movi" + movie)))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A classifier that records its preprocessing, and eight pictures, also as a video."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("inputs")
    pixels = np.random.default_rng(0).integers(0, 256, (8, 24, 32, 3), np.uint8)
    (folder / "photos").mkdir()
    for index, picture in enumerate(pixels):
        Image.fromarray(picture).save(folder / f"photos/{index}.png")
    write_avi(folder / "clip.avi", pixels)
    program = torch.export.export(small_classifier(), (torch.zeros(1, 3, 16, 16),))
    torch.export.save(program, folder / "net.pt2")
    flags = (
        "--data=photos",
        "--mean=0.5,0.4,0.3",
        "--std=0.2",
        "--crop=0.8",
        "--output=net.xmodel",
    )
    run("dpuforge", "deploy", "net.pt2", "--target=kv260", *flags, cwd=folder)
    return folder


def test_a_videos_frames_give_what_its_pictures_give():
    run("dpuforge-run", "net.xmodel", "photos/0.png", "photos", "photos", "--output_dir=a")
    inputs = ("photos/0.png", "clip.avi", "photos")
    samples = run_json("net.xmodel", *inputs, "--output_dir=b", "--frames=3")["samples"]
    assert [sample["input"] for sample in samples[:3]] == [inputs[0], "clip.avi[0]", "clip.avi[1]"]
    assert files_in("a") == files_in("b")
    assert len(np.unique(np.load("b/output.npy"), axis=0)) == 8


def test_a_bad_video_is_named(here):
    whole = (here / "clip.avi").read_bytes()
    (here / "cut.avi").write_bytes(whole[: -3 * (8 + 24 * 32 * 3)])
    assert "after 5 of its 8 frames" in run("dpuforge-run", "net.xmodel", "cut.avi", code=1).stderr
    (here / "text.mp4").write_text("not a video")
    for name, message in (("text.mp4", "is not a video"), ("absent.mp4", "cannot read")):
        printed = run("dpuforge-run", "net.xmodel", name, code=1).stderr
        assert message in printed
        assert name in printed


def test_raw_tensors_are_floats_or_the_dpus_int8(here):
    batch = np.random.default_rng(0).normal(size=(2, 3, 16, 16)).astype(np.float32)
    np.save("x.npy", batch)
    run("dpuforge-run", "net.xmodel", "x.npy", "--output_dir=expected", "--dump_dir=dump")
    (fixed,) = (x for x in map(np.load, (here / "dump").iterdir()) if x.shape == (2, 16, 16, 3))
    (here / "raw").mkdir()
    batch[0].tofile("raw/0.bin")
    fixed[1].tofile("raw/1.int8")
    run("dpuforge-run", "net.xmodel", "raw", "--output_dir=actual")
    assert files_in("actual") == files_in("expected")
    batch.tofile("two.bin")
    printed = run("dpuforge-run", "net.xmodel", "two.bin", code=1).stderr
    assert "has 6144 bytes" in printed
    assert "3072 as float32 [1, 3, 16, 16], or 768 as the DPU's int8 [1, 16, 16, 3]" in printed


@needs_mock
def test_the_sample_builds_against_an_installation_and_agrees_with_the_runner(here):
    for arguments in (
        ("--install", BUILD, "--component=runtime", f"--prefix={here}/first"),
        ("-E", "rename", "first", "moved"),
        ("-S", ROOT / "samples/cpp", "-B", "app", f"-DCMAKE_PREFIX_PATH={here}/moved"),
        ("--build", "app"),
    ):
        run("cmake", *arguments)
    pictures = [f"photos/{index}.png" for index in range(8)]
    expected = [sample["top"][0] for sample in run_json("net.xmodel", "photos")["samples"]]
    for environment, backend in ((os.environ, "host"), (with_dpu(), "xrt")):
        printed = run("app/classify", "net.xmodel", *pictures, env=environment).stdout
        assert printed.startswith(f"backend {backend}\n")
        found = re.findall(r"class (\d+), score (\S+)", printed)
        assert [(int(best), float(score)) for best, score in found] == [
            (best["class"], pytest.approx(best["score"], rel=1e-5)) for best in expected
        ]
    assert "check that it was read" in run("app/classify", "net.xmodel", "no.png", code=1).stderr
    fixed("boxes.xmodel", [[[16.0, 32, 48, 56, 0.5, 1]]], head="boxes", class_names=["a", "b"])
    printed = run("app/detect", "boxes.xmodel", "photos/0.png", "drawn.png").stdout
    assert printed == "b 0.5 from 8 12 to 24 21\n"
    run("dpuforge-run", "boxes.xmodel", "photos/0.png", "--draw=out")
    np.testing.assert_array_equal(Image.open("drawn.png"), Image.open("out/0.png"))
    subprocess.run(["moved/bin/dpuforge-run", "--query"], env=with_dpu(), check=True)
