"""TFLite files, against LiteRT."""

import numpy as np
import pytest
from helpers import assert_matches, run, snr_db
from tflite_cases import (
    FLOAT_CASES,
    INTS,
    QUANTIZED_CASES,
    SAME,
    counting_loop,
    given,
    int8_conv,
    number,
    post_processing,
    pruned,
    small_network,
    w,
    window,
    x,
)
from tflite_models import LiteRt, Net, Tensor, one_op, result

import dpuforge


def both(net, folder):
    """Our results, and those of LiteRT."""
    path = net.save(folder / "net.tflite")
    dpuforge.convert(path, output=folder / "net.xmodel")
    return dpuforge.Session(folder / "net.xmodel")(*net.examples), LiteRt(path)(*net.examples)


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_one_float_operator(name, tmp_path):
    ours, theirs = (r if isinstance(r, tuple) else (r,) for r in both(FLOAT_CASES[name], tmp_path))
    for a, b in zip(ours, theirs, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("name", QUANTIZED_CASES)
def test_one_quantized_operator_is_within_a_level(name, tmp_path):
    ours, theirs = both(QUANTIZED_CASES[name], tmp_path)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_half_precision_weights(tmp_path):
    net = Net()
    weights = net.op("DEQUANTIZE", w(3, 4).astype(np.float16))
    net.op("FULLY_CONNECTED", x(2, 4), weights, None, kind="FullyConnected")
    assert_matches(*both(net, tmp_path), 1e-6)


def test_pruned_weights(tmp_path):
    assert_matches(*both(pruned(), tmp_path), 1e-6)


@pytest.mark.parametrize(
    "options",
    [{}, {"nms_score_threshold": 0.97}, {"use_regular_nms": True, "detections_per_class": 3}],
    ids=["by_best_class", "few_found", "by_class"],
)
def test_detection_post_processing(options, tmp_path):
    ours, theirs = both(post_processing(**options), tmp_path)
    count = int(theirs[3][0])
    assert ours[3].tolist() == [count]
    assert 0 < count <= 12
    for a, b in zip(ours[:3], theirs[:3], strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a[:, :count], b[:, :count], atol=1e-5)
        assert not a[:, count:].any()


def test_a_detector_gives_boxes_in_the_pictures_pixels(tmp_path):
    detections, net = post_processing(), Net()
    offsets, scores = detections.examples
    nothing = net.op("MEAN", net.op("ZEROS_LIKE", x(1, 8, 8, 3)), [1, 2, 3], kind="Reducer")
    inputs = [net.op("ADD", nothing, values, kind="Add") for values in (offsets, scores)]
    anchors = np.frombuffer(detections.model.buffers[1].data, np.float32).reshape(-1, 4)
    net.op("TFLite_Detection_PostProcess", *inputs, anchors, results=[result()] * 4)
    net.graph.operators[-1].customOptions = detections.graph.operators[0].customOptions
    _, (boxes, classes, scores, _) = both(net, tmp_path)
    dpuforge.convert(tmp_path / "net.tflite", tmp_path / "net.xmodel", preprocessing={"divisor": 1})
    found = dpuforge.Session(tmp_path / "net.xmodel").predict(np.zeros((100, 200, 3), np.uint8))
    expected = boxes[0][:, [1, 0, 3, 2]].clip(0, 1) * [200, 100, 200, 100]
    np.testing.assert_allclose([x.box for x in found], expected, atol=1e-3)
    np.testing.assert_allclose([x.score for x in found], scores[0])
    assert [x.class_id for x in found] == classes[0].tolist()


def test_suppression(tmp_path):
    corners = np.abs(w(30, 2))
    boxes = given(np.concatenate([corners, corners + 1], 1))
    limits = number(20), number(0.3), number(-0.5), number(0.0)
    results = [*INTS, result(), *INTS]
    net = one_op("NON_MAX_SUPPRESSION_V5", boxes, x(30), *limits, results=results)
    assert_matches(*both(net, tmp_path), 1e-6)


def test_a_loop_is_unrolled(tmp_path):
    assert_matches(*both(counting_loop(5), tmp_path), 1e-6)


def test_an_endless_loop_is_refused(tmp_path):
    path = counting_loop(2**31 - 1).save(tmp_path / "net.tflite")
    with pytest.raises(dpuforge.Error, match="unroll to more than 20000 operators"):
        dpuforge.convert(path, output=tmp_path / "net.xmodel")


def test_a_network_is_one_subgraph_and_keeps_its_layout(tmp_path):
    net = small_network()
    path = net.save(tmp_path / "net.tflite")
    batches = [(2 * w(1, 16, 16, 3),) for _ in range(16)]
    dpuforge.quantize(path, batches, output=tmp_path / "int.xmodel")
    report = dpuforge.compile(tmp_path / "int.xmodel", "kv260", tmp_path / "dpu.xmodel")
    assert (len(report.dpu_subgraphs), report.cpu_ops) == (1, [])
    host, sim = (
        dpuforge.Session(tmp_path / "dpu.xmodel", b)(*net.examples) for b in ("host", "sim")
    )
    assert np.array_equal(host, sim)
    assert snr_db(sim, LiteRt(path)(*net.examples)) > 25


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_quantized_file_compiles_without_data_and_reports_the_cost(dtype, tmp_path):
    net = int8_conv(dtype)
    path = net.save(tmp_path / "net.tflite")
    with pytest.warns(UserWarning, match="dB on the made-up inputs"):
        report = dpuforge.compile(path, "kv260", tmp_path / "dpu.xmodel")
    assert len(report.dpu_subgraphs) == 1
    session = dpuforge.Session(tmp_path / "dpu.xmodel", "sim")
    ours, theirs = session(*net.examples), LiteRt(path)(*net.examples)
    assert ours.dtype == dtype
    lowest = np.iinfo(dtype).min
    assert snr_db(ours.astype(float) - lowest, theirs.astype(float) - lowest) > 25


def test_a_quantized_input_takes_levels_or_real_values(tmp_path):
    net = int8_conv()
    by_levels, _ = both(net, tmp_path)
    session = dpuforge.Session(tmp_path / "net.xmodel")
    step, zero = session.inputs[0].quantization
    assert (step, zero) == (pytest.approx(0.02), -7)
    assert np.array_equal(session((net.examples[0].astype(np.float32) - zero) * step), by_levels)


def test_an_open_size_is_asked_for(tmp_path):
    net = one_op("RELU", x(1, 1, 1, 3))
    net.graph.tensors[0].shapeSignature = [-1, -1, -1, 3]
    path, output = net.save(tmp_path / "net.tflite"), tmp_path / "net.xmodel"
    assert "--input_shape" in run("dpuforge", "convert", path, "--output", output, code=1).stderr
    run("dpuforge", "convert", path, "--input_shape=1x4x5x3", "--output", output)
    assert dpuforge.Session(output).inputs[0].shape == [1, 4, 5, 3]


def test_an_unknown_operator_is_named_and_the_model_can_be_cut_before_it(tmp_path):
    net = Net()
    net.op("FlexMystery", net.op("RELU", x(4)))
    net.graph.tensors[-1].shape = [4]
    path, output = net.save(tmp_path / "net.tflite"), tmp_path / "net.xmodel"
    dpuforge.convert(path, output=output)
    with pytest.raises(dpuforge.Error, match=r"FlexMystery.*new-op.*--outputs"):
        dpuforge.Session(output)(*net.examples)
    run("dpuforge", "convert", path, "--outputs=t1", "--output", output)
    assert np.array_equal(dpuforge.Session(output)(*net.examples), net.examples[0].clip(0))


def spoil(**changes):
    """A convolution, in which some tables have other fields."""
    net = one_op("CONV_2D", x(1, 4, 4, 2), w(1, 3, 3, 2), w(1), kind="Conv2D", **window(SAME))
    op = net.graph.operators[0]
    tables = {"model": net.model, "op": op, "options": op.builtinOptions}
    tables |= dict(zip(("source", "weights", "bias"), net.graph.tensors, strict=False))
    for name, fields in changes.items():
        vars(tables[name]).update(fields)
    return net.to_bytes()


def shared_weights():
    """Every tensor points at the same megabyte."""
    net = Net()
    y = net.op("ADD", x(1), Tensor(w(1 << 18)), kind="Add")
    for _ in range(100):
        y = net.op("ADD", y, w(1), kind="Add")
        vars(net.graph.tensors[-2]).update(shape=[1 << 18], buffer=1)
    return net.to_bytes()


DAMAGE = {
    "damaged or cut short": lambda: spoil()[:-40],
    "version 4": lambda: spoil(model={"version": 4}),
    "tensor 99 of 4": lambda: spoil(op={"inputs": [0, 99, 2]}),
    "buffer 7 of 3": lambda: spoil(weights={"buffer": 7}),
    "has lost its data": lambda: spoil(weights={"buffer": 0}),
    "read before it is defined": lambda: spoil(op={"inputs": [3, 1, 2]}),
    "72 bytes": lambda: spoil(weights={"shape": [2000, 3, 3, 2]}),
    "stride": lambda: spoil(options={"strideH": 0}),
    "weights have no axes": lambda: spoil(op={"inputs": [0, 2, 2]}, bias={"shape": []}),
    "another accelerator": lambda: one_op("ethos-u", Tensor(w(0))).to_bytes(),
    "limit is 8": lambda: spoil(source={"shape": [1] * 9}),
    "8 times the file's own size": shared_weights,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_named_with_the_cause(cause, tmp_path):
    (tmp_path / "net.tflite").write_bytes(DAMAGE[cause]())
    with pytest.raises(dpuforge.Error, match=rf"net\.tflite: .*{cause}"):
        dpuforge.convert(tmp_path / "net.tflite", output=tmp_path / "net.xmodel")
    assert not (tmp_path / "net.xmodel").exists()


def test_changed_bytes_give_a_model_or_an_error(tmp_path):
    whole, random = small_network().to_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        changed = bytearray(whole)
        for at in random.integers(len(whole), size=2):
            changed[at] ^= 1 << random.integers(4)
        (tmp_path / "net.tflite").write_bytes(changed)
        try:
            dpuforge.convert(tmp_path / "net.tflite", output=tmp_path / "net.xmodel")
        except dpuforge.Error as error:
            assert "net.tflite" in str(error)
            refused += 1
    assert 30 < refused < 270
