"""Sizes that depend on the data, held to PyTorch and to ONNX Runtime."""

import warnings

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, Lambda, assert_matches, run
from torch import nn
from torchvision import ops

import dpuforge
import dpuforge.nn


def rows(x):
    return x[x[:, 0] > 0]


def corners(x):
    return torch.cat((x[:, :2], x[:, :2] + x[:, 2:4].abs() + 1), 1)


def best_three(x):
    kept = rows(x)
    scores, order = kept[:, 1].topk(min(3, kept.shape[0]))
    return scores, kept[order]


def written(x):
    kept = rows(x).clone()
    kept[:, 1] -= 2
    kept[:, ::2].clamp_(max=0.5)
    return kept


def doubled_where_positive(x):
    y = x.clone()
    y[y > 0] = y[y > 0] * 2
    return y


def marked(x):
    marks = torch.zeros(12)
    marks[ops.nms(corners(x), x[:, 4], 0.3)] = 1
    return marks


def into_a_table(x):
    kept, table = rows(x), torch.zeros(12, 5)
    table[: kept.shape[0]] = kept
    return table


def padded(x):
    kept = rows(x)
    return F.pad(kept.reshape(-1), (0, (12 - kept.shape[0]) * 5)).reshape(12, 5)


def leading(x):
    count = (x[:, 0] > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= 12)
    return x[:, 1].topk(count).values


PROGRAMS = {
    "nonzero": lambda x: (x > 0).nonzero(),
    "where": lambda x: torch.where(x > 0.5),
    "mask of two axes": lambda x: x[x > 0],
    "mask on the last axis": lambda x: x[:, x[0] > 0],
    "masked_select": lambda x: x.masked_select(x[:, :1] > 0),
    "mask of a mask": lambda x: rows(x)[rows(x)[:, 1] > 0],
    "arithmetic": lambda x: rows(x).sigmoid() * x[x[:, 0] > 0, 1:2] + x[0],
    "reductions": lambda x: (rows(x).sum(0), rows(x).prod(), rows(x).amax(1), (rows(x) > 1).any(0)),
    "mean": lambda x: rows(x).mean(0),
    "softmax and scan": lambda x: (rows(x).softmax(0), rows(x).softmax(1), rows(x).cumsum(0)),
    "joined": lambda x: torch.cat((rows(x), x[:2], rows(-x))),
    "stacked": lambda x: torch.stack((rows(x)[:, 0], rows(x)[:, 3])),
    "transposed and flattened": lambda x: rows(x).T.flatten(),
    "slices": lambda x: (rows(x)[:4], rows(x)[2:], rows(x)[-3:], rows(x)[::2]),
    "flipped": lambda x: rows(x).flip(0),
    "sorted": lambda x: rows(x)[rows(x)[:, 2].argsort(descending=True)],
    "a top-k of what there is": best_three,
    "a top-k that the data counts": leading,
    "pairs": lambda x: (rows(x)[:, None, 0] - rows(-x)[None, :, 1]).abs(),
    "products": lambda x: (rows(x) @ x[:5], rows(x).T @ rows(x)),
    "counting": lambda x: torch.arange(rows(x).shape[0]) + torch.ones(rows(x).shape[0]),
    "repeated": lambda x: rows(x)[:, :1].repeat(1, 3),
    "gathered": lambda x: rows(x).gather(1, rows(x).argmax(1, keepdim=True)),
    "written in place": written,
    "written through a mask": doubled_where_positive,
    "written at indices": marked,
    "written into a table": into_a_table,
    "padded to a fixed size": padded,
    "nms": lambda x: rows(x)[ops.nms(corners(rows(x)), rows(x)[:, 4], 0.3)[:4]],
    "batched_nms": lambda x: ops.batched_nms(corners(x), x[:, 4], x[:, 3] > 0, 0.2),
}
# The tracing exporter takes their Python numbers for constants.
NOT_TRACEABLE = {"a top-k of what there is", "a top-k that the data counts"}


def samples():
    x = torch.randn(6, 12, 5, generator=torch.Generator().manual_seed(1))
    x[0], x[1] = -x[0].abs(), x[1].abs()  # Nothing passes, and everything does.
    x[2, 1:, 0], x[2, 0, 0] = -1, 1
    return x.unbind()


def converted(model, example, tmp_path, **options):
    dpuforge.convert(model, example, tmp_path / "net.xmodel", **options)
    return dpuforge.Session(tmp_path / "net.xmodel")


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_module_gives_pytorchs_results(name, tmp_path):
    model = Lambda(PROGRAMS[name])
    session = converted(model, samples()[3], tmp_path)
    for x in samples():
        assert_matches(session(x), model(x), 1e-5)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name.startswith("written")])
def test_a_saved_program_may_write_in_place(name, tmp_path):
    model = Lambda(PROGRAMS[name])
    torch.export.save(torch.export.export(model, (samples()[3],)), tmp_path / "net.pt2")
    session = converted(tmp_path / "net.pt2", None, tmp_path)
    for x in samples():
        assert_matches(session(x), model(x), 1e-5)


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - NOT_TRACEABLE))
def test_an_onnx_file_gives_pytorchs_results(name, tmp_path):
    model = Lambda(PROGRAMS[name])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, (samples()[3],), tmp_path / "net.onnx", dynamo=False)
    session = converted(tmp_path / "net.onnx", None, tmp_path)
    for x in samples():
        assert_matches(session(x), model(x), 1e-5)


def test_a_real_post_processing_model_equals_onnx_runtime(shared, tmp_path):
    path = shared / "samples/depthai_yunet.postproc_yunet_top50_180x320.onnx"
    ours, theirs = converted(path, None, tmp_path), onnxruntime.InferenceSession(path)
    random = np.random.default_rng(0)
    for spread in (0, 1, 30):
        feed = {x.name: random.uniform(size=x.shape).astype("f4") for x in ours.inputs}
        feed["loc"] *= spread
        assert_matches(ours(**feed), theirs.run(None, feed)[0], 1e-6)


def test_a_port_has_the_bound_and_a_batch_is_refused(tmp_path):
    session = converted(Lambda(lambda x: x[0][x[0, :, 0] > 0]), torch.randn(1, 12, 5), tmp_path)
    assert (session.outputs[0].shape, session.outputs[0].counted_axes) == ([12, 5], [0])
    with pytest.raises(dpuforge.Error, match="give one at a time"):
        session(torch.randn(2, 12, 5))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: rows(x)[0], "outside an axis"),
        (lambda x: rows(x)[:, 0].topk(3).values, "sizes of 0 and 3 meet"),
        (lambda x: rows(x) + rows(-x), "sizes of 0 and 12 meet"),
    ],
)
def test_padding_is_never_passed_off_as_data(program, message, tmp_path):
    session = converted(
        Lambda(program), torch.tensor([1.0, -1] * 6)[:, None].repeat(1, 5), tmp_path
    )
    with pytest.raises(dpuforge.Error, match=message):
        session(samples()[0])


def test_an_operator_that_cannot_count_is_refused(tmp_path):
    with pytest.raises(dpuforge.Error, match=r"size depends on the data.*--outputs=mul"):
        converted(Lambda(lambda x: rows(x * 2).var(0)), samples()[3], tmp_path)


def test_a_quantized_model_counts_on_every_backend_and_in_the_runner(tmp_path):
    model = Lambda(lambda conv, x: rows(conv(x)[0].flatten(1).T), nn.Conv2d(3, 5, 1))
    x = torch.randn(4, 1, 3, 4, 4)
    dpuforge.deploy(model, list(x), "kv260", path := tmp_path / "net.xmodel")
    found = [dpuforge.Session(path, "host")(sample) for sample in x]
    assert_matches([dpuforge.Session(path, "sim")(sample) for sample in x], found, 0)
    assert len({len(part) for part in found}) > 1
    np.save(tmp_path / "x.npy", x[:, 0])
    run("dpuforge-run", path, tmp_path / "x.npy", f"--output_dir={tmp_path}")
    assert np.load(tmp_path / "output.shapes.npy").tolist() == [list(part.shape) for part in found]
    np.testing.assert_array_equal(np.load(tmp_path / "output.npy"), np.concatenate(found))


@dpuforge.register_custom_op("above", ["least"], bound=lambda x, least: len(x) // 2)
def above(ctx, x, least):
    places = (x[:, 1] > least).nonzero()[:, 0]
    return x[places], places


PLUGIN = """
#include <dpuforge/plugin.h>
#include <algorithm>
static const char* Run(const dpuforge_call* call, void*) {
  const float* x = static_cast<const float*>(call->inputs[0].data);
  int count = 0;
  for (int row = 0; row < call->inputs[0].shape[0]; ++row) {
    if (x[5 * row + 1] <= 0 || count++ >= call->outputs[0].shape[0]) continue;
    std::copy_n(x + 5 * row, 5, static_cast<float*>(call->outputs[0].data) + 5 * (count - 1));
    static_cast<int64_t*>(call->outputs[1].data)[count - 1] = row;
  }
  call->outputs[0].shape[0] = count;
  return nullptr;
}
static const dpuforge_op kOp = {"above", Run};
static const dpuforge_plugin kPlugin = {DPUFORGE_PLUGIN_VERSION, 1, &kOp};
const dpuforge_plugin* dpuforge_plugin_entry() { return &kPlugin; }
"""


def test_a_custom_operator_declares_a_bound(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Lambda(lambda x: above(rows(x), 0.0))
    session = converted(model, samples()[3], tmp_path)
    (tmp_path / "above.cc").write_text(PLUGIN)
    run("c++", "-shared", "-fPIC", f"-I{ROOT}/include", "above.cc", "-o", "above.so")
    command = ("dpuforge-run", "net.xmodel", "x.npy", "--plugin=above.so", "--output_dir=.")
    for x in (samples()[0], *samples()[3:]):
        assert_matches(session(x), model(x), 0)
        np.save("x.npy", x)
        run(*command)
        assert_matches((np.load("output_0.npy"), np.load("output_1.npy")), model(x), 0)
    message = "gives 12 rows, past its bound of 6"
    with pytest.raises(dpuforge.Error, match=message):
        session(samples()[1])
    np.save("x.npy", samples()[1])
    assert message in run(*command, code=1).stderr


def test_a_librarys_operator_without_a_shape_function_takes_a_bound(tmp_path):
    @torch.library.custom_op("counted_test::nms_rotated", mutates_args=())
    def nms_rotated(boxes: torch.Tensor, scores: torch.Tensor, iou: float) -> torch.Tensor:
        return dpuforge.nn.nms(boxes, scores, iou)

    bound = {"bound": lambda boxes, scores, iou: len(boxes)}
    dpuforge.register_custom_op("counted_test::nms_rotated", **bound)(nms_rotated)
    model = Lambda(lambda x: rows(x)[nms_rotated(rows(x).abs(), rows(x)[:, 1], 0.1)])
    session = converted(model, samples()[3], tmp_path)
    for x in samples():
        assert_matches(session(x), model(x), 0)
