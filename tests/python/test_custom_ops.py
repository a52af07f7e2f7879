"""Custom operators, from their registration to a plugin. Registrations last, so names differ."""

import subprocess

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, Lambda, assert_backends_equal, assert_matches, deploy, run
from torch import nn

import dpuforge
from dpuforge import _core
from dpuforge._bridge.registrations import REGISTRATIONS

pytestmark = pytest.mark.filterwarnings("ignore:.*has no C.. kernel")
X = torch.linspace(-2, 2, 3 * 6 * 8).reshape(1, 3, 6, 8)


@pytest.fixture(autouse=True)
def forget_registrations():
    yield
    REGISTRATIONS.clear()


def between_convolutions(function):
    return Lambda(lambda a, b, x: b(function(a(x))), nn.Conv2d(3, 4, 1), nn.Conv2d(4, 2, 1)).eval()


def converted(model, folder, inputs=(X,)):
    dpuforge.convert(model, inputs, output=folder / "net.xmodel")
    return folder / "net.xmodel"


def op_types(path):
    return _core.load_model(bytes(path)).op_types


def compile_plugin(folder, name, source):
    (folder / f"{name}.c").write_text("#include <dpuforge/plugin.h>\n" + source)
    command = ["gcc", "-shared", "-fPIC", "-Wall", "-Werror", f"-I{ROOT / 'include'}"]
    subprocess.run([*command, folder / f"{name}.c", "-o", folder / f"{name}.so"], check=True)
    return folder / f"{name}.so"


def test_attributes_and_several_results_share_one_evaluation(tmp_path):
    seen = []

    @dpuforge.register_custom_op("halves", ["gain", "axes", "mode", "limit", "nothing"])
    def halves(ctx, x, gain, axes, mode, limit, nothing):
        ctx.save_for_backward(x)
        seen.append((gain, list(axes), mode, limit, nothing))
        return x * gain, x.argmax(axes[0], keepdim=True)

    attrs = (0.1, [1, 2], "fast", float("inf"), None)
    model = between_convolutions(lambda x: sum(halves(x, *attrs)))
    path = converted(model, tmp_path)
    assert op_types(path).count("halves") == 2
    session = dpuforge.Session(path)
    seen.clear()
    result = session(X)
    assert seen == [attrs]
    assert_matches(result, model(X), 1e-5)

    quant_model, compiled, report = deploy(model, [(X,)], tmp_path)
    assert_backends_equal(quant_model, compiled, (X,))
    assert len(report.dpu_subgraphs) == 2
    assert [w for w in report.warnings if "dpuforge new-op MODEL halves" in w] == report.warnings
    assert len(report.warnings) == 1


def test_it_hides_control_flow_and_numpy_from_the_export(tmp_path):
    @dpuforge.register_custom_op("sorted_if_bright")
    def sorted_if_bright(ctx, x):
        return torch.from_numpy(np.sort(x.detach().numpy())) if x.sum() > 0 else -x

    model = Lambda(sorted_if_bright)
    session = dpuforge.Session(converted(model, tmp_path))
    for x in (1 - X, X - 1):
        assert_matches(session(x), model(x), 0)


def test_a_shape_rule_replaces_a_trial_run_and_is_checked(tmp_path):
    @dpuforge.register_custom_op("first_row", shape_rule=lambda x: x.shape[:2])
    def first_row(ctx, x):
        return x[:, :, 0]

    with pytest.raises(dpuforge.Error, match=r"first_row.*\[1, 3, 8\].*\[1, 3\]"):
        dpuforge.Session(converted(Lambda(first_row), tmp_path))(X)


def test_an_aten_name_keeps_that_operator_whole(tmp_path):
    @dpuforge.register_custom_op("aten::roll", ["shifts", "dims"])
    def roll(ctx, x, shifts, dims):
        return torch.roll(x, shifts, dims)

    model = between_convolutions(lambda x: x.roll((1, 2), (2, 3)))
    path = converted(model, tmp_path)
    assert "aten::roll" in op_types(path)
    assert_matches(dpuforge.Session(path)(X), model(X), 1e-5)


def test_a_library_operator_needs_no_registration(tmp_path):
    @torch.library.custom_op("dpuforge_tests::blend", mutates_args=())
    def blend(x: torch.Tensor, others: list[torch.Tensor], share: float = 0.25) -> torch.Tensor:
        return x + share * sum(others)

    blend.register_fake(lambda x, others, share=0.25: torch.empty_like(x))
    model = between_convolutions(lambda x: blend(x, [x.flip(2), x.flip(3)]))
    path = converted(model, tmp_path)
    assert "dpuforge_tests::blend" in op_types(path)
    assert_matches(dpuforge.Session(path)(X), model(X), 1e-5)


def test_mapping_to_xir_gives_the_built_in_operator(tmp_path):
    @dpuforge.register_custom_op("softmax", ["axis"], mapping_to_xir=True)
    def my_softmax(ctx, x, axis):
        return x.exp() / x.exp().sum(axis, keepdim=True)

    path = converted(Lambda(lambda x: my_softmax(x, 1)), tmp_path)
    assert "softmax" in op_types(path)
    assert_matches(dpuforge.Session(path)(X), X.softmax(1), 1e-6)


def test_wrong_registrations_say_what_to_do(tmp_path):
    with pytest.raises(dpuforge.Error, match=r"built-in.*mapping_to_xir"):
        dpuforge.register_custom_op("relu")
    with pytest.raises(dpuforge.Error, match="list of names"):
        dpuforge.register_custom_op("mine", "gain")
    scale = dpuforge.register_custom_op("twice")(lambda ctx, x, gain: x * gain)
    with pytest.raises(dpuforge.Error, match="registered already"):
        dpuforge.register_custom_op("twice")(lambda ctx, x: x)
    with pytest.raises(dpuforge.Error, match="attrs_list"):
        converted(Lambda(lambda x: scale(x, 2.0)), tmp_path)


@pytest.mark.slow
def test_new_op_builds_as_it_stands_and_the_check_finds_a_wrong_kernel(tmp_path):
    name = 'odd "name"\\'

    @dpuforge.register_custom_op(name, ["gain"])
    def scale(ctx, x, gain):
        return x * gain

    path, project = converted(Lambda(lambda x: scale(x, 1.5)), tmp_path), tmp_path / "project"
    run("dpuforge", "new-op", path, name, f"--output={project}")
    assert (
        "exists already"
        in run("dpuforge", "new-op", path, name, f"--output={project}", code=1).stderr
    )
    assert "it has odd" in run("dpuforge", "new-op", path, "other", code=1).stderr
    template = (project / "kernel.cc").read_text()
    unwritten = 'return "the kernel is not written yet; edit Run in kernel.cc";'
    subprocess.run(["cmake", "-S", project, "-B", project / "build"], check=True)

    def check(label, body):
        (project / "kernel.cc").write_text(template.replace(unwritten, body))
        subprocess.run(["cmake", "--build", project / "build", "--clean-first"], check=True)
        plugin = (project / "build/libodd_name.so").rename(tmp_path / f"{label}.so")
        return dpuforge.check_custom_op(path, name, plugin)

    loop = "for (int i = 0; i < call->outputs[0].elements; ++i) output0[i] = {}; return nullptr;"
    with pytest.raises(dpuforge.Error, match="not written yet"):
        check("unwritten", unwritten)
    with pytest.raises(dpuforge.Error, match=r"at \[0, 0, 0, 5\].*1 of 144 elements differ"):
        check("wrong", loop.format("input0[i] * attr_gain[0] + (i == 5)"))
    assert check("right", loop.format("input0[i] * attr_gain[0]")) < 1e-6


def test_a_plugin_in_c_gives_an_onnx_operator_its_shape(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13, "mine" : 1]>
        net (float[2, 3] x) => (float[2] y) { sums = mine.RowSums(x)  y = Neg(sums) }""")
    onnx.save(model, tmp_path / "net.onnx")
    arguments = ["convert", tmp_path / "net.onnx", f"--output={tmp_path / 'net.xmodel'}"]
    assert "RowSums" in run("dpuforge", *arguments, code=1).stderr

    plugin = compile_plugin(tmp_path, "sums", """
        static const char* infer(const dpuforge_call* call) {
          call->outputs[0].type = DPUFORGE_FLOAT32;
          call->outputs[0].rank = 1;
          call->outputs[0].shape[0] = call->inputs[0].shape[0];
          return 0;
        }
        static const char* sum(const dpuforge_call* call, void* state) {
          const float* x = call->inputs[0].data;
          float* y = call->outputs[0].data;
          for (int i = 0; i < 2; ++i) y[i] = x[3 * i] + x[3 * i + 1] + x[3 * i + 2];
          return 0;
        }
        static const dpuforge_op op = {"mine::RowSums", sum, 0, 0, infer};
        static const dpuforge_plugin plugin = {DPUFORGE_PLUGIN_VERSION, 1, &op};
        const dpuforge_plugin* dpuforge_plugin_entry(void) { return &plugin; }""")  # fmt: skip
    run("dpuforge", *arguments, f"--plugin={plugin}")
    np.save(tmp_path / "x.npy", np.float32([[1, 2, 3], [4, 5, 6]]))
    arguments = [tmp_path / "net.xmodel", tmp_path / "x.npy", f"--output_dir={tmp_path}"]
    # It lies beside the model and in the working folder, and still is not loaded unless named.
    assert "no C++ kernel" in run("dpuforge-run", *arguments, code=1, cwd=tmp_path).stderr
    run("dpuforge-run", *arguments, "--plugin=sums.so", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [-6, -15]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int unrelated;", "not a dpuforge plugin"),
        (
            "static const dpuforge_plugin plugin = {99, 0, 0};"
            "const dpuforge_plugin* dpuforge_plugin_entry(void) { return &plugin; }",
            "version 99.*rebuild",
        ),
    ],
)
def test_a_library_that_is_no_plugin_of_ours_is_refused(source, message, tmp_path):
    with pytest.raises(dpuforge.Error, match=rf"other\.so.*{message}"):
        dpuforge.load_plugin(compile_plugin(tmp_path, "other", source))


@pytest.mark.parametrize(
    "name", ["my_pool2d", "my-conv2d", "transposed-depthwise", "my-fix", "pad_it", "reduction_mine"]
)
def test_a_name_like_a_built_in_one_means_nothing(name, tmp_path):
    @dpuforge.register_custom_op(name)
    def flipped(ctx, x):
        return x.flip(2)

    model = between_convolutions(flipped)
    quant_model, compiled, report = deploy(model, [(X,)], tmp_path)
    assert name in [op.type for op in report.cpu_ops]
    assert_matches(quant_model(X), model(X), 0.1)
    assert_backends_equal(quant_model, compiled, (X,))
    nodes = _core.nodes(_core.load_model(bytes(converted(model, tmp_path))))
    assert ["kernel" in node.attrs for node in nodes if node.type == name] == [False]
