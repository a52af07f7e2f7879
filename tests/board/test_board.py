"""The runner and Session as a board's owner uses them, with the mock behind XRT or /dev/dpu."""

import itertools
import json
import shlex
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from board import MOCK, files_in, needs_mock, run_json, with_dpu, without_dpu
from helpers import run
from torch import nn

import dpuforge

pytestmark = [needs_mock, pytest.mark.usefixtures("here")]

CYCLES = 0x100000123  # What the mock counts for each job.


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """DPU, CPU and DPU subgraphs, six samples, and what `host` makes of them."""
    torch.manual_seed(0)
    folder, batch = tmp_path_factory.mktemp("board"), torch.randn(6, 3, 12, 12)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Softmax(1), nn.Conv2d(8, 4, 3))
    dpuforge.quantize(model, [batch], output=folder / "net_int.xmodel")
    dpuforge.compile(folder / "net_int.xmodel", "kv260", folder / "net.xmodel")
    np.save(folder / "x.npy", batch)
    run("dpuforge-run", "net.xmodel", "x.npy", "--backend=host", "--output_dir=host", cwd=folder)
    return folder


def subgraph_names():
    return [subgraph.name for subgraph in dpuforge.Session("net.xmodel", "host").dpu_subgraphs]


@pytest.mark.parametrize(
    ("environment", "backend"),
    [
        (without_dpu(), "host"),
        (with_dpu(), "xrt"),
        (with_dpu(vivado_cores=1), "vivado"),
    ],
)
def test_the_default_is_the_dpu_if_there_is_one(environment, backend):
    printed = run("dpuforge-run", "net.xmodel", "x.npy", "--output_dir=out", env=environment).stdout
    assert printed.startswith(f"Backend: {backend} (2 DPU subgraphs")
    assert ("no DPU was found" in printed) == (backend == "host")
    assert files_in("out") == files_in("host")


def test_only_the_xrt_backend_loads_xrt():
    def loads_xrt(backend, code):
        environment = without_dpu() | {"LD_DEBUG": "files"}
        flags = (f"--backend={backend}", f"--xclbin={MOCK}/dpu1.xclbin")[: 1 + (backend != "auto")]
        result = run("dpuforge-run", "net.xmodel", "x.npy", *flags, env=environment, code=code)
        return "libxrt_coreutil" in result.stderr

    assert [loads_xrt(backend, 0) for backend in ("auto", "host", "sim")] == [False] * 3
    assert loads_xrt("xrt", 1)


def test_python_threads_share_a_session_on_the_dpu():
    script = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, dpuforge
x, session = np.load("x.npy"), dpuforge.Session("net.xmodel", frames=4, packet="image")
assert (session.backend, session.frames, session.why_no_dpu) == ("xrt", 4, "")
with ThreadPoolExecutor(4) as pool:
    singles = np.concatenate(list(pool.map(session, x[:, None])))
np.testing.assert_array_equal(singles, np.load("host/output.npy"))
np.testing.assert_array_equal(session(x), singles)
"""
    subprocess.run([sys.executable, "-c", script], env=with_dpu(), check=True, timeout=120)


@pytest.mark.parametrize("environment", [with_dpu(), with_dpu(vivado_cores=1)])
def test_a_forked_child_is_told_to_open_the_dpu_itself(environment):
    script = """
import os, signal
import numpy as np, dpuforge
x, expected, session = np.load("x.npy"), np.load("host/output.npy"), dpuforge.Session("net.xmodel")
session(x)
if os.fork() == 0:
    signal.alarm(60)
    try:
        session(x)
    except dpuforge.Error as error:
        if "open a new session" in str(error):
            session = dpuforge.Session("net.xmodel")
            os._exit(int(session.backend == "host" or not np.array_equal(session(x), expected)))
    os._exit(1)
assert os.wait()[1] == 0
np.testing.assert_array_equal(session(x), expected)
"""
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)


DESIGN = {"XLNX_VART_FIRMWARE": str(MOCK / "dpu1.xclbin")}
RUN = "net.xmodel x.npy --output_dir=host"
XRT = RUN + " --backend=xrt"


@pytest.mark.parametrize(
    ("arguments", "environment", "code", "messages"),
    [
        (XRT, without_dpu(), 1, ["found no xclbin", "--xclbin"]),
        (f"{RUN} --xclbin={MOCK}/dpu1.xclbin", without_dpu(), 1, ["finds no device", "loadapp"]),
        (RUN, without_dpu() | DESIGN, 1, ["cannot be used", "finds no device", "'host'"]),
        (f"{RUN} --backend=vivado", with_dpu(), 1, ["there is no /dev/dpu", "--backend=xrt"]),
        (f"{RUN} --xclbin=absent.xclbin", with_dpu(), 1, ["cannot read 'absent.xclbin'"]),
        (f"{RUN} --xclbin=x.npy", with_dpu(), 1, ["'x.npy' is not an xclbin"]),
        (f"{RUN} --xclbin=cut.xclbin", with_dpu(), 1, ["cut short"]),
        (RUN, with_dpu(loaded_design=7), 1, ["not the design in the logic", "loadapp"]),
        (RUN, with_dpu(cores=0), 1, ["no DPUCZDX8G core, only sfm_xrt_top"]),
        (RUN, with_dpu(fail_allocation=3), 1, ["no device memory", "cma="]),
        (RUN, with_dpu(fail_job=3, fail_state=5), 1, ["x.npy[", "state 5 (error)", "dmesg"]),
        (f"{RUN} --timeout=0.3", with_dpu(fail_job=2, fail_state=3), 1, ["within 0.3 s", "reload"]),
        ("net_int.xmodel x.npy --backend=xrt", with_dpu(), 1, ["not compiled"]),
        ("--query", without_dpu(), 1, ["no DPU was found", "XLNX_VART_FIRMWARE"]),
        ("--self_test", without_dpu(), 1, ["no DPU was found"]),
        ("net.xmodel --verify", without_dpu(), 1, ["no DPU to verify", "--backend=sim"]),
        ("net_int.xmodel --verify", with_dpu(), 1, ["give a compiled model"]),
        ("net.xmodel --verify --backend=host", with_dpu(), 2, ["another backend"]),
        ("net.xmodel --verify --benchmark", with_dpu(), 2, ["not both"]),
        ("net.xmodel --verify --top=3", with_dpu(), 2, ["--top does not go with --verify"]),
        ("net.xmodel --query", with_dpu(), 2, ["takes no model"]),
        ("net.xmodel --benchmark --count=0", with_dpu(), 2, ["above 0"]),
        ("--self_test --skip=conv_relu7", with_dpu(), 2, ["did you mean 'conv_relu"]),
        (f"{RUN} --skip=conv_relu", with_dpu(), 2, ["--skip needs --self_test"]),
        (f"{RUN} --packet=pair", with_dpu(), 2, ["pairs or image"]),
        (f"{RUN} --timeout=nan", with_dpu(), 2, ["timeout is nan"]),
        (f"{RUN} --frames=65", with_dpu(), 2, ["frames is 65"]),
        (f"{RUN} --trace=./net.xmodel", with_dpu(), 2, ["would replace"]),
    ],
    ids=lambda value: value.replace(str(MOCK), "") if isinstance(value, str) else "",
)
def test_a_fault_gets_its_cause_and_next_step(here, arguments, environment, code, messages):
    (here / "cut.xclbin").write_bytes((MOCK / "dpu1.xclbin").read_bytes()[:-100])
    before = files_in("host")
    printed = run("dpuforge-run", *arguments.split(), env=environment, code=code).stderr
    for message in messages:
        assert message in printed
    assert files_in("host") == before


def test_the_command_that_a_fingerprint_mismatch_gives_mends_it(here):
    environment = with_dpu(fingerprint=0x0101000016010406)
    shutil.copy("net.xmodel", "it's.xmodel")
    printed = run("dpuforge-run", "it's.xmodel", "x.npy", env=environment, code=1).stderr
    assert "size (model B4096, DPU B3136), argmax (model yes, DPU no)" in printed
    command = shlex.split(printed.splitlines()[-1])
    assert command[2] == "it's.xmodel"
    run(*command)
    run("dpuforge-run", "it's_board.xmodel", "x.npy", "--output_dir=out", env=environment)
    assert files_in("out") == files_in("host")


def test_query_describes_the_cores():
    cores = run_json("--query", env=with_dpu())["cores"]
    assert [(core["name"], core["address"]) for core in cores] == [
        ("DPUCZDX8G:DPUCZDX8G_1", "0x80000000"),
        ("DPUCZDX8G:DPUCZDX8G_2", "0x80010000"),
    ]
    described = {key: cores[1][key] for key in ("target", "clock_mhz", "ip_version")}
    assert described == {"target": "DPUCZDX8G_ISA1_B4096", "clock_mhz": 300, "ip_version": "4.1"}
    vivado = with_dpu(vivado_cores=3, fingerprint=0x0101000016010406)
    printed = run("dpuforge-run", "--query", env=vivado).stdout
    assert "core 2\n" in printed
    assert "--target=0x0101000016010406" in printed
    old = run_json("--query", env=with_dpu(fingerprint=0x01000020F6014407))
    assert "ISA0" in old["cores"][0]["unsupported"]


@pytest.mark.parametrize("inputs", [["x.npy"], []])
def test_verify_names_the_first_subgraph_that_differs(inputs):
    arguments = ("net.xmodel", *inputs, "--verify")
    assert "same bytes as host" in run("dpuforge-run", *arguments, env=with_dpu()).stdout
    assert run_json(*arguments, "--backend=sim")["identical"]
    for job, name in zip((3, 4), subgraph_names(), strict=True):
        result = run("dpuforge-run", *arguments, "--json", env=with_dpu(corrupt_job=job), code=1)
        difference = json.loads(result.stdout)["difference"]
        assert (difference["subgraph"], difference["differing"]) == (name, 1)
        assert difference["actual"] == difference["host"] ^ 0x10
        assert difference["input"] == ("x.npy[1]" if inputs else "random input 1")
        assert f"subgraph '{name}' is the first that differs" in result.stderr


def counts_after(folder, environment, *command, code=0):
    run(*command, env=environment | {"DPUFORGE_MOCK_REPORT": "counts.json"}, code=code)
    return json.loads((folder / "counts.json").read_text())


def test_no_register_of_a_wrong_design_is_read(here):
    command = ("dpuforge-run", "--query")
    assert counts_after(here, with_dpu(loaded_design=7), *command, code=1)["register_reads"] == 0
    assert counts_after(here, with_dpu(loaded_design=0x42), *command)["register_reads"] > 0


def test_amds_own_xclbin_serves(shared):
    design = shared / "samples/kv260-benchmark-b4096.xclbin"
    environment = with_dpu(fingerprint=0x0101000016010407) | {"XLNX_VART_FIRMWARE": str(design)}
    (core,) = run_json("--query", env=environment)["cores"]
    assert (core["name"], core["address"]) == ("DPUCZDX8G:DPUCZDX8G_1", "0xa0010000")
    assert "kv260-benchmark-b4096" in core["stock_designs"]
    for packet in ("pairs", "image"):
        flags = (f"--packet={packet}", f"--output_dir={packet}")
        run("dpuforge-run", "net.xmodel", "x.npy", *flags, env=environment)
        assert files_in(packet) == files_in("host")


def test_a_model_is_refused_only_for_a_feature_that_it_uses():
    class Labels(nn.Conv2d):
        def forward(self, x):
            return super().forward(x).argmax(1)

    dpuforge.quantize(Labels(3, 8, 3), [torch.from_numpy(np.load("x.npy"))], output="q.xmodel")
    older = with_dpu(fingerprint=0x0101000016010407)
    dpuforge.compile("q.xmodel", "kv260", "labels.xmodel")
    printed = run("dpuforge-run", "labels.xmodel", "x.npy", env=older, code=1).stderr
    assert "its code uses that" in printed
    assert "has no argmax" in printed
    dpuforge.compile("q.xmodel", "pynq", "labels.xmodel")
    for model in ("labels.xmodel", "net.xmodel"):
        run("dpuforge-run", model, "x.npy", "--verify", env=older)


LOOP = """
import numpy as np, dpuforge
x, session = np.load("x.npy"), dpuforge.Session("net.xmodel", frames=2)
while True:
    session(x)
"""


@pytest.mark.parametrize("settings", [{}, {"vivado_cores": 1}], ids=["xrt", "vivado"])
@pytest.mark.parametrize(
    ("command", "number"),
    [
        ("dpuforge-run net.xmodel many.npy", signal.SIGINT),
        ("dpuforge-run net.xmodel many.npy --verify", signal.SIGHUP),
        ("dpuforge-run net.xmodel --benchmark --seconds=600", signal.SIGINT),
        ("dpuforge-run --self_test", signal.SIGTERM),
        ("python", signal.SIGINT),
    ],
)
def test_a_signal_frees_the_devices_memory(here, command, number, settings):
    np.save("many.npy", np.zeros((3000, 3, 12, 12), np.float32))
    words = [sys.executable, "-c", LOOP] if command == "python" else command.split()
    environment = with_dpu(job_us=200_000, **settings) | {"DPUFORGE_MOCK_REPORT": "counts.json"}
    with subprocess.Popen(
        words,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while not (here / "counts.json").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        printed = process.communicate(timeout=60)[1].decode()
    assert "stopped before its end" in printed or "KeyboardInterrupt" in printed
    counts = json.loads((here / "counts.json").read_text())
    assert counts["allocations"] > counts["live_buffers"] == 0


def test_benchmark_accounts_for_every_subgraph():
    arguments = ("net.xmodel", "--benchmark", "--count=40", "--frames=3")
    result = run_json(*arguments, env=with_dpu(cores=1, job_us=1000))
    assert (result["frames"], result["frames_in_flight"]) == (40, 3)
    assert result["frames_per_second"] == pytest.approx(40 / result["seconds"])
    assert list(result["latency_ms"].values()) == sorted(result["latency_ms"].values())
    stages = result["subgraphs"]
    assert [stage["device"] for stage in stages] == ["CPU", "DPU", "CPU", "DPU", "CPU", "CPU"]
    on_dpu = [stage for stage in stages if stage["device"] == "DPU"]
    assert [stage["name"] for stage in on_dpu] == subgraph_names()
    # The mock takes at least its time, however busy the machine is.
    assert all(stage["ms"] >= stage["core_ms"] >= 1 for stage in on_dpu)
    assert [stage["cycles"] for stage in on_dpu] == [CYCLES] * 2
    printed = run("dpuforge-run", "net.xmodel", "x.npy", "--benchmark", "--seconds=0.05").stdout
    assert "frames per second" in printed


def test_a_trace_has_a_track_for_each_lane_and_core(here):
    name, odd = subgraph_names()[0].encode(), b'"\\\n</b>'
    renamed = odd + name[len(odd) :]
    (here / "net.xmodel").write_bytes((here / "net.xmodel").read_bytes().replace(name, renamed))
    run("dpuforge-run", "net.xmodel", "x.npy", "--trace=trace.json", env=with_dpu(job_us=2000))
    events = json.loads((here / "trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["tid"], e["ts"]))
    jobs = [e for e in slices if tracks[e["tid"]].startswith("DPUCZDX8G")]
    assert sorted(e["name"] for e in jobs) == sorted(subgraph_names() * 6)
    assert renamed.decode() in subgraph_names()
    assert {e["args"]["cycles"] for e in jobs} == {CYCLES}
    assert len(slices) - len(jobs) == 6 * 6
    for first, second in itertools.pairwise(slices):
        assert first["tid"] != second["tid"] or first["ts"] + first["dur"] <= second["ts"] + 1e-3
