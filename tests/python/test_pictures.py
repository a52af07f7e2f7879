"""Pictures as cameras and editors save them."""

import numpy as np
import onnx
import pytest
from helpers import run
from onnx import helper
from PIL import Image
from test_hostile_input import onnx_model

import dpuforge

# Flat blocks, which JPEG keeps nearly as they are.
RGB = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
GREY = RGB[..., 0]
GREY_AS_RGB = np.dstack([GREY] * 3)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif, "quality": 100, "subsampling": 0}


PICTURES = {  # The picture, how it is saved, and what the model should see.
    "upper.PNG": (Image.fromarray(RGB), {}, RGB),
    "größe/猫 1.bmp": (Image.fromarray(RGB), {}, RGB),
    "grey.png": (Image.fromarray(GREY), {}, GREY_AS_RGB),
    "grey_alpha.png": (Image.fromarray(np.dstack([GREY, RGB[..., 1]])), {}, GREY_AS_RGB),
    "alpha.png": (Image.fromarray(np.dstack([RGB, GREY])), {}, RGB),
    "opaque.tif": (Image.fromarray(RGB).convert("RGBA"), {}, RGB),
    "alpha.webp": (Image.fromarray(np.dstack([RGB, GREY | 1])), {"lossless": True}, RGB),
    "palette.png": (Image.fromarray(RGB).quantize(), {}, RGB),
    "16_bits.png": (Image.fromarray(GREY * np.uint16(257)), {}, GREY_AS_RGB),
    "16_bits.tiff": (Image.fromarray(GREY * np.uint16(257)), {}, GREY_AS_RGB),
    "cmyk.jpg": (Image.fromarray(RGB).convert("CMYK"), turned(1), RGB),
    "progressive.jfif": (Image.fromarray(RGB), {"progressive": True, **turned(1)}, RGB),
    "right.JPG": (Image.fromarray(np.rot90(RGB)), turned(6), RGB),
    "mirrored.jpeg": (Image.fromarray(RGB[:, ::-1]), turned(2), RGB),
    "left.png": (Image.fromarray(np.rot90(RGB, -1)), turned(8), RGB),
    "misnamed.jpg": (Image.fromarray(RGB), {"format": "PNG"}, RGB),
}


@pytest.fixture
def seen(tmp_path):
    """Runs the folder `photos` through a model that returns its input: (pixels, notes)."""
    model = onnx_model([helper.make_node("Relu", ["x"], ["y"])], (1, 3, 32, 48))
    onnx.save(model, tmp_path / "net.onnx")
    dpuforge.convert(tmp_path / "net.onnx", None, output=tmp_path / "net.xmodel")
    (tmp_path / "photos").mkdir()

    def read(code=0):
        arguments = ("net.xmodel", "photos", "--divisor=1", "--output_dir=.")
        notes = run("dpuforge-run", *arguments, cwd=tmp_path, code=code).stderr
        return None if code else np.load(tmp_path / "y.npy").transpose(0, 2, 3, 1), notes

    return read


def test_every_kind_of_picture_gives_its_pixels(seen, tmp_path):
    for name, (picture, options, _) in PICTURES.items():
        (tmp_path / "photos" / name).parent.mkdir(exist_ok=True)
        picture.save(tmp_path / "photos" / name, **options)
    errors = {
        name: np.abs(pixels - PICTURES[name][2]).max()
        for name, pixels in zip(sorted(PICTURES), seen()[0], strict=True)
    }
    assert {name: error for name, error in errors.items() if error > 2} == {}


def test_a_link_back_up_repeats_nothing_and_strays_are_named(seen, tmp_path):
    (tmp_path / "photos/sub").mkdir()
    (tmp_path / "photos/sub/up").symlink_to("..")
    Image.fromarray(RGB).save(tmp_path / "photos/a.png")
    for stray in ("IMG_1.HEIC", "Thumbs.db", "sub/._a.png"):
        (tmp_path / "photos" / stray).write_text("not a picture")
    pixels, notes = seen()
    assert len(pixels) == 1
    assert "skipped 3 files" in notes and "photos/IMG_1.HEIC" in notes


@pytest.mark.parametrize(
    ("pixels", "message"),
    [(np.dstack([RGB, GREY]), "is a TIFF with transparency"), (GREY / np.float32(255), "")],
)
def test_a_tiff_that_would_be_misread_is_named(seen, tmp_path, pixels, message):
    Image.fromarray(pixels).save(tmp_path / "photos/a.tif")
    assert f"a.tif' {message}" in seen(code=1)[1]
