"""What `make board` writes, on an emulated Cortex-A53 with nothing but glibc 2.28."""

import json
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from board import BUILD, MOCK, files_in, needs_mock, without_dpu
from cases import CASES, inputs_like
from helpers import assert_matches, run

import dpuforge

KIT = Path(os.environ.get("DPUFORGE_BOARD_KIT", "absent"))
BOARD = BUILD / "board-test"
BARE = KIT / "compiler/aarch64-conda-linux-gnu/sysroot"
PYTHON = KIT / "python3.9"
GCC_LIBRARIES = PYTHON / "lib"  # A libstdc++ and a libgcc_s that are not the ones in our files.
NAME = f"dpuforge-runtime-{dpuforge.__version__}-aarch64"
ARM_TOLERANCE = 1e-6  # Of an output's largest value. The C libraries round exp and the like apart.

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (BOARD / "dist").exists() or not KIT.exists(),
        reason="the boards' files are not built; run `make test-all`",
    ),
    pytest.mark.usefixtures("here"),
]


def on_arm(*command, root=BARE, code=0, **variables):
    settings = [word for pair in variables.items() for word in ("-E", "{}={}".format(*pair))]
    emulator = ("qemu-aarch64", "-cpu", "cortex-a53", "-L", root, *settings)
    return run(*emulator, *command, env=without_dpu(), code=code)


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """It is unpacked far from where it was built."""
    folder = tmp_path_factory.mktemp("any where")
    with tarfile.open(BOARD / f"dist/{NAME}.tar.gz") as archive:
        archive.extractall(folder)
    return folder / NAME


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Where pip has put the wheel, for Python 3.9."""
    folder = tmp_path_factory.mktemp("site")
    (wheel,) = BOARD.glob(f"dist/*-{dpuforge.__version__}-*.whl")
    board = ("--platform=manylinux_2_28_aarch64", "--python-version=3.9", "--no-compile")
    run(sys.executable, "-m", "pip", "install", "--no-deps", *board, f"--target={folder}", wheel)
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A detector with GroupNorms between its DPU subgraphs, and what x86-64 makes of an input."""
    torch.manual_seed(0)
    folder, (model, example) = tmp_path_factory.mktemp("arm"), CASES["rotated_fcos"]()
    batches = [inputs_like(example, draw) for draw in range(4)]
    dpuforge.quantize(model, batches, output=folder / "int.xmodel")
    dpuforge.compile(folder / "int.xmodel", "kv260", folder / "net.xmodel")
    np.save(folder / "x.npy", batches[0][0])
    flags = ("--backend=host", "--output_dir=x86/outputs", "--dump_dir=x86/int8")
    run("dpuforge-run", "net.xmodel", "x.npy", *flags, cwd=folder)
    return folder


def assert_results_are_x86s(folder):
    assert files_in(f"{folder}/int8") == files_in("x86/int8")
    expected = {path.name: np.load(path) for path in Path("x86/outputs").iterdir()}
    actual = {name: np.load(f"{folder}/outputs/{name}") for name in expected}
    assert_matches(actual, expected, ARM_TOLERANCE)


def test_it_is_small_and_asks_little_of_a_board(download, site):
    assert (BOARD / f"dist/{NAME}.tar.gz").stat().st_size < 15_000_000
    files = [x for folder in (download, site) for x in folder.rglob("*") if x.is_file()]
    binaries = [x for x in files if x.read_bytes().startswith(b"\x7fELF")]
    assert len({x.resolve() for x in binaries}) >= 4
    limits = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}
    for path in binaries:
        needs = run("readelf", "--version-info", path).stdout.split("Version needs section")[1]
        versions = re.findall(r"Name: (\w+)_([\d.]+)", needs)
        assert versions
        for family, number in versions:
            assert tuple(map(int, number.split("."))) <= limits[family], (path, family, number)
        dynamic = run("readelf", "--dynamic", path).stdout
        needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", dynamic))
        assert needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "ld-linux-aarch64"}
        assert all(x.startswith("$ORIGIN") for x in re.findall(r"PATH\).*\[(.*)\]", dynamic))
        assert os.fsencode(KIT) not in path.read_bytes()


def test_the_deb_has_the_same_files(download):
    (package,) = BOARD.glob(f"dist/*_{dpuforge.__version__}_arm64.deb")
    run("dpkg-deb", "--extract", package, "deb")
    run("diff", "--recursive", "--no-dereference", "deb/usr", download)


def test_the_neon_kernels_equal_the_plain_ones():
    program = BOARD / "tests/kernels/kernel_properties"
    families = on_arm(program, 60, LD_LIBRARY_PATH=GCC_LIBRARIES).stdout.splitlines()
    assert len(families) == 13
    assert all(re.search(r": [1-9]\d* of \d+ cases ran on neon$", line) for line in families)


def test_it_gives_x86s_results(download):
    flags = ("--output_dir=arm/outputs", "--dump_dir=arm/int8")
    on_arm(download / "bin/dpuforge-run", "net.xmodel", "x.npy", *flags)
    assert_results_are_x86s("arm")


def python_on_arm(site, script, *arguments):
    return on_arm(
        *(PYTHON / "bin/python3.9", "-c", script, *arguments),
        PYTHONPATH=f"{site}:{KIT}/numpy",
        LD_LIBRARY_PATH=GCC_LIBRARIES,
    ).stdout


PREDICT = """
import json, sys, dpuforge
found = dpuforge.Session("yolo.xmodel", "host").predict(sys.argv[1])
found.draw(sys.argv[1], "from_python.jpg")
print(json.dumps(found.as_dict()["detections"]))
"""


def test_it_draws_yolov8ns_boxes_on_a_jpeg(download, site, shared):
    data, model = shared / "coco/data.yaml", shared / "models/yolov8n.onnx"
    flags = (f"--data={data}", "--subset_len=8", "--output_dir=.")
    run("dpuforge", "quantize", model, "--quant_mode=calib", *flags)
    run("dpuforge", "quantize", model, "--quant_mode=test", "--output_dir=.")
    dpuforge.compile("yolov8n_int.xmodel", "kv260", "yolo.xmodel")
    assert dpuforge._core.decodes_cells(dpuforge.Session("yolo.xmodel", "host")._session)
    picture = max((shared / "coco/labels/val").iterdir(), key=lambda path: path.stat().st_size)
    picture = shared / "coco/images/val" / picture.with_suffix(".jpg").name

    def boxes(runner, *program, folder):
        flags = (f"--draw={folder}", f"--dump_dir={folder}/dump", "--json")
        printed = runner(*program, "yolo.xmodel", picture, *flags).stdout
        return json.loads(printed)["samples"][0]["detections"]

    expected = boxes(run, "dpuforge-run", folder="x86")
    assert len(expected) >= 3
    assert boxes(on_arm, download / "bin/dpuforge-run", folder="arm") == expected
    assert files_in("arm/dump") == files_in("x86/dump")
    assert json.loads(python_on_arm(site, PREDICT, picture)) == expected
    drawn = cv2.imread(f"x86/{picture.name}")
    assert np.abs(drawn - cv2.imread(str(picture)).astype(int)).max() > 100
    for path in (f"arm/{picture.name}", "from_python.jpg"):
        np.testing.assert_array_equal(cv2.imread(path), drawn)


RUN_IN_EVERY_WAY = """
import sys
import numpy as np
import dpuforge, vart, vitis_ai_library, xir
from pynq_dpu import DpuOverlay
assert (sys.version_info[:2], np.__version__) == ((3, 9), "1.21.0")
x = np.load("x.npy")
results = dpuforge.Session("net.xmodel", "host")(x)
np.save("session.npy", results[0])

overlay = DpuOverlay("dpu.bit")
overlay.load_model("net.xmodel")
outputs = overlay.runner.get_outputs()
overlay.runner.wait(overlay.runner.execute_async([x.transpose(0, 2, 3, 1)], outputs))
assert np.array_equal(np.sort(np.asarray(outputs[0]), None), np.sort(results[0], None))

children = xir.Graph.deserialize("net.xmodel").get_root_subgraph().toposort_child_subgraph()
runner = vart.RunnerExt.create_runner(next(c for c in children if c.get_attr("device") == "DPU"))
maps = runner.get_outputs()
runner.wait(runner.execute_async([x.transpose(0, 2, 3, 1)], maps))
np.save("map.npy", np.asarray(maps[0]))
for fault in (lambda: dpuforge.Session("absent.xmodel"), lambda: dpuforge.compile):
    try:
        fault()
    except (dpuforge.Error, AttributeError) as error:
        print(error)
"""


def test_the_wheel_runs_under_python_3_9(site):
    printed = python_on_arm(site, RUN_IN_EVERY_WAY)
    assert "cannot read 'absent.xmodel'" in printed
    assert "dpuforge.compile is not in a board's runtime" in printed
    assert_matches(np.load("session.npy"), np.load("x86/outputs/output_0.npy"), ARM_TOLERANCE)
    maps = [np.load(path).tobytes() for path in Path("x86/int8").iterdir()]
    assert np.load("map.npy").tobytes() in maps


def test_the_wheel_has_every_binding_that_its_python_uses(site):
    text = "".join(path.read_text() for path in site.rglob("*.py"))
    script = "import sys, dpuforge; print(*(set(sys.argv[1:]) - set(dir(dpuforge._core))))"
    missing = python_on_arm(site, script, *set(re.findall(r"\b_core\.(\w+)", text)))
    assert missing.split() == ["outline"]  # Its caller looks first.


APPLICATION = """
#include <dpuforge/runner.h>
#include <exception>
#include <iostream>
int main() {
  try {
    dpuforge::Runner("absent.xmodel");
  } catch (const std::exception& error) {
    std::cout << error.what() << "\\n";
  }
  dpuforge::Runner runner("net.xmodel");
  std::cout << std::uncaught_exceptions() << " " << runner.Run(runner.MakeInputs()).size();
}
"""
APPLICATION_CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(app CXX)
find_package(dpuforge REQUIRED)
add_executable(app main.cc)
target_link_libraries(app PRIVATE dpuforge::runtime)
"""


def test_a_program_with_its_own_cpp_library_catches_our_errors(download):
    Path("main.cc").write_text(APPLICATION)
    Path("CMakeLists.txt").write_text(APPLICATION_CMAKE)
    compiler = f"-DCMAKE_CXX_COMPILER={KIT}/compiler/bin/aarch64-conda-linux-gnu-g++"
    cross = ("-DCMAKE_SYSTEM_NAME=Linux", compiler, f"-DCMAKE_PREFIX_PATH={download}")
    run("cmake", "-S", ".", "-B", "app", "-G", "Ninja", *cross)
    run("cmake", "--build", "app")
    printed = on_arm("app/app", LD_LIBRARY_PATH=GCC_LIBRARIES).stdout
    assert printed.startswith("cannot read 'absent.xmodel'")
    assert printed.endswith("\n0 2")


@pytest.fixture
def kria(here):
    """A root with Debian's XRT for Arm, and the files that its driver and `xmutil` would show."""
    root = here / "root"
    shutil.copytree(KIT / "xrt", root, symlinks=True)
    (root / "usr/lib/libxrt_core.so.2").symlink_to("aarch64-linux-gnu/libxrt_core.so.2")
    files = {
        "dev/dri/renderD128": "",
        "dev/dri/by-path/other": "",
        "sys/class/drm/renderD128/device/xclbinid": "",
        "sys/class/drm/renderD128/device/kds_scustat_raw": "",
        "sys/class/drm/renderD128/device/kds_custat_raw": "".join(
            f"0,{core},DPUCZDX8G:DPUCZDX8G_{core + 1},0x800{core}0000,0x4,0\n" for core in range(2)
        ),
        "etc/vart.conf": "firmware: /lib/firmware/xilinx/app/app.xclbin\n",
        "lib/firmware/xilinx/app/app.xclbin": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    shutil.copy(MOCK / "dpu2.xclbin", root / "lib/firmware/xilinx/app/app.xclbin")
    return root


def through_xrt(download, root, *arguments, code=0):
    mock = {"LD_PRELOAD": BOARD / "tests/mock/libmock_zocl.so", "DPUFORGE_MOCK_REPORT": "counts"}
    result = on_arm(download / "bin/dpuforge-run", *arguments, root=root, code=code, **mock)
    return result, json.loads(Path("counts").read_text()) if Path("counts").exists() else None


@needs_mock
@pytest.mark.parametrize("packet", ["pairs", "image"])
def test_it_drives_the_mock_through_an_arm_xrt(download, kria, packet):
    flags = (f"--packet={packet}", "--output_dir=arm/outputs", "--dump_dir=arm/int8")
    result, counts = through_xrt(download, kria, "net.xmodel", "x.npy", *flags)
    assert result.stdout.startswith("Backend: xrt (3 DPU subgraphs on 2 cores of /lib/firmware")
    assert result.stderr == ""
    assert (counts[packet], counts["live_buffers"]) == (3, 0)
    assert_results_are_x86s("arm")


@needs_mock
@pytest.mark.parametrize("missing", ["usr/lib/libxrt_core.so.2", "dev/dri/renderD128"])
def test_what_an_arm_xrt_throws_becomes_a_message(download, kria, missing):
    (kria / missing).unlink()
    assert "XRT finds no device" in through_xrt(download, kria, "--query", code=1)[0].stderr


@needs_mock
def test_an_arm_xrt_takes_amds_xclbin_only_if_it_is_the_loaded_app(download, kria, shared):
    design = shared / "samples/kv260-benchmark-b4096.xclbin"
    result, counts = through_xrt(download, kria, "--query", f"--xclbin={design}", code=1)
    assert ("not the design in the logic" in result.stderr, counts) == (True, None)
    shutil.copy(design, kria / "lib/firmware/xilinx/app/app.xclbin")
    result, counts = through_xrt(download, kria, "--self_test", "--json")
    assert json.loads(result.stdout)["faults"] == []
    assert counts["jobs"] > 60
