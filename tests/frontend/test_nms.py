"""Non-maximum suppression, held to torchvision, ONNX Runtime and Shapely."""

import itertools
import math

import numpy as np
import onnx
import onnxruntime
import pytest
import shapely
import torch
from helpers import Lambda
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from torchvision import ops

import dpuforge
import dpuforge.nn

MOST = 12
# Few values, so that ties, empty and inverted boxes, and overlaps on the threshold are common.
PLACES = st.sampled_from([0, 1, 2, 3, 4, 5, 10, 2.5] * 6 + [math.nan, math.inf])
SCORES = st.sampled_from([0.1, 0.5, 0.5, 0.9, -1, 0])
THRESHOLDS = (0, 0.3, 0.5, 1)


def tables(*columns):
    rows = st.lists(st.tuples(*columns), max_size=MOST)
    return rows.map(lambda table: np.float32(table).reshape(-1, len(columns)))


def counted(function, width, folder):
    """`function` of the first rows of a table, as a model."""
    model = Lambda(lambda x, valid: function(x[valid]))
    dpuforge.convert(model, (torch.zeros(MOST, width), torch.ones(MOST) > 0), folder / "net.xmodel")
    session = dpuforge.Session(folder / "net.xmodel")
    return lambda x: session(np.pad(x, [(0, MOST - len(x)), (0, 0)]), np.arange(MOST) < len(x))


def test_upright_boxes_as_torchvision(tmp_path):
    def all_kinds(x, batched=ops.batched_nms):
        plain = [ops.nms(x[:, :4], x[:, 4], iou) for iou in THRESHOLDS]
        return [*plain, batched(x[:, :4], x[:, 4], x[:, 5].long(), 0.3)]

    def by_groups(boxes, scores, groups, iou):
        own = [(groups == group).nonzero()[:, 0] for group in range(3)]
        kept = torch.cat([x[ops.nms(boxes[x], scores[x], iou)] for x in own]).sort().values
        return kept[scores[kept].sort(descending=True, stable=True).indices]

    ours = counted(all_kinds, 6, tmp_path)

    @settings(max_examples=400)
    @given(tables(*[PLACES] * 4, SCORES | st.just(math.nan), st.integers(0, 2)))
    def check(x):
        expected = all_kinds(torch.from_numpy(x), by_groups)
        assert [kept.tolist() for kept in ours(x)] == [kept.tolist() for kept in expected]

    check()


def test_an_overlap_is_compared_with_the_double_as_torchvision_does():
    boxes, scores = torch.tensor([[0.0, 0, 10, 1], [0, 0, 3, 1]]), torch.tensor([1.0, 0])
    assert (
        dpuforge.nn.nms(boxes, scores, 0.3).tolist() == ops.nms(boxes, scores, 0.3).tolist() == [0]
    )


@pytest.mark.parametrize(("centred", "floor"), list(itertools.product((0, 1), (False, True))))
def test_onnxs_operator_as_onnx_runtime(centred, floor, tmp_path):
    shapes = {"boxes": (2, 6, 4), "scores": (2, 3, 6), "most": (1,), "iou": (1,)}
    shapes |= {"floor": (1,)} if floor else {}
    kinds = {name: onnx.TensorProto.INT64 if name == "most" else 1 for name in shapes}
    inputs = [helper.make_tensor_value_info(name, kinds[name], shapes[name]) for name in shapes]
    node = helper.make_node("NonMaxSuppression", list(shapes), ["y"], center_point_box=centred)
    graph = helper.make_graph([node], "net", inputs, [onnx.ValueInfoProto(name="y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, tmp_path / "net.onnx")
    dpuforge.convert(tmp_path / "net.onnx", tmp_path / "net.xmodel")
    ours = dpuforge.Session(tmp_path / "net.xmodel")
    theirs = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    random = np.random.default_rng(0)
    for _ in range(500):
        places = [0, 1, 2, 3, 4, 5] * 8 + [np.nan]
        feed = {
            "boxes": random.choice(places, shapes["boxes"]).astype("f4"),
            # Without a floor, its order of NaN is not defined.
            "scores": random.choice([0.1, 0.5, 0.9, -1, *[np.nan] * floor], (2, 3, 6)).astype("f4"),
            "most": random.choice([0, 1, 3, 100], 1),
            "iou": random.choice(THRESHOLDS, 1).astype("f4"),
            "floor": random.choice([0.1, 0.5, 1], 1).astype("f4"),
        }
        feed = {name: feed[name] for name in shapes}
        np.testing.assert_array_equal(ours(**feed), theirs.run(None, feed)[0])


def shapely_overlap(a, b):
    if not np.isfinite([a, b]).all() or 0 in (*a[2:4], *b[2:4]):
        return 0
    first, second = (
        shapely.affinity.rotate(
            shapely.box(x - w / 2, y - h / 2, x + w / 2, y + h / 2), angle, (x, y), True
        )
        for x, y, w, h, angle in np.float64([a, b])
    )
    shared = shapely.intersection(first, second, grid_size=1e-10).area
    return shared / (first.area + second.area - shared)


ANGLES = st.sampled_from([0, math.pi / 2, math.pi / 4, -math.pi, 1e-7]) | st.floats(-7, 7, width=32)


@settings(max_examples=600)
@given(*[st.tuples(*[PLACES] * 4, ANGLES)] * 2, st.booleans())
def test_the_overlap_of_rotated_boxes_is_shapelys(a, b, same_place):
    boxes = np.float32([a, (*a[:4], b[4]) if same_place else b])
    overlap = shapely_overlap(*boxes)

    def kept(iou):
        return len(dpuforge.nn.nms(torch.from_numpy(boxes), torch.tensor([1.0, 0]), iou))

    assert (kept(overlap - 1e-6), kept(overlap + 1e-6)) == (1, 2)


def test_rotated_boxes_are_suppressed_greedily(tmp_path):
    ours = counted(lambda x: dpuforge.nn.nms(x[:, :5], x[:, 5], 0.21), 6, tmp_path)

    @settings(max_examples=150)
    @given(tables(*[PLACES] * 4, ANGLES, SCORES))
    def check(x):
        kept = []
        for i in np.argsort(-x[:, 5], kind="stable"):
            if all(shapely_overlap(x[i, :5], x[j, :5]) <= 0.21 for j in kept):
                kept.append(i)
        assert ours(x).tolist() == kept

    check()
