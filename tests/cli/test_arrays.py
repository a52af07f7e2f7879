"""Arrays as people save them, and the runner's results as they are written."""

import json
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
from echo import refusal, save_echo, save_onnx, seen
from helpers import run
from onnx import helper
from PIL import Image

X = np.random.default_rng(0).integers(0, 2000, (4, 3, 5, 6)).astype(np.float32)
GREY = X[:, :1]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_echo(1, 3, 5, 6)


@pytest.mark.parametrize("code", ["f2", "f4", "f8", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_every_type_order_and_container_gives_the_values(code):
    values = X if code[0] == "u" else X - 1000
    Path("data").mkdir()
    for index, save in enumerate((np.save, np.savez, np.savez_compressed)):
        save(f"data/{index}a", values.astype(f"<{code}"))
        save(f"data/{index}b", np.asfortranarray(values, f">{code}"))
    assert np.array_equal(seen("data", "--frames=3"), np.concatenate([values] * 6))


def test_every_half_float_is_exact():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16).reshape(1, 2, -1)
    save_echo(*halves.shape)
    np.save("x.npy", halves)
    np.testing.assert_array_equal(seen("x.npy"), halves.astype(np.float32))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (X[0], X[:1]),
        (X[:, None], X),
        (X.reshape(2, 2, 3, 5, 6), X),
        (X.transpose(0, 2, 3, 1), X),
        (X[0].transpose(1, 2, 0), X[:1]),
        (X, X.transpose(0, 2, 3, 1)),
        (GREY[:, 0], GREY),
        (GREY[0, 0], GREY[:1]),
        (GREY.transpose(0, 2, 3, 1), GREY),
        (GREY.reshape(4, 30), GREY),
    ],
)
def test_a_shape_with_one_meaning_is_read(stored, expected):
    save_echo(1, *expected.shape[1:])
    np.save("x.npy", stored)
    assert np.array_equal(seen("x.npy"), expected)


@pytest.mark.parametrize(
    ("channels", "stored", "message"),
    [
        (3, X.reshape(4, 90), "has shape [4, 90]"),
        (3, X.swapaxes(2, 3), "has shape [4, 3, 6, 5]"),
        (1, X[:1], "has shape [1, 3, 5, 6]"),
        (3, X.astype(np.uint8), "could be pixels"),
        (3, X.astype(np.complex64), "its elements are '<c8'"),
    ],
)
def test_an_array_with_two_meanings_is_refused(channels, stored, message):
    save_echo(1, channels, 5, 6)
    np.save("x.npy", stored)
    assert message in refusal("x.npy")


def test_integers_must_fit():
    save_echo(1, 2, element=onnx.TensorProto.INT32)
    np.save("x.npy", np.int64([[-7, 2**31 - 1]]))
    assert seen("x.npy").tolist() == [[-7, 2**31 - 1]]
    for misfit in (2**31, 0.5):
        np.save("x.npy", np.array([[1, misfit]]))
        assert f"holds {misfit}, which does not fit int32" in refusal("x.npy")


def test_an_archive_gives_each_input_its_array():
    np.savez("x.npz", labels=np.arange(4), names=np.array(list("abcd")), images=X)
    assert np.array_equal(seen("x.npz"), X)
    np.savez("x.npz", train=X, test=X)
    assert "several arrays that fit input 'x'" in refusal("x.npz")
    save_onnx([helper.make_node("Sub", ["a", "b"], ["y"])], dict.fromkeys("ab", (1, 3, 5, 6)))
    np.savez("named.npz", b=X, a=3 * X)
    np.savez("ordered.npz", 3 * X, X)
    assert np.array_equal(seen("named.npz"), 2 * X)
    assert np.array_equal(seen("ordered.npz"), 2 * X)


def test_a_damaged_archive_gives_no_result():
    np.savez("x.npz", np.tile(X, (9, 1, 1, 1)))
    whole = Path("x.npz").read_bytes()
    for damaged in (whole[:-100], whole[:9000] + b"?" + whole[9001:]):
        Path("x.npz").write_bytes(damaged)
        result = run("dpuforge-run", "net.xmodel", "x.npz", code=1)
        assert "x.npz" in result.stderr
        assert result.stdout == ""


def test_a_bad_picture_costs_only_its_own_result():
    Path("photos").mkdir()
    for level in range(30):
        Image.new("L", (6, 5), level).save(f"photos/{level}.png")
    for bad in (0, 17):
        Path(f"photos/{bad}.png").write_text("gone")
    flags = ("--divisor=1", "--output_dir=out", "--frames=3", "--json")
    result = run("dpuforge-run", "net.xmodel", "photos", *flags, code=1)
    good = [level for level in range(30) if level not in (0, 17)]
    assert np.load("out/y.npy")[:, 0, 0, 0].tolist() == good
    report = json.loads(result.stdout)
    assert [sample["input"] for sample in report["samples"]] == [f"photos/{i}.png" for i in good]
    assert [sample["input"] for sample in report["failed"]] == ["photos/0.png", "photos/17.png"]
    assert "2 of 30 samples failed" in result.stderr
    assert [path.name for path in Path("out").iterdir()] == ["y.npy"]


def test_a_full_disk_keeps_the_earlier_results_and_the_new_ones_so_far():
    np.save("x.npy", X)
    seen("x.npy")
    np.save("x.npy", -X)
    result = run(
        *("dpuforge-run", "net.xmodel", "x.npy", "--output_dir=out"),
        code=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert "y.npy.partial' has the first 2 samples" in result.stderr
    assert np.array_equal(np.load("out/y.npy"), X)
    assert np.array_equal(np.load("out/y.npy.partial"), -X[:2])


@pytest.mark.measures_memory
def test_memory_does_not_grow_with_the_results():
    save_echo(1, 3, 256, 256)
    Image.new("RGB", (4, 4)).save("a.png")

    def peak_kilobytes(count):
        command = ("dpuforge-run", "net.xmodel", *["a.png"] * count, "--divisor=1")
        return int(run("time", "--format=%M", *command, "--output_dir=out").stderr)

    assert peak_kilobytes(60) - peak_kilobytes(4) < 10_000  # The results have 46,000.
