"""The layer in python/compat, used with Vitis AI's names."""

import hashlib
import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from board import needs_mock, with_dpu, without_dpu
from helpers import ROOT, Lambda, run, small_classifier, snr_db
from torch import nn

import dpuforge
import pytorch_nndct
import vart
import xir
from dpuforge_compat import UnsupportedError, vai_c_xir, xdputil
from pytorch_nndct.apis import dump_xmodel, torch_quantizer
from pytorch_nndct.nn.modules import functional
from pytorch_nndct.utils import register_custom_op
from vitis_ai_library import GraphRunner

TESTS = Path(__file__).parent
X = torch.randn(6, 3, 16, 16, generator=torch.Generator().manual_seed(0))
NHWC = X.permute(0, 2, 3, 1).numpy()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder into which pip has put the distribution."""
    folder = tmp_path_factory.mktemp("site")
    flags = ("--no-build-isolation", "--no-deps", "--no-index", f"--target={folder}")
    run(sys.executable, "-m", "pip", "install", *flags, ROOT / "python/compat")
    assert (folder / f"dpuforge_compat-{dpuforge.__version__}.dist-info").is_dir()
    return folder


def with_layer(installed, environment):
    paths = [
        *filter(None, [environment.get("PYTHONPATH")]),
        str(installed),
        str(TESTS.parent / "support"),
    ]
    return environment | {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.mark.slow
def test_a_project_runs_unchanged(installed, tmp_path):
    options = {"cwd": tmp_path, "env": with_layer(installed, without_dpu())}
    for mode in ("calib", "test"):
        run(sys.executable, TESTS / "vitis_project/quantize.py", "-q", mode, **options)
    arch = "/opt/vitis_ai/compiler/arch/DPUCZDX8G/KV260/arch.json"
    flags = (
        "-x",
        "quantize_result/RotatedFcos_int.xmodel",
        "-a",
        arch,
        "-o",
        "compiled",
        "-n",
        "fcos",
    )
    printed = run(str(installed / "bin/vai_c_xir"), *flags, **options).stdout
    meta = json.loads((tmp_path / "compiled/meta.json").read_text())
    assert (meta["filename"], meta["target"]) == ("fcos.xmodel", "DPUCZDX8G_ISA1_B4096")
    assert f"DPU subgraph number {len(meta['kernel'])}\n" in printed
    digest = hashlib.md5((tmp_path / "compiled/fcos.xmodel").read_bytes()).hexdigest()
    assert (tmp_path / "compiled/md5sum.txt").read_text().strip() == digest

    options["env"]["DPUFORGE_BACKEND"] = "sim"
    lines = run(sys.executable, TESTS / "vitis_project/app.py", **options).stdout.splitlines()
    assert len(lines) > 1
    assert sorted(lines) == sorted(f"same {name}" for name in meta["kernel"])
    exact, quantized, board = (
        list(np.load(tmp_path / f"{name}.npz").values()) for name in ("float", "quantized", "board")
    )
    assert len(board) == 20
    for ours, theirs in zip(board, quantized, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert min(map(snr_db, board, exact)) > 10


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with int.xmodel and net.xmodel, and the model that they are made from."""
    torch.manual_seed(0)
    folder, model = tmp_path_factory.mktemp("project"), small_classifier()
    dpuforge.quantize(model, [X], folder / "int.xmodel")
    dpuforge.compile(folder / "int.xmodel", "kv260", folder / "net.xmodel")
    return folder, model


@pytest.fixture(autouse=True)
def here(project, tmp_path, monkeypatch):
    shutil.copytree(project[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def call(monkeypatch, capsys):
    """Runs a line such as "xdputil query" in this process, and returns what it prints."""

    def call(line, *more, code=0):
        monkeypatch.setattr(sys, "argv", [*line.split(), *map(str, more)])
        result = {"xdputil": xdputil, "vai_c_xir": vai_c_xir}[sys.argv[0]].main()
        out, err = capsys.readouterr()
        assert result == code, out + err
        return err if code else out

    return call


def dpu_subgraphs(path="net.xmodel"):
    children = xir.Graph.deserialize(path).get_root_subgraph().toposort_child_subgraph()
    return [child for child in children if child.get_attr("device") == "DPU"]


def run_graph(path, *arrays):
    runner = GraphRunner.create_graph_runner(xir.Graph.deserialize(path))
    outputs = runner.get_outputs()
    runner.wait(runner.execute_async(arrays, outputs))
    return [np.asarray(output) for output in outputs]


def test_vitis_ais_other_names_work_only_here(project):
    processor = pytorch_nndct.QatProcessor(project[1], X)
    trainable = processor.trainable_model().eval()
    trainable.fuse_conv_bn()
    trainable.freeze_bn_stats()
    assert torch.equal(processor.convert_to_deployable(trainable, "out")(X), trainable(X))
    assert torch.equal(processor.export_traced_torch_script()(X[:1]), trainable(X[:1]))
    assert hasattr(torch_quantizer, "export_traced_torch_script")
    ours = {*dir(dpuforge.torch_quantizer), *dir(dpuforge.QatProcessor)}
    assert not ours & {"convert_to_deployable", "export_traced_torch_script", "deploy", "test"}
    assert not hasattr(dpuforge.TrainableModel, "fuse_conv_bn")


def test_the_quantizer_writes_where_vitis_ai_does(project):
    Path("mine").mkdir()
    Path("mine/Sequential.py").write_text("the user's own")
    quantizer = torch_quantizer(1, project[1], X, output_dir="mine")
    quantizer.quantize(quantizer.quant_model, (X,))
    quantizer.deploy(quantizer.quant_model, (X,))
    assert sorted(os.listdir("mine")) == [
        "Sequential.py",
        "Sequential_int.xmodel",
        "quant_info.json",
    ]
    assert Path("mine/Sequential.py").read_text() == "the user's own"
    assert quantizer.export_xmodel() == Path("quantize_result/Sequential_int.xmodel")

    dump_xmodel("out", deploy_check=True)
    dump = Path("out/deploy_check_data_int/Sequential")
    shapes = {
        name: json.loads(shape)
        for shape, name in (
            line.split(": ") for line in (dump / "shape.txt").read_text().splitlines()
        )
    }
    assert shapes["input"] == [1, 16, 16, 3]
    np.testing.assert_array_equal(np.fromfile(dump / "input.bin", np.float32), NHWC[0].ravel())
    scores = quantizer.quant_model(X[:1]).numpy().ravel()
    (last,) = dpu_subgraphs()[0].get_output_tensors()
    stored = np.fromfile(dump / "7_matmul_fix.bin", np.int8)
    np.testing.assert_array_equal(stored * 2.0 ** -last.get_attr("fix_point"), scores)
    assert [8, 3, 3, 3] in shapes.values()  # The parameters are there too.

    torch_quantizer("calib", project[1], X)
    assert "# 0/conv2d: conv2d [1, 16, 16, 8]" in Path("quantize_result/Sequential.py").read_text()


def test_layers_whose_file_names_would_clash_are_all_dumped():
    class Twins(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.a_0 = nn.Sequential(nn.Conv2d(3, 4, 1)), nn.Conv2d(4, 5, 1)

        def forward(self, x):
            return self.a_0(self.a(x))

    quantizer = torch_quantizer("calib", Twins(), X)
    quantizer.quantize(quantizer.quant_model, (X,))
    quantizer.quant_model(X)
    quantizer.export_xmodel(deploy_check=True)
    dump = Path("quantize_result/deploy_check_data_int/Twins")
    assert [
        (dump / f"{stem}_fix.bin").stat().st_size for stem in ("a_0_conv2d", "a_0_conv2d_")
    ] == [1024, 1280]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Add", (X, X, 2), X + 2 * X),
        ("AddScalar", (X, 2), X + 2),
        ("Sub", (X, X, 2), -X),
        ("Mul", (X, X), X * X),
        ("Matmul", (X, X), X @ X),
        ("Cat", ([X, X], 1), X.repeat(1, 2, 1, 1)),
        ("Max", (X, 1, True), X.max(1, True)),
        ("Sum", (X, 1), X.sum(1)),
        ("Mean", (X, 1, True), X.mean(1, True)),
        ("Softmax", (X, 1, torch.float32), X.softmax(1)),
        ("Clamp", (X, 0), X.relu()),
        ("Sqrt", (X * X,), X.abs()),
        ("Transpose", (X, 2, 3), X.mT),
        ("Pad", (X, (-1, 0)), X[..., 1:]),
        ("Interpolate", (X, 8), X[..., ::2, ::2]),
        ("Upsample", (X[..., :1, :1], None, 2), X[..., :1, :1].repeat(1, 1, 2, 2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_functions_as_modules(name, arguments, expected):
    torch.testing.assert_close(getattr(functional, name)()(*arguments), expected)


def test_the_names_that_older_scripts_use(project):
    import pytorch_nndct.nn.functional as short

    assert short is pytorch_nndct.nn.functional is functional
    assert pytorch_nndct.__version__ >= "3.0"
    processor = pytorch_nndct.QatProcessor(project[1], X)
    assert processor.quant_model() is processor.quant_model()

    quantizer = torch_quantizer(quant_mode="calib", module=project[1], input_args=X, qat_proc=True)
    trained = quantizer.quant_model
    trained(X).sum().backward()
    with pytest.raises(dpuforge.Error, match="deploy_model needs"):
        _ = quantizer.deploy_model
    quantizer.deploy(trained.eval(), output_dir="qat")
    assert torch.equal(quantizer.deploy_model(X), trained(X))
    quantizer.export_xmodel()
    exported = dpuforge.Session("quantize_result/Sequential_int.xmodel")
    np.testing.assert_array_equal(exported(X), quantizer.deploy_model(X))
    tested = torch_quantizer("test", project[1], X, output_dir="qat")
    assert torch.equal(tested.deploy_model(X), trained(X))


@pytest.mark.parametrize(
    ("kind", "config", "channels"),
    [
        (torch_quantizer, None, [13]),
        (torch_quantizer, {"include_cle": False}, [13]),
        (torch_quantizer, {"join_outputs": False}, [1, 4, 8]),
        (dpuforge.torch_quantizer, None, [1, 4, 8]),
        (dpuforge.torch_quantizer, {"join_outputs": True}, [13]),
    ],
)
def test_a_heads_last_concatenation_stays_on_the_dpu(kind, config, channels):
    parts = [nn.Conv2d(3, count, 1) for count in (4, 1, 8)]
    model = Lambda(lambda a, b, c, x: torch.cat([a(x), b(x), c(x)], 1), *parts)
    quantizer = kind("calib", model, X[:1], quant_config_file=config)
    quantizer.quant_model(X)
    quantizer.export_quant_config()
    quantizer = kind("test", model, X[:1], quant_config_file=config)
    assert snr_db(quantizer.quant_model(X), model(X)) > 30
    dpuforge.compile(quantizer.export_xmodel(), "kv260", "head.xmodel")
    (subgraph,) = dpu_subgraphs("head.xmodel")
    assert sorted(tensor.dims[3] for tensor in subgraph.get_output_tensors()) == channels


def test_a_model_written_for_vitis_ais_training():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.enter, self.leave = pytorch_nndct.nn.QuantStub(), pytorch_nndct.nn.DeQuantStub()
            self.conv, self.gain = nn.Conv2d(3, 3, 1), functional.Const(2.0)
            self.add, self.mul = functional.Add(), functional.Mul()

        def forward(self, x):
            x = self.enter(x)
            return self.mul(self.leave(self.add(self.conv(x), x)), self.gain())

    model = Net()
    found = pytorch_nndct.Inspector("0x101000016010407").inspect(model, (X,), torch.device("cuda"))
    layers = {layer.name.split("/")[0]: layer for layer in found.layers}
    assert [layers[name].device for name in ("conv", "add", "mul")] == ["DPU", "DPU", "CPU"]
    assert layers["mul"].source.startswith("test_vitis_ai.py:")

    processor = pytorch_nndct.QatProcessor(model, (X,), bitwidth=8)
    trainable = processor.trainable_model()
    trainable(X).sum().backward()
    deployable = processor.to_deployable(trainable, "qat")
    assert snr_db(deployable(X), model(X)) > 25
    assert processor.export_xmodel("qat").is_file()


def test_a_runner_takes_int8_float_batches_and_threads():
    (subgraph,) = dpu_subgraphs()
    runner = vart.RunnerExt.create_runner(subgraph, "run")
    (source,), (result,) = runner.get_input_tensors(), runner.get_output_tensors()
    assert (source.dims, source.ndim, source.dtype, source.get_data_size()) == (
        [1, 16, 16, 3],
        4,
        "xint8",
        768,
    )
    loud = dpuforge.Session("net.xmodel")(X * 3)  # It saturates.

    def scores(picture, dtype=np.float32, runner=runner):
        out = np.empty((len(picture), 5), dtype)
        assert runner.wait(runner.execute_async([picture], [out])) == 0
        return out

    np.testing.assert_array_equal(scores(NHWC * 3), loud)
    steps = (
        np.floor(NHWC * 3 * 2 ** source.get_attr("fix_point") + 0.5).clip(-128, 127).astype(np.int8)
    )
    np.testing.assert_array_equal(scores(steps, np.int8), loud * 2 ** result.get_attr("fix_point"))
    simulated = vart.Runner.create_runner(subgraph, "sim")
    assert simulated.backend == "sim"
    np.testing.assert_array_equal(scores(steps, runner=simulated), loud)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(np.concatenate(list(pool.map(scores, steps[:, None]))), loud)

    jobs = [(runner.get_inputs(), runner.get_outputs()) for _ in steps]
    for (inputs, _), picture in zip(jobs, steps, strict=True):
        np.asarray(inputs[0])[0] = picture
    for job in jobs:
        runner.execute_async(*job)
    assert b"".join(memoryview(out[0]) for _, out in jobs) == scores(steps, np.int8).tobytes()


OUT = np.zeros((1, 5), np.int8)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([], [OUT], "there are 1 inputs"),
        ([NHWC[:1].astype(np.uint8)], [OUT], "uint8, not float32 or int8"),
        ([NHWC[:1, :8]], [OUT], r"not \[1, 16, 16, 3\]"),
        ([NHWC[:0]], [OUT[:0]], r"not \[1, 16, 16, 3\]"),
        ([X[:1].numpy()], [OUT], "maps are NHWC"),
        ([NHWC], [OUT], "different numbers of samples"),
        ([NHWC[:1] * np.nan], [OUT], "NaN"),
        ([NHWC[:1]], [OUT.tolist()], "filled in place"),
    ],
)
def test_a_runner_refuses_wrong_arrays(inputs, outputs, message):
    with pytest.raises(dpuforge.Error, match=message):
        vart.Runner.create_runner(dpu_subgraphs()[0], "run").execute_async(inputs, outputs)


def test_a_variable_that_has_no_effect_is_pointed_out(monkeypatch):
    monkeypatch.setenv("XLNX_ENABLE_DUMP", "1")
    with pytest.warns(UserWarning, match="XLNX_ENABLE_DUMP is not supported"):
        run_graph("net.xmodel", NHWC[:1])


def test_the_graph_hangs_together():
    graph = xir.Graph.deserialize("net.xmodel")
    root = graph.get_root_subgraph()
    children = root.toposort_child_subgraph()
    assert [child.get_attr("device") for child in children] == ["USER", "DPU", "CPU"]
    assert (root.is_leaf, root.get_children(), root.get_ops()) == (
        False,
        set(children),
        graph.get_ops(),
    )
    conv = graph.get_op("0/conv2d")
    assert (conv.get_type(), conv.get_attr("kernel"), conv.get_input_num()) == (
        "conv2d-fix",
        [3, 3],
        3,
    )
    assert conv.get_input_ops()["weights"][0].get_fanout_ops() == [conv]
    assert (
        graph.get_leaf_subgraph(conv).get_parent()
        is root.find_child_subgraph_by_op(conv)
        is children[1]
    )
    assert graph.get_tensor(conv.get_output_tensor().name).producer is conv
    assert children[1].get_input_tensors() == children[0].get_output_tensors()
    assert children[1].get_attr("dpu_fingerprint") == 0x0101000056010407
    assert graph.get_op("missing") is None
    graph.serialize("copy.xmodel")
    assert Path("copy.xmodel").read_bytes() == Path("net.xmodel").read_bytes()


@pytest.mark.parametrize(
    "code",
    [
        "from pytorch_nndct import get_pruning_runner",
        "from pytorch_nndct.utils import slim",
        "dump_xmodel(app_deploy='NLP')",
        "xir.Graph('new')",
        "xir.GraphTemplate",
        "dpu_subgraphs()[0].set_attr('device', 'CPU')",
        "vart.Runner.create_runner(dpu_subgraphs()[0].root, 'run')",
        "vart.Runner.create_runner(dpu_subgraphs()[0], '')",
    ],
)
def test_what_is_missing_says_so(code):
    with pytest.raises(UnsupportedError, match="is not supported"):
        exec(code)


@pytest.fixture
def write_kernel(monkeypatch, tmp_path):
    def write(name, body):
        Path("vart_op_imp").mkdir()
        Path(f"vart_op_imp/{name}.py").write_text(
            f"import numpy as np\nclass {name}:\n"
            "    def __init__(self, op):\n        self.op = op\n"
            f"    def calculate(self, output, input):\n        {body}\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        sys.modules.pop("vart_op_imp", None)

    return write


def test_a_kernel_in_vart_op_imp_gets_its_own_op(write_kernel):
    @register_custom_op("ScaledSum", attrs_list=["gain"])
    def scaled_sum(ctx, a, b, gain):
        return a * gain + b

    model = Lambda(
        lambda f, g, x: scaled_sum(g(scaled_sum(f(x), x, 2.0)), x, 0.5),
        nn.Conv2d(3, 3, 1),
        nn.Conv2d(3, 3, 1),
    )
    dpuforge.quantize(model, [X], "custom_int.xmodel")
    with pytest.warns(UserWarning, match="kernel"):
        dpuforge.compile("custom_int.xmodel", "kv260", "custom.xmodel")
    graph = xir.Graph.deserialize("custom.xmodel")
    (picture,) = GraphRunner.create_graph_runner(graph).get_input_tensors()
    x = X[:1].numpy() if picture.dims[1] == 3 else NHWC[:1]
    (expected,) = run_graph("custom.xmodel", x)  # By the PyTorch definition.

    body = "np.asarray(output)[...] = np.asarray(input[0]) * self.op.get_attr('gain') + input[1]"
    write_kernel("ScaledSum", f"{body}; np.calls.append(input[0].get_tensor().dims)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "calls", [], raising=False)
        np.testing.assert_array_equal(run_graph("custom.xmodel", x)[0], expected)
        assert np.calls == [[1, 3, 16, 16]] * 2


@pytest.mark.slow
def test_amds_models_give_amds_bytes(shared, call):
    golden = json.loads((shared / "vendor/golden.json").read_text())
    for model in golden["models"][0], golden["models"][5]:
        path = shared / "vendor" / model["file"]
        listed = json.loads(call("xdputil xmodel -l", path))["subgraphs"]
        for subgraph in model["subgraphs"]:
            entry = [item for item in listed if item["device"] == "DPU"][subgraph["index"]]
            case = subgraph["cases"][0]
            assert (entry["name"], entry["instruction reg"]) == (
                subgraph["name"],
                subgraph["mc_code_bytes"],
            )
            (source,), (result,) = case["inputs"], case["outputs"]
            assert entry["input_tensor"][0]["fixpos"] == source["fix_point"]
            state, values = source["seed"], []
            for _ in range(np.prod(source["shape"])):
                state = (1664525 * state + 1013904223) % 2**32
                values.append(source["lo"] + (state >> 16) % (source["hi"] - source["lo"] + 1))
            np.array(values, np.int8).tofile("in.bin")
            written = call(f"xdputil run -i {entry['index']}", path, "in.bin").split()[-1]
            assert hashlib.sha256(Path(written).read_bytes()).hexdigest() == result["sha256"]


@pytest.mark.slow
def test_amds_model_with_a_python_kernel(shared, write_kernel):
    path = shared / "vendor/tf2_custom_op.v3.0.b4096.xmodel"
    picture = np.random.default_rng(0).integers(0, 64, (1, 28, 28, 1), np.int8)
    with pytest.raises(dpuforge.Error, match=r"vart_op_imp/Mylayer\.py"):
        run_graph(path, picture)
    write_kernel("Mylayer", "output[...] = np.where(input[0] < 0, input[0] * input[1], input[0])")
    (scores,) = run_graph(path, picture)

    first, second = (vart.Runner.create_runner(subgraph, "run") for subgraph in dpu_subgraphs(path))
    maps, expected = np.empty((1, 2, 2, 64), np.float32), np.empty_like(scores)
    first.execute_async([picture], [maps])
    (layer,) = (op for op in xir.Graph.deserialize(path).toposort() if op.get_type() == "Mylayer")
    slope = layer.get_input_op("input", 1)
    slopes = np.frombuffer(slope.get_attr("data"), np.float32).reshape(
        slope.get_output_tensor().dims
    )
    second.execute_async([np.where(maps < 0, maps * slopes, maps)], [expected])
    np.testing.assert_array_equal(scores, expected)


def test_output_ops_adds_outputs(call):
    Path("arch.json").write_text('{"fingerprint": "0x101000016010406"}')
    call(
        "vai_c_xir -x int.xmodel -a arch.json --options",
        '{"output_ops": "0/conv2d, 4/depthwise-conv2d", "mode": "normal"}',
    )
    assert dpu_subgraphs("deploy.xmodel")[0].get_attr("dpu_fingerprint") == 0x101000016010406
    scores, first, second = run_graph("deploy.xmodel", NHWC[:1])
    np.testing.assert_array_equal(scores, run_graph("net.xmodel", NHWC[:1])[0])
    assert (first.shape, second.shape) == ((1, 16, 16, 8), (1, 6, 6, 8))
    assert first.min() == 0 < first.max()  # It is the layer's result, after its ReLU.


def test_xdputil(call, monkeypatch):
    assert json.loads(call("xdputil xmodel net.xmodel --op 0/conv2d"))["inputs"][1]["shape"] == [
        8,
        3,
        3,
        3,
    ]
    assert json.loads(call("xdputil xmodel net.xmodel -m"))["quantized"]
    assert "fix" in {op["type"] for op in json.loads(call("xdputil xmodel int.xmodel -t"))["ops"]}
    call("xdputil xmodel int.xmodel -s")
    assert "conv2d [1, 16, 16, 8]" in Path("default.svg").read_text()
    call("xdputil xmodel net.xmodel -b")
    assert Path("binary/sg_1/mc_code.bin").read_bytes() == dpu_subgraphs()[0].get_attr("mc_code")

    pictures = np.random.default_rng(0).integers(-64, 64, (2, 1, 16, 16, 3), np.int8)
    for name, picture in zip("ab", pictures, strict=True):
        picture.tofile(name)
    written = call("xdputil run net.xmodel -i -1 a b").split()[1::2]
    for path, picture in zip(written, pictures, strict=True):
        assert Path(path).read_bytes() == run_graph("net.xmodel", picture)[0].tobytes()

    monkeypatch.setenv("SLEEP_MS", "50")
    assert (
        int(
            re.search(r"FPS= \S+ number_of_frames= (\d+)", call("xdputil benchmark net.xmodel 2"))[
                1
            ]
        )
        >= 2
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("xdputil status", "is not supported"),
        ("xdputil xmodel net.xmodel -S", "is not supported"),
        ("xdputil xmodel net.xmodel --op nothing", "no op 'nothing'"),
        ("xdputil xmodel missing.xmodel -l", "cannot read 'missing.xmodel'"),
        ("xdputil xmodel int.xmodel -b", "compile it first"),
        ("xdputil run net.xmodel int.xmodel", "which is 768"),
        ("xdputil run net.xmodel missing.bin", "missing.bin"),
        ("xdputil run net.xmodel -i 2 a", "DPU subgraphs: [1]"),
        ("xdputil benchmark net.xmodel 0", "1 to 256"),
        ("vai_c_xir -x int.xmodel -a kv260 -n int", "would replace the model"),
        (
            "vai_c_xir -x int.xmodel -a kv260 -n int -e {'output_ops':'0/conv2d'}",
            "would replace the model",
        ),
        ("vai_c_xir -x int.xmodel -a kv260 -e {'mode':'debug'}", "is not supported"),
        ("vai_c_xir -x int.xmodel -a kv260 -e {", "must be a dictionary"),
        ("vai_c_xir -x int.xmodel -a kv260 -e {'output_ops':'inpt'}", "did you mean 'input'"),
        (
            "vai_c_xir -x int.xmodel -a /opt/vitis_ai/compiler/arch/DPUCVDX8G/VCK190/arch.json",
            "B512",
        ),
    ],
)
def test_a_program_names_the_cause(call, line, message):
    assert message in call(line, code=1)


@needs_mock
def test_on_a_board(installed, call):
    program = str(installed / "bin/xdputil")
    assert (
        "no DPU was found"
        in run(program, "query", env=with_layer(installed, without_dpu()), code=1).stderr
    )
    board = with_layer(installed, with_dpu())
    kernels = json.loads(run(program, "query", env=board).stdout)["kernels"]
    assert [(core["fingerprint"], core["DPU Frequency (MHz)"]) for core in kernels] == [
        ("0x101000056010407", 300)
    ] * 2
    assert (
        "Backend: xrt"
        in run(program, "benchmark", "net.xmodel", 3, env=board | {"SLEEP_MS": "50"}).stdout
    )

    np.random.default_rng(0).integers(-64, 64, 768, np.int8).tofile("in.bin")
    path = Path(call("xdputil run net.xmodel in.bin").split()[-1])
    expected = path.read_bytes()
    path.unlink()
    run(program, "run", "net.xmodel", "in.bin", env=board)
    assert path.read_bytes() == expected
