"""The inspector's summary and pictures, and its report in a browser."""

import html
import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
import torch
from helpers import program_path, run, settled
from torch import nn

import dpuforge

X = torch.randn(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))
MARKUP = """</script><img src=x onerror="document.title='ran'"><!--\\"&lt;\\N{é}"""


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU())
        self.norm = nn.GroupNorm(2, 16)
        self.wide = nn.Conv2d(16, 16, 7, padding=3)
        self.head = nn.Conv2d(16, 4, 1)

    def forward(self, x):
        x = self.stem(x)
        y = self.norm(x)
        return self.head(self.wide(y) + x).softmax(1)


NORM_LINE = f"test_inspector.py:{Net.forward.__code__.co_firstlineno + 2}"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with the model at each stage and its data, and the compiler's report."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("models")
    dpuforge.convert(settled(Net(), X), X, folder / "float.xmodel")
    dpuforge.quantize(folder / "float.xmodel", [X], folder / "int.xmodel")
    np.save(folder / "x.npy", X)
    return folder, dpuforge.compile(folder / "int.xmodel", "kv260", folder / "net.xmodel")


@pytest.fixture(autouse=True)
def here(files, tmp_path, monkeypatch):
    for path in files[0].iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)


def inspect(*arguments, **options):
    return run("dpuforge", "inspect", *arguments, **options)


def in_browser(page, script):
    """What `script` returns in the loaded page, where `all(selector)` lists elements."""
    probe = f"""<pre id="probe"></pre><script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((element) => element.textContent);
        const enter = (id, value, event) =>
          Object.assign(all(id)[0], {{ value }}).dispatchEvent(new Event(event));
        onload = () => all("#probe")[0].append(JSON.stringify((() => {{ {script} }})()));
        </script>"""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    copy = Path("probed.html").resolve()
    copy.write_text(Path(page).read_text() + probe)
    offline = (
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    )
    flags = ("--headless", "--no-sandbox", "--enable-logging=stderr", "--window-size=1280,900")
    result = run(
        "chromium",
        *flags,
        *offline,
        f"--user-data-dir={copy.parent}/profile",
        "--dump-dom",
        copy.as_uri(),
        env=os.environ | {"LD_PRELOAD": ""},  # It hangs if AddressSanitizer is loaded first.
    )
    assert "CONSOLE" not in result.stderr  # A script's error, or something that it tried to load.
    return json.loads(
        html.unescape(re.search(r'<pre id="probe">(.*?)</pre>', result.stdout, re.S)[1])
    )


def save_chain(path, names):
    """An ONNX model of convolutions with these names, and now and then a shortcut or an Erf."""
    make, nodes, latest, shortcut = onnx.helper.make_node, [], "x", "x"
    for index, name in enumerate(names):
        nodes.append(make("Conv", [latest, "w"], [latest := f"c{index}"], name))
        if index % 4 == 1:
            nodes.append(make("Add", [latest, shortcut], [latest := f"s{index}"], f"add{index}"))
            shortcut = latest
        if index % 100 == 0:
            nodes.append(make("Erf", [latest], [latest := f"e{index}"], f"{name}!"))
    x, y = (onnx.helper.make_tensor_value_info(name, 1, [1, 8, 8, 8]) for name in ("x", latest))
    weights = np.random.default_rng(0).normal(0, 0.3, (8, 8, 1, 1)).astype(np.float32)
    graph = onnx.helper.make_graph(
        nodes, "chain", [x], [y], [onnx.numpy_helper.from_array(weights, "w")]
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return len(nodes)


@pytest.mark.parametrize(
    "arguments", ["float.xmodel --target=kv260", "int.xmodel --target=kv260", "net.xmodel"]
)
def test_every_stage_gives_the_compilers_answer(files, arguments):
    found, report = json.loads(inspect(*arguments.split(), "--json").stdout), files[1]
    layers = found["layers"]
    on_cpu = [
        (x["name"], x["source"], x["reason"], x["remedy"]) for x in layers if x["device"] == "CPU"
    ]
    assert on_cpu == [(op.name, op.source, op.reason, op.remedy) for op in report.cpu_ops]
    cycles = [s["estimate"]["cycles"] for s in found["subgraphs"] if s["device"] == "DPU"]
    assert cycles == [subgraph.estimate.cycles for subgraph in report.dpu_subgraphs]
    assert sum(x["estimate"]["cycles"] for x in layers) == pytest.approx(
        sum(cycles), abs=len(layers)
    )
    assert found["estimated_ms"] == pytest.approx(sum(cycles) / 300e3, rel=1e-3)
    (add,) = (x for x in layers if x["type"] == "eltwise-fix")
    assert [layers[index]["name"] for index in add["inputs"]] == ["wide/conv2d", "stem.0/conv2d"]


def test_the_summary_leads_with_what_matters():
    lines = inspect("float.xmodel", "--target=B1600", "--mhz=200", "--verbose").stdout.splitlines()
    assert lines[0].startswith("Estimated frame: ")
    assert "at 200 MHz" in lines[2]
    del lines[:3]
    assert lines[0] == "DPU subgraphs: 2"
    assert re.fullmatch(
        r"Estimated DPU time: [\d.]+ ms on DPUCZDX8G_ISA1_B1600 at 200 MHz", lines[1]
    )
    assert lines[3].startswith("  1 x group-norm-fix, because")
    assert "Remedy: train with BatchNorm" in lines[4]
    assert lines[5].strip() == f"norm/group_norm ({NORM_LINE})"
    assert "%  wide/conv2d (" in lines[lines.index("Slowest on the DPU:") + 1]
    assert any(
        re.fullmatch(r"DPU +[\d.]+ +conv2d-fix +\[1, 32, 32, 4\] +head/conv2d .*", x) for x in lines
    )

    kept = json.loads(
        inspect("float.xmodel", "--target=kv260", "--keep_float=head", "--json").stdout
    )
    assert [x["device"] for x in kept["layers"] if x["name"] == "head/conv2d"] == ["CPU"]
    again = inspect("net.xmodel", "--target=B512").stdout
    assert "on DPUCZDX8G_ISA1_B512" in again
    assert "compiled for DPUCZDX8G_ISA1_B4096" in again


def test_the_class_writes_vitis_ais_files(capsys):
    found = dpuforge.Inspector("DPUCZDX8G_ISA1_B4096").inspect(
        Net(), (X,), image_format="png", batches=[X]
    )
    stem = "quantize_result/inspect_DPUCZDX8G_ISA1_B4096"
    assert sorted(map(str, Path("quantize_result").iterdir())) == [
        f"{stem}.{x}" for x in ("gv", "html", "png", "txt")
    ]
    assert Path(f"{stem}.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out == f"{found}\n"
    assert f"Quantized outputs: {found.analysis.snr_db:.1f} dB on 4 samples" in str(found)
    assert found.dpu_subgraph_count == 2
    assert [layer.source for layer in found.layers if layer.remedy] == [NORM_LINE]
    assert all(layer.name in Path(f"{stem}.txt").read_text() for layer in found.layers)

    assert (
        dpuforge.Inspector().inspect("net.xmodel", verbose_level=0).estimated_ms
        == found.estimated_ms
    )
    assert capsys.readouterr().out == ""
    with pytest.raises(dpuforge.Error, match="need the float model"):
        dpuforge.Inspector().inspect("net.xmodel", batches=[X])
    with pytest.raises(dpuforge.Error, match=r"DPUCZDX8G_ISA1_ followed by one of B512, .*B4096"):
        dpuforge.Inspector("DPUCAHX8L_ISA0_SP")


def test_a_model_with_nothing_for_the_dpu():
    found = dpuforge.Inspector("kv260").inspect(nn.Softmax(-1), X, image_format="svg")
    assert (found.dpu_subgraph_count, found.estimated_ms) == (0, 0)
    assert in_browser(found.report, 'return texts("#figures b")')[2:5] == [
        "0",
        "0.000 ms",
        "1 of 1",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("float.xmodel", "a target is needed"),
        ("float.xmodel --target=DPUCVDX8G_ISA3_C32B6", "B512, B800"),
        ("float.xmodel --target=0x603000b56011861", "B512, B800"),
        ("net.xmodel --picture=net.jpg", ".png, .svg or .gv"),
        ("net.xmodel --report=net.xmodel", "must end in .html"),
        ("net.xmodel --mhz=0", "at least 1"),
        ("net.xmodel --data=x.npy", "needs the float model"),
        ("float.xmodel --target=kv260 --finetune", "--finetune needs --data"),
    ],
)
def test_a_wrong_call(arguments, message):
    assert message in inspect(*arguments.split(), code=1 if "0x" in arguments else 2).stderr


def test_without_graphviz_only_the_picture_is_missing():
    flags = ("--report=net.html", "--picture=net.png")
    result = run(
        shutil.which(program_path("dpuforge")),
        "inspect",
        "net.xmodel",
        *flags,
        env=os.environ | {"PATH": "."},
        code=1,
    )
    assert "install Graphviz" in result.stderr
    assert (Path("net.html").exists(), Path("net.png").exists()) == (True, False)


def test_the_report():
    flags = ("--target=kv260", "--data=x.npy", "--report=net.html", "--json")
    found = json.loads(inspect("float.xmodel", *flags).stdout)
    seen = in_browser(
        "net.html",
        """
        const middle = (element) => {
          const box = element.getBoundingClientRect();
          return Math.round(box.y + box.height / 2);
        };
        const seen = {
          figures: texts("#figures b"), names: texts(".layer .name"),
          reasons: texts("#reasons summary"),
          colours: all("#graph circle").map((node) => getComputedStyle(node).fill),
          nodes: all("#graph circle").map(middle), rows: all(".layer").map(middle),
          edges: all("#graph path").length, timeline: data.timeline,
          engines: [...new Set(all("#tracks path").map((path) => path.dataset.engine))],
        };
        all("#reasons button")[0].click();
        seen.detail = texts("#detail")[0];
        all("#tracks path")[0].dispatchEvent(new Event("click"));
        seen.picked = texts(".layer.picked .name");
        enter("#zoom", 2, "input");
        seen.zoom = all("#tracks")[0].offsetWidth / all("#scroller")[0].clientWidth;
        for (const order of ["time", "cpu", "error"]) {
          enter("#order", order, "change");
          seen[order] = texts(".layer .name")[0];
        }
        enter("#find", "GROUP_", "input");
        return { ...seen, matches: texts(".layer .name") };
        """,
    )
    layers = found["layers"]
    assert seen["figures"][:3] == [f"{found['frame_ms']:.2f} ms", f"{found['fps']:.1f}", "2"]
    assert seen["figures"][-1] == f"{found['analysis']['snr_db']:.1f} dB"
    assert seen["names"] == [layer["name"] for layer in layers]
    assert seen["nodes"] == seen["rows"]
    assert seen["edges"] == sum(len(layer["inputs"]) for layer in layers)
    devices = [layer["device"] for layer in layers]
    assert len(set(zip(devices, seen["colours"], strict=True))) == len(set(seen["colours"])) == 3
    assert "Remedy: train with BatchNorm" in seen["reasons"][0]
    assert NORM_LINE in seen["detail"]
    assert seen["cpu"] == max(layers, key=lambda layer: layer["cpu_ms"])["name"]
    assert (seen["picked"], seen["time"], seen["matches"]) == (
        ["stem.0/conv2d"],
        "wide/conv2d",
        ["norm/group_norm"],
    )
    assert all(layer["error"] for layer in layers if layer["device"] == "DPU")
    assert seen["error"] == max(layers, key=lambda x: (x["error"] or {"share": 0})["share"])["name"]
    assert seen["zoom"] == pytest.approx(4, abs=0.01)

    assert seen["engines"] == ["LOAD", "CONV", "MISC", "SAVE"]
    for engine, spans in seen["timeline"].items():
        times = [time for start, end, _ in spans for time in (start, end)]
        assert times == sorted(times)
        assert times[-1] <= found["estimate"]["cycles"]
        busy = sum(times[1::2]) - sum(times[::2])
        assert busy == pytest.approx(found["estimate"]["busy_cycles"][engine], rel=0.02)


def test_a_name_full_of_markup_stays_text():
    save_chain('<b>&".onnx', [MARKUP, "two\nlines\x1b[2J"])
    flags = ("--target=kv260", "--verbose", "--report=net.html", "--picture=net.svg")
    printed = inspect('<b>&".onnx', *flags).stdout
    name = f"{MARKUP}/conv2d"
    assert name in printed
    assert "two lines [2J" in printed
    texts = [node.text for node in ElementTree.parse("net.svg").iter() if node.tag.endswith("text")]
    assert {'<b>&"', "..." + name.encode()[-60:].decode()} <= set(texts)
    seen = in_browser(
        "net.html",
        """all("#reasons button")[0].click();
        return [document.title, all("img").length, texts(".layer .name")[1],
                texts("#tracks title")[0], texts("#detail b")[0]];""",
    )
    assert seen == ['<b>&" on DPUCZDX8G_ISA1_B4096', 0, name, name, f"{MARKUP}!/erf"]


@pytest.mark.slow
def test_a_thousand_operators_stay_readable():
    count = save_chain("big.onnx", [f"block{index // 4}.conv{index % 4}" for index in range(800)])
    printed = inspect("big.onnx", "--target=kv260", "--report=big.html", "--picture=big.svg").stdout
    assert count > 1000
    assert f"of {count}\n" in printed
    assert len(printed.splitlines()) < 25
    assert Path("big.svg").read_text().count('class="node"') == count + 2
    rows, cut, graph_width, overflow = in_browser(
        "big.html",
        """const names = all(".layer .name");
        return [names.length, names.filter((x) => x.scrollWidth > x.clientWidth).length,
                all("#graph")[0].clientWidth,
                document.documentElement.scrollWidth - innerWidth];""",
    )
    assert (rows, cut) == (count + 2, 0)
    assert graph_width < 60
    assert overflow <= 0


@pytest.mark.slow
def test_amds_compiled_models(shared):
    for path in sorted((shared / "vendor").glob("*.b*.xmodel")):
        found = json.loads(inspect(path, "--json").stdout)
        profile = json.loads(run("dpuforge", "profile", path, "--json").stdout)["dpu_subgraphs"]
        assert found["estimated_ms"] == pytest.approx(sum(item["estimated_ms"] for item in profile))
        assert all(layer["reason"] for layer in found["layers"] if layer["device"] == "CPU")
        assert all(layer["inputs"] for layer in found["layers"] if layer["device"] == "DPU")
