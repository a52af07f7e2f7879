"""The runner on detectors: pictures, videos and streams, and what goes wrong with them."""

import contextlib
import http.server
import json
import resource
import signal
import subprocess
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from detectors import fixed, noise
from helpers import program_path, run

import dpuforge

NAME = 'a"b\\ \x1b[2J%s{0}<i>ü猫\u202e'
FRAMES = 40


def write_video(path, codec, frames=FRAMES, size=(120, 160)):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 25, size[::-1])
    for seed in range(frames):
        writer.write(noise(*size, seed % 50))
    writer.release()


def frames_in(path):
    capture, count = cv2.VideoCapture(str(path)), 0
    while capture.read()[0]:
        count += 1
    return count


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    rows = [[[16.0, 32, 48, 56, 0.9, 1], [0, 0, 8, 8, 0.3, 0]]]
    fixed(folder / "net.xmodel", rows, head="boxes", class_names=["plain", NAME])
    (folder / "photos/deep").mkdir(parents=True)
    for name in ("a.png", "b.bmp", "deep/a.jpg"):
        cv2.imwrite(str(folder / "photos" / name), np.zeros((128, 256, 3), np.uint8))
    write_video(folder / "clip.mp4", "mp4v")
    return folder


pytestmark = pytest.mark.usefixtures("here")


def samples(*arguments, code=0):
    return json.loads(run("dpuforge-run", "net.xmodel", *arguments, "--json", code=code).stdout)


def test_detections_as_json_and_text():
    (sample,) = samples("photos/a.png", "--confidence=0.5")["samples"]
    assert sample["input"] == "photos/a.png"
    assert sample["detections"] == [
        {"box": [64, 64, 192, 112], "score": 0.9, "class": 1, "name": NAME}
    ]
    printed = run("dpuforge-run", "net.xmodel", "photos/a.png").stdout
    assert "(64, 64) to (192, 112)" in printed and "%s{0}<i>ü猫" in printed
    assert not {"\x1b", "\u202e"} & set(printed)
    assert (
        "nothing found"
        in run("dpuforge-run", "net.xmodel", "photos/a.png", "--confidence=1").stdout
    )
    for flag in ("--confidence=25", "--iou=0,5", "--max_detections=0"):
        assert "cannot be" in run("dpuforge-run", "net.xmodel", "photos", flag, code=2).stderr


def test_drawings_keep_their_names_and_spare_the_inputs():
    run("dpuforge-run", "net.xmodel", "photos", "photos/a.png", "--draw=out")
    written = sorted(str(path) for path in Path("out").rglob("*.*"))
    assert written == ["out/a-2.png", "out/a.png", "out/b.bmp.png", "out/deep/a.jpg"]
    drawn = cv2.imread("out/a.png")
    assert drawn[64:112, 64].any(1).all() and drawn[112, 64:192].any(1).all()
    assert not drawn[70:106, 70:186].any()
    assert len(np.unique(drawn[50:62, 66:180].reshape(-1, 3), axis=0)) > 20  # The label's letters.
    prediction = dpuforge.Session("net.xmodel").predict("photos/a.png")
    np.testing.assert_array_equal(prediction.draw("photos/a.png"), drawn)
    for arguments in (("photos", "--draw=photos/"), ("clip.mp4", "--draw=.")):
        assert "would replace" in run("dpuforge-run", "net.xmodel", *arguments, code=2).stderr


@pytest.mark.parametrize(
    ("victim", "arguments"),
    [
        ("photos/deep/a.png", "photos --draw=photos/deep"),
        ("photos/photos/a.png", "photos --draw=."),
        ("out/a.png", "link.png photos/a.png --draw=out"),
    ],
)
def test_no_drawing_replaces_an_input_in_another_folder(victim, arguments):
    Path(victim).parent.mkdir(exist_ok=True)
    cv2.imwrite(victim, noise(32, 32, 0))
    Path("link.png").symlink_to(victim)
    before = {path: path.read_bytes() for path in [Path(victim), *Path("photos").rglob("*.*")]}
    assert "would replace" in run("dpuforge-run", "net.xmodel", *arguments.split(), code=2).stderr
    assert {path: path.read_bytes() for path in before} == before


def test_no_output_replaces_an_input():
    (port,) = dpuforge.Session("net.xmodel").inputs
    name = dpuforge.Session("net.xmodel").outputs[0].name + ".npy"
    np.save(name, np.zeros(port.shape, np.float32))
    printed = run("dpuforge-run", "net.xmodel", name, "--output_dir=.", code=2).stderr
    assert "--output_dir would replace the input" in printed
    assert list(np.load(name).shape) == port.shape


def test_a_file_drops_no_frame():
    result = samples("clip.mp4", "--draw=out", "--frames=3")
    assert [sample["frame"] for sample in result["samples"]] == list(range(FRAMES))
    assert result["files"] == ["out/clip.mp4"] == [str(path) for path in Path("out").iterdir()]
    assert frames_in("out/clip.mp4") == FRAMES


@pytest.mark.parametrize(("name", "codec"), [("bad.mp4", "mp4v"), ("bad.avi", "MJPG")])
def test_a_damaged_frame_is_an_error_and_the_rest_goes_on(name, codec):
    write_video(name, codec)
    whole = bytearray(Path(name).read_bytes())
    start = whole.index(b"\xff\xda" if codec == "MJPG" else b"\0\0\1\xb6", len(whole) // 2) + 200
    whole[start : start + 400] = b"\xff\x00" * 200
    Path(name).write_bytes(whole)
    result = samples(name, "--draw=out", code=1)
    assert "is damaged at or near frame" in result["failed"][0]["error"]
    assert frames_in("out/bad.mp4") == len(result["samples"]) >= FRAMES - 3


def limited(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_leaves_whole_files():
    write_video("long.mp4", "mp4v", 600)
    Path("out").mkdir()
    Path("out/long.mp4").write_text("from an earlier run")
    command = ("dpuforge-run", "net.xmodel", "long.mp4", "--draw=out", "--json")
    result = run(*command, code=1, preexec_fn=limited(1 << 20))
    assert "the disk is full" in result.stderr
    assert 600 > frames_in("out/long.partial.mp4") == len(json.loads(result.stdout)["samples"]) > 0
    assert Path("out/long.mp4").read_text() == "from an earlier run"

    result = run(
        "dpuforge-run", "net.xmodel", "photos", "--draw=few", code=1, preexec_fn=limited(100)
    )
    assert "cannot write 'few/a.png'" in result.stderr
    assert not list(Path("few").iterdir())
    with open("/dev/full", "w") as full:
        command = [program_path("dpuforge-run"), "net.xmodel", "clip.mp4"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write to standard output" in result.stderr


@contextlib.contextmanager
def camera(frames, pause=0.0, hangs=False):
    """A server of our own that sends JPEG frames, as network cameras do."""
    picture = cv2.imencode(".jpg", noise(120, 160))[1].tobytes()
    part = b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(picture)
    closed = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=x")
            self.end_headers()
            with contextlib.suppress(OSError):
                for _ in range(frames):
                    self.wfile.write(part + picture + b"\r\n")
                    time.sleep(pause)
            if hangs:
                closed.wait()

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://me:secret@127.0.0.1:{server.server_port}/live?key=secret"
        finally:
            closed.set()
            server.shutdown()


@pytest.mark.parametrize("hangs", [False, True])
def test_a_lost_camera_is_an_error_and_its_video_plays(hangs):
    with camera(200, hangs=hangs) as address:
        flags = ("--json", "--draw=out", "--timeout=1")
        result = run("dpuforge-run", "net.xmodel", address, *flags, code=1)
    *lines, last = map(json.loads, result.stdout.splitlines())
    assert "was lost after" in last["error"] and "was lost" in result.stderr
    assert "secret" not in result.stdout + result.stderr
    good = [line for line in lines if "detections" in line]
    assert frames_in("out/stream.mp4") == len(good) > 0
    assert good[-1]["frame"] + 1 == len(good) + good[-1]["dropped"] >= 199


def test_a_slow_reader_makes_a_live_source_drop_frames_until_it_is_stopped():
    with camera(10**6, pause=0.001) as address:
        command = [program_path("dpuforge-run"), "net.xmodel", address, "--json", "--draw=out"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096
        ) as runner:
            lines = [json.loads(runner.stdout.readline())]
            while lines[-1]["dropped"] == 0:
                time.sleep(0.02)
                lines.append(json.loads(runner.stdout.readline()))
            runner.send_signal(signal.SIGINT)
            lines += map(json.loads, runner.stdout)
            assert runner.wait() == 0
            assert f"Ran {len(lines)} frames, and dropped" in runner.stderr.read().decode()
    assert frames_in("out/stream.mp4") == len(lines)


def test_a_camera_that_is_not_there_is_named():
    assert "/dev/video250" in run("dpuforge-run", "net.xmodel", "250", code=1).stderr
    assert "only input" in run("dpuforge-run", "net.xmodel", "250", "photos", code=2).stderr


@pytest.mark.slow
@pytest.mark.measures_memory
def test_memory_stays_flat_over_ten_thousand_frames():
    write_video("long.mp4", "mp4v", 10_000)

    def peak(count):
        command = [program_path("dpuforge-run"), "net.xmodel", "long.mp4", "--draw=out", "--json"]
        timed = run("/usr/bin/time", "--format=%M", *command, f"--count={count}")
        assert len(json.loads(timed.stdout)["samples"]) == count
        return int(timed.stderr.split()[-1])

    assert peak(10_000) < peak(1000) + 3000  # In kilobytes. The video's index grows.
