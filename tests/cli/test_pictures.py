"""Pictures as cameras and editors save them."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from echo import refusal, save_echo, seen
from helpers import run
from PIL import Image, ImageOps, PngImagePlugin
from torchvision import transforms

# Flat blocks, which JPEG keeps nearly as they are.
RGB = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
GREY = RGB[..., 0]
GREY_AS_RGB = np.dstack([GREY] * 3)
DEEP = GREY * np.uint16(16) + 5  # From a 12-bit sensor.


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
    "sixteen.png": (Image.fromarray(DEEP), {}, np.dstack([DEEP] * 3)),
    "sixteen.tiff": (Image.fromarray(DEEP), {}, np.dstack([DEEP] * 3)),
    "float.tif": (Image.fromarray(GREY * np.float32(-3.5)), {}, GREY_AS_RGB * -3.5),
    "grey.jpg": (Image.fromarray(GREY), turned(1), GREY_AS_RGB),
    "cmyk.jpg": (Image.fromarray(RGB).convert("CMYK"), turned(1), RGB),
    "progressive.jfif": (Image.fromarray(RGB), {"progressive": True, **turned(1)}, RGB),
    "right.JPG": (Image.fromarray(np.rot90(RGB)), turned(6), RGB),
    "mirrored.jpeg": (Image.fromarray(RGB[:, ::-1]), turned(2), RGB),
    "left.png": (Image.fromarray(np.rot90(RGB, -1)), turned(8), RGB),
    "misnamed.jpg": (Image.fromarray(RGB), {"format": "PNG"}, RGB),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    save_echo(1, 3, 32, 48)


def pixels_of(*arguments):
    return seen(*arguments, "--divisor=1").transpose(0, 2, 3, 1)


def quantize(*flags, code=0):
    return run("dpuforge", "quantize", "net.onnx", "--output_dir=q", *flags, code=code).stderr


def calibrated(*flags):
    """Writes q/net_int.xmodel, and returns the preprocessing that it records."""
    quantize("--quant_mode=calib", "--data=photos", *flags)
    quantize("--quant_mode=test")
    return json.loads(Path("q/quant_info.json").read_text())["preprocessing"]


def test_every_kind_of_picture_gives_its_pixels():
    for name, (picture, options, _) in PICTURES.items():
        Path("photos", name).parent.mkdir(exist_ok=True)
        picture.save(Path("photos", name), **options)
    errors = {
        name: np.abs(pixels - PICTURES[name][2]).max()
        for name, pixels in zip(sorted(PICTURES), pixels_of("photos"), strict=True)
    }
    assert {name: error for name, error in errors.items() if error > 2} == {}


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [*((suffix, RGB) for suffix in ("jpg", "png", "webp", "tif")), ("png", DEEP), ("tif", DEEP)],
)
def test_every_orientation_is_undone(suffix, pixels):
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # Pillow's numbers for the inverse turns.
    upright = Image.fromarray(pixels)
    for orientation in range(1, 9):
        stored = upright.transpose(undo[orientation]) if orientation > 1 else upright
        options = {"exif": turned(orientation)["exif"]} if suffix == "tif" else turned(orientation)
        stored.save(f"photos/{orientation}.{suffix}", lossless=True, **options)
    assert np.abs(pixels_of("photos") - np.atleast_3d(pixels)).max() <= 2


def test_an_orientation_in_text_is_undone():
    stored, xmp = Image.fromarray(np.rot90(RGB)), b'<rdf:Description tiff:Orientation="6"/>'
    stored.save("photos/a.jpg", xmp=xmp, quality=100, subsampling=0)
    stored.save("photos/b.webp", xmp=xmp, lossless=True)
    exif = turned(6)["exif"].tobytes()
    profile = f"\nexif\n{len(exif):8}\n{exif.hex()}\n"
    for key, text in (("XML:com.adobe.xmp", xmp.decode()), ("Raw profile type exif", profile)):
        chunks = PngImagePlugin.PngInfo()
        chunks.add_text(key, text, zip=True)
        stored.save(f"photos/{key[:3]}.png", pnginfo=chunks)
    assert np.abs(pixels_of("photos") - RGB).max() <= 2


def encoded(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_a_jpeg_is_read_whatever_surrounds_its_pixels():
    jpeg = encoded(Image.fromarray(np.rot90(RGB)), "JPEG", **turned(6))
    xmp = b"http://ns.adobe.com/xap/1.0/\0<x/>"
    Path("photos/a.jpg").write_bytes(jpeg + b"ftypmp42\xff\xda\x34")
    Path("photos/b.jpg").write_bytes(b"\xff\xd8\xff\xe1\0" + bytes([len(xmp) + 2]) + xmp + jpeg[2:])
    Path("photos/c.jpg").write_bytes(jpeg[:-2] + bytes(40) + jpeg[-2:] + jpeg[:300])
    assert np.abs(pixels_of("photos") - RGB).max() <= 2


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("jpeg", {}),
        ("jpeg", {"progressive": True}),
        *((kind, {}) for kind in ("png", "webp", "bmp", "tiff", "ppm")),
    ],
)
def test_a_picture_that_is_cut_short_gives_no_result(kind, options):
    noise = np.random.default_rng(0).integers(0, 256, RGB.shape, np.uint8)
    whole = encoded(Image.fromarray(noise), kind, **options)
    for tenths in range(10):
        Path(f"photos/{tenths}.{kind}").write_bytes(whole[: len(whole) * tenths // 10])
    assert "10 of 10 samples failed" in refusal("photos", "--divisor=1")


@pytest.mark.parametrize("size", [(24, 24), (17, 17), (15, 28), (30, 11)])
@pytest.mark.parametrize("share", [None, 0.875, 0.95, 1])
def test_scaling_and_cropping_are_torchvisions(size, share):
    save_echo(1, 3, *size)
    rng = np.random.default_rng(0)
    shapes = [size, (1, 1), (5, 9), (333, 500), (500, 37), *rng.integers(2, 120, (15, 2))]
    expected = []
    for index, (height, width) in enumerate(shapes):
        picture = Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8))
        picture.save(f"photos/{index}.png")
        scaled = size
        if share and size[0] == size[1]:
            scaled = int(size[0] / share)
        elif share:  # The smallest that covers both sides, since Resize has no such mode.
            rows, columns = (int(extent / share) for extent in size)
            scaled = max(rows, columns * height // width), max(columns, rows * width // height)
        expected.append(transforms.CenterCrop(size)(transforms.Resize(scaled)(picture)))
    errors = np.abs(pixels_of("photos", *([f"--crop={share}"] if share else [])) - expected)
    assert errors.max() <= 1
    assert errors.mean() < 0.3


def test_a_grey_model_sees_pillows_grey():
    save_echo(1, 1, 32, 48)
    Image.fromarray(RGB).save("a.png")
    assert np.array_equal(pixels_of("a.png")[0, ..., 0], ImageOps.grayscale(Image.fromarray(RGB)))


def test_pictures_need_a_preprocessing_and_arrays_take_none():
    Image.fromarray(RGB).save("a.png")
    assert "--mean, --std, --divisor" in refusal("a.png", code=2)
    np.save("x.npy", seen("a.png", "--divisor=255"))
    assert "are for pictures" in refusal("x.npy", "--mean=0.5", code=2)
    quantize("--quant_mode=calib", "--data=x.npy")
    assert "records no preprocessing" in quantize("--quant_mode=test", "--data=a.png", code=2)


def test_a_divisor_is_never_applied_to_another_depth():
    Image.fromarray(DEEP).save("photos/deep.png")
    Image.fromarray(GREY).save("plain.png")
    assert "it has 16-bit values" in quantize("--quant_mode=calib", "--data=photos", code=1)
    assert "it has 16-bit values" in refusal("photos", "--mean=0.5")
    assert "it has 8-bit values" in refusal("plain.png", "--divisor=65535")
    actual = seen("photos", "--divisor=4095", "--mean=0.5")[0, 0]
    np.testing.assert_allclose(actual, DEEP / 4095 - 0.5, atol=1e-6)
    np.testing.assert_allclose(seen("photos", "--bits=16")[0, 0], DEEP / 255, rtol=1e-6)
    calibrated("--divisor=1")
    assert "it has 8-bit values" in refusal("plain.png", model="q/net_int.xmodel")


def test_a_stored_crop_leaves_a_picture_of_the_inputs_size_alone():
    Image.fromarray(RGB).save("photos/a.png")
    Image.fromarray(RGB).resize((99, 50)).save("large.png")
    calibrated()
    info = json.loads(Path("q/quant_info.json").read_text())
    stored = {"bgr": False, "divisor": 255.0, "fit": "crop", "mean": [0.0], "std": [1.0]}
    info["preprocessing"] = (
        stored if isinstance(info["preprocessing"], dict) else json.dumps(stored)
    )
    Path("q/quant_info.json").write_text(json.dumps(info))
    quantize("--quant_mode=test")
    for path, flag in (("photos", "--fit=stretch"), ("large.png", "--crop=0.875")):
        actual = seen(path, model="q/net_int.xmodel")
        np.testing.assert_allclose(actual, seen(path, flag), atol=1 / 64)


def test_a_link_back_up_repeats_nothing_and_strays_are_named():
    Path("photos/sub").mkdir()
    Path("photos/sub/up").symlink_to("..")
    Image.fromarray(RGB).save("photos/a.png")
    for stray in ("IMG_1.HEIC", "Thumbs.db", "sub/._a.png"):
        Path("photos", stray).write_text("not a picture")
    assert len(pixels_of("photos")) == 1
    notes = refusal("photos", "--divisor=1", code=0)
    assert "skipped 3 files" in notes and "photos/IMG_1.HEIC" in notes


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.tif", "is a TIFF with transparency"), ("a.gif", "is of a format that is not read")],
)
def test_a_picture_that_would_be_misread_is_named(name, message):
    Image.fromarray(np.dstack([RGB, GREY])).save(name)
    assert f"{name}' {message}" in refusal(name, "--divisor=1")
