"""TFLite models of one operator each. A name says what the case would catch."""

import numpy as np
from tflite_models import Net, Tensor, one_op, result, table

RANDOM = np.random.default_rng(0)
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
INTS, TRUTHS = [result(np.int32)], [result(bool)]


def w(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def given(values):
    return Tensor(np.asarray(values), is_stored=False)


def x(*shape):
    return given(2 * w(*shape))


def positive(*shape):
    return given(np.abs(w(*shape)) + 0.5)


def wholes(*shape, high=4):
    return given(RANDOM.integers(0, high, shape).astype(np.float32))


def truths(*shape):
    return given(w(*shape) > 0)


def number(value):
    return np.array(value, np.int32 if isinstance(value, int) else np.float32)


def window(padding, down=1, across=None, **others):
    return {"padding": padding, "strideH": down, "strideW": across or down, **others}


def dilated(down, across):
    return {"dilationHFactor": down, "dilationWFactor": across}


def conv(source, weights, **options):
    return one_op("CONV_2D", source, weights, w(len(weights)), kind="Conv2D", **options)


def depthwise(source, weights, **options):
    options["depthMultiplier"] = weights.shape[3] // source.values.shape[3]
    bias = w(weights.shape[3])
    return one_op("DEPTHWISE_CONV_2D", source, weights, bias, kind="DepthwiseConv2D", **options)


def transposed(shape, weights, source, bias=None, **options):
    inputs = [shape, weights, source, *([] if bias is None else [bias])]
    return one_op("TRANSPOSE_CONV", *inputs, kind="TransposeConv", **options)


def pool(name, source, down, across, **options):
    return one_op(name, source, kind="Pool2D", filterHeight=down, filterWidth=across, **options)


def strided(source, starts, ends, steps, **masks):
    return one_op("STRIDED_SLICE", source, starts, ends, steps, kind="StridedSlice", **masks)


def lstm(source, units, **options):
    inputs = [source, *(w(units, source.values.shape[2]) / 2 for _ in range(4))]
    inputs += [*(w(units, units) / 2 for _ in range(4)), None, None, None]
    inputs += [*(w(units) for _ in range(4)), None, None]
    batch = source.values.shape[1 if options.get("timeMajor") else 0]
    inputs += [Tensor(np.zeros((batch, units), np.float32), is_state=True) for _ in range(2)]
    name, kind = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    return one_op(name, *inputs, kind=kind, fusedActivationFunction=4, **options)


def _layers():
    limited = {"fusedActivationFunction": RELU6}
    yield "conv_odd_pad_is_far", conv(x(1, 8, 10, 3), w(5, 3, 3, 3), **window(SAME, 2), **limited)
    yield "conv_axes_differ", conv(x(2, 9, 11, 4), w(3, 2, 5, 4), **window(VALID, 1, 3))
    yield "conv_dilated", conv(x(1, 9, 9, 2), w(3, 3, 2, 2), **window(SAME), **dilated(2, 3))
    yield "conv_grouped", conv(x(1, 5, 5, 6), w(4, 3, 3, 3), **window(SAME))
    yield "conv_stride_over_kernel", conv(x(1, 8, 8, 3), w(2, 1, 1, 3), **window(SAME, 3))
    yield "depthwise", depthwise(x(1, 7, 8, 4), w(1, 3, 3, 4), **window(SAME, 2), **limited)
    yield "depthwise_multiplier", depthwise(x(1, 6, 6, 3), w(1, 2, 3, 6), **window(VALID))
    spaced = {**window(SAME), **dilated(3, 1)}
    yield "depthwise_dilated", depthwise(x(1, 8, 8, 2), w(1, 3, 3, 2), **spaced)
    volume = {"kind": "Conv3D", "strideD": 2, **window(SAME)}
    yield "conv_3d", one_op("CONV_3D", x(1, 5, 4, 6, 2), w(3, 2, 3, 2, 4), w(4), **volume)
    for name, padding, shape in (("same", SAME, (8, 9)), ("valid", VALID, (9, 12))):
        parts = [1, *shape, 2], w(2, 3, 4, 3), x(1, 4, 5, 3), w(2)
        yield f"transposed_{name}", transposed(*parts, **window(padding, 2))
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
        yield f"{name}_same", pool(name, x(1, 7, 8, 3), 3, 3, **window(SAME, 2))
        yield f"{name}_valid", pool(name, x(2, 7, 9, 2), 2, 4, **window(VALID, 1, 2), **limited)
    for name, kind in (("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor")):
        for mode in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
            for size in ([10, 14], [3, 11]):
                net = one_op(f"RESIZE_{name}", x(1, 5, 7, 2), size, kind=f"Resize{kind}", **mode)
                yield "_".join([name, *mode, str(size[0])]), net
    dense = {"kind": "FullyConnected"}
    yield (
        "dense_flattens",
        one_op("FULLY_CONNECTED", x(2, 3, 4), w(5, 12), w(5), **dense, **limited),
    )
    kept = {**dense, "keepNumDims": True}
    yield "dense_keeps_axes", one_op("FULLY_CONNECTED", x(2, 3, 4), w(5, 4), None, **kept)
    yield "product", one_op("BATCH_MATMUL", x(2, 3, 4), x(4, 5), kind="BatchMatMul")
    both = {"kind": "BatchMatMul", "adjX": True, "adjY": True}
    yield "product_transposed", one_op("BATCH_MATMUL", x(2, 4, 3), x(2, 5, 4), **both)
    yield "lstm", lstm(x(2, 5, 3), 4)
    yield "lstm_time_first", lstm(x(5, 2, 3), 4, timeMajor=True, cellClip=0.5)


def _elementwise():
    plain = "ABS NEG SIGN SQUARE ELU FLOOR CEIL EXP SIN COS TANH LOGISTIC HARD_SWISH ZEROS_LIKE"
    for name in (*plain.split(), "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"):
        yield name, one_op(name, given(4 * w(2, 3, 5)))
    for name in ("SQRT", "RSQRT", "LOG"):
        yield name, one_op(name, positive(2, 7))
    yield "round_ties_to_even", one_op("ROUND", given(np.arange(-4, 4, 0.5, dtype=np.float32)))
    for name in ("ADD", "SUB", "MUL", "DIV"):
        options = {"kind": name.title(), "fusedActivationFunction": RELU_N1_TO_1}
        yield name, one_op(name, x(2, 1, 4), x(3, 1), **options)
    for name in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
        yield name, one_op(name, x(2, 3, 4), x(4))
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        yield name, one_op(name, wholes(3, 8), wholes(8), results=TRUTHS)
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        yield name, one_op(name, truths(3, 8), truths(8), results=TRUTHS)
    yield "LOGICAL_NOT", one_op("LOGICAL_NOT", truths(9), results=TRUTHS)
    for name in ("BITWISE_XOR", "RIGHT_SHIFT"):
        values = given(np.arange(-40, 40, 10, dtype=np.int32))
        yield name, one_op(name, values, [0, 1, 2, 3] * 2, results=INTS)
    yield "ATAN2", one_op("ATAN2", x(3, 4), x(3, 4))
    yield "POW", one_op("POW", positive(3, 4), x(4))
    yield "PRELU", one_op("PRELU", x(1, 3, 4, 5), w(1, 1, 5))
    yield "ADD_N", one_op("ADD_N", x(2, 3), x(2, 3), x(2, 3))
    yield "select_rows", one_op("SELECT", truths(4), x(4, 4), x(4, 4))
    yield "select_broadcasts", one_op("SELECT_V2", truths(4), x(4, 4), x(4, 1))
    yield "LEAKY_RELU", one_op("LEAKY_RELU", x(3, 4), kind="LeakyRelu", alpha=0.3)
    yield "GELU", one_op("GELU", x(40), kind="Gelu")
    yield "gelu_by_tanh", one_op("GELU", x(40), kind="Gelu", approximate=True)
    yield "cast_truncates", one_op("CAST", x(20), results=INTS)
    yield "FAKE_QUANT", one_op("FAKE_QUANT", x(30), kind="FakeQuant", min=-1.1, max=3, numBits=4)


def _reductions():
    for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
        yield name, one_op(name, x(2, 3, 2, 4), [1, -2], kind="Reducer")
        yield f"{name}_keeps", one_op(name, x(2, 3, 4), [1], kind="Reducer", keepDims=True)
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        yield name, one_op(name, truths(12, 2), [1], kind="Reducer", results=TRUTHS)
    for name, kind in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")):
        yield name, one_op(name, wholes(3, 9, 2), [1], kind=kind, outputType=2, results=INTS)
    yield "TOPK_V2", one_op("TOPK_V2", wholes(2, 9), number(4), results=[result(), *INTS])
    yield "softmax_with_beta", one_op("SOFTMAX", x(2, 3, 5), kind="Softmax", beta=0.7)
    yield "LOG_SOFTMAX", one_op("LOG_SOFTMAX", x(2, 5))
    yield "CUMSUM", one_op("CUMSUM", x(2, 5), number(1), kind="Cumsum")
    back = {"kind": "Cumsum", "exclusive": True, "reverse": True}
    yield "cumsum_backwards", one_op("CUMSUM", x(4, 5), number(0), **back)
    yield "L2_NORMALIZATION", one_op("L2_NORMALIZATION", x(1, 2, 3, 6), kind="L2Norm")
    local = {
        "kind": "LocalResponseNormalization",
        "radius": 2,
        "bias": 2,
        "alpha": 0.3,
        "beta": 0.6,
    }
    yield "local_response", one_op("LOCAL_RESPONSE_NORMALIZATION", x(1, 2, 3, 8), **local)


def _shapes():
    yield "RESHAPE", one_op("RESHAPE", x(2, 3, 4), [4, -1])
    yield "reshape_by_option", one_op("RESHAPE", x(2, 3, 4), kind="Reshape", newShape=[-1, 3])
    yield "SQUEEZE", one_op("SQUEEZE", x(1, 3, 1, 4), kind="Squeeze", squeezeDims=[-2])
    yield "squeeze_all", one_op("SQUEEZE", x(1, 3, 1, 4), kind="Squeeze")
    yield "EXPAND_DIMS", one_op("EXPAND_DIMS", x(3, 4), number(-2))
    yield "TRANSPOSE", one_op("TRANSPOSE", x(2, 3, 4, 5), [0, 3, 1, 2])
    yield "TILE", one_op("TILE", x(2, 3), [2, 3])
    yield "REVERSE_V2", one_op("REVERSE_V2", x(2, 3, 4), [1])
    yield "BROADCAST_TO", one_op("BROADCAST_TO", x(3, 1), [2, 3, 4])
    yield "FILL", one_op("FILL", [2, 3], given(number(1.5)))
    joined = {"kind": "Concatenation", "axis": -2}
    yield "CONCATENATION", one_op("CONCATENATION", x(2, 1, 4), x(2, 3, 4), **joined)
    yield "PACK", one_op("PACK", x(2, 3), x(2, 3), kind="Pack", valuesCount=2, axis=-1)
    three = {"results": [result()] * 3}
    yield "UNPACK", one_op("UNPACK", x(2, 3, 4), kind="Unpack", num=3, axis=1, **three)
    yield "SPLIT", one_op("SPLIT", number(-1), x(2, 6), kind="Split", numSplits=3, **three)
    uneven = {"kind": "SplitV", "numSplits": 3, **three}
    yield "SPLIT_V", one_op("SPLIT_V", x(7, 2), [2, -1, 1], number(0), **uneven)
    pads = [[0, 0], [1, 2], [2, 0], [0, 1]]
    yield "PAD", one_op("PAD", x(1, 3, 4, 2), pads)
    yield "PADV2", one_op("PADV2", x(1, 3, 4, 2), pads, number(-3.0))
    for mode, name in enumerate(("reflect", "symmetric")):
        yield f"pad_{name}", one_op("MIRROR_PAD", x(1, 3, 4, 2), pads, kind="MirrorPad", mode=mode)
    for name, kind in (("DEPTH_TO_SPACE", "DepthToSpace"), ("SPACE_TO_DEPTH", "SpaceToDepth")):
        yield name, one_op(name, x(1, 4, 6, 8), kind=kind, blockSize=2)
    margins = [[1, 0], [0, 2]]
    yield "SPACE_TO_BATCH_ND", one_op("SPACE_TO_BATCH_ND", x(2, 5, 4, 2), [2, 3], margins)
    yield "BATCH_TO_SPACE_ND", one_op("BATCH_TO_SPACE_ND", x(12, 2, 3, 2), [2, 3], margins)


def _indices():
    yield "SLICE", one_op("SLICE", x(4, 5, 6), [1, 0, 2], [2, -1, 3])
    yield "slice_backwards", strided(x(6, 7), [1, -2], [5, 0], [2, -2])
    yield "slice_open_ends", strided(x(6, 7), [3, 3], [4, 4], [1, -1], beginMask=1, endMask=2)
    masks = {"ellipsisMask": 1, "newAxisMask": 2, "shrinkAxisMask": 4}
    yield "slice_subscripts", strided(x(2, 3, 4), [0, 0, -1], [0, 0, 0], [1, 1, 1], **masks)
    picks = given(np.array([[2, 0], [1, 1], [0, 3]], np.int32))
    yield "GATHER", one_op("GATHER", x(2, 4, 3), picks, kind="Gather", axis=1)
    yield "gather_by_batch", one_op("GATHER", x(3, 4, 2), picks, kind="Gather", axis=1, batchDims=1)
    yield "GATHER_ND", one_op("GATHER_ND", x(3, 4, 2), picks)
    yield "EMBEDDING_LOOKUP", one_op("EMBEDDING_LOOKUP", given(np.int32([2, 0, 2])), w(4, 3))
    yield "scatter_adds", one_op("SCATTER_ND", [[1], [3], [1]], x(3, 2), [4, 2])
    yield "update_moves_back", one_op("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 3), [1, 4])
    ones = number(4), number(2.0), number(-1.0)
    yield "ONE_HOT", one_op("ONE_HOT", picks, *ones, kind="OneHot", axis=1)
    yield "WHERE", one_op("WHERE", truths(3, 4), results=[result(np.int64)])


FLOAT_CASES = {
    name.lower(): net
    for family in (_layers, _elementwise, _reductions, _shapes, _indices)
    for name, net in family()
}


def levels(*shape, step, zero, dtype=np.int8):
    limits = np.iinfo(dtype)
    return Tensor(RANDOM.integers(limits.min, limits.max, shape).astype(dtype), False, step, zero)


def int8_conv(dtype=np.int8):
    """int8 has a step for each channel, and the older uint8 has a zero point in its weights."""
    steps, shift = (np.array([0.01, 0.002, 0.005, 0.02]), 0) if dtype == np.int8 else (0.01, 128)
    weights = Tensor((RANDOM.integers(-127, 127, (4, 3, 3, 3)) + shift).astype(dtype), True, steps)
    weights.zero = shift
    bias = Tensor(RANDOM.integers(-999, 999, 4).astype(np.int32), True, steps * 0.02)
    source = levels(1, 8, 8, 3, step=0.02, zero=shift - 7, dtype=dtype)
    options = {**window(SAME), "fusedActivationFunction": RELU, "kind": "Conv2D"}
    output = result(dtype, 0.07, shift - 128)
    return one_op("CONV_2D", source, weights, bias, results=[output], **options)


def _quantized():
    def q(*shape):
        return levels(*shape, step=0.05, zero=-9)

    same, other = ({"results": [result(np.int8, *grid)]} for grid in ((0.05, -9), (0.11, 20)))
    yield "conv_by_channel", int8_conv()
    yield "conv_uint8", int8_conv(np.uint8)
    yield "add", one_op("ADD", q(4, 9), levels(4, 9, step=0.02, zero=30), kind="Add", **other)
    yield "average", pool("AVERAGE_POOL_2D", q(1, 6, 6, 2), 3, 3, **window(SAME, 2), **same)
    yield "mean", one_op("MEAN", q(1, 5, 5, 8), [1, 2], kind="Reducer", **other)
    yield "pad_is_the_zero_point", one_op("PAD", q(3, 4), [[1, 1], [0, 2]], **same)
    yield "hard_swish", one_op("HARD_SWISH", q(50), **other)
    share = [result(np.int8, 1 / 256, -128)]
    yield "softmax", one_op("SOFTMAX", q(3, 6), kind="Softmax", beta=1, results=share)
    yield "quantize", one_op("QUANTIZE", x(40), **other)
    yield "requantize", one_op("QUANTIZE", q(40), results=[result(np.uint8, 0.03, 100)])
    wide = levels(40, step=1e-4, zero=0, dtype=np.int16)
    yield "int16", one_op("QUANTIZE", wide, **other)


QUANTIZED_CASES = dict(_quantized())


def post_processing(**options):
    """Of 60 anchors and three classes. The fields that TFLite reads as floats have to be floats."""
    corners = RANDOM.uniform(0.3, 0.7, (60, 2))
    anchors = np.concatenate([corners, RANDOM.uniform(0.2, 0.4, (60, 2))], 1).astype(np.float32)
    options = {
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "max_detections": 12,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        **options,
    }
    inputs = given(w(1, 60, 4)), given(RANDOM.random((1, 60, 4), np.float32)), anchors
    return one_op("TFLite_Detection_PostProcess", *inputs, results=[result()] * 4, **options)


def counting_loop(turns):
    """It doubles its input `turns` times."""
    net = Net()
    subgraphs = {"kind": "While", "condSubgraphIndex": 1, "bodySubgraphIndex": 2}
    net.op("WHILE", number(0), x(3), results=[*INTS, result()], **subgraphs)
    for is_body in (False, True):
        net.begin_subgraph()
        turn, state = net.add(given(number(0))), net.add(x(3))
        if is_body:
            following = net.op("ADD", turn, number(1), kind="Add", results=INTS)
            net.graph.outputs = [following, net.op("ADD", state, state, kind="Add")]
        else:
            net.op("LESS", turn, number(turns), results=TRUTHS)
    return net


def pruned():
    """Of a matrix of 4x6, three blocks of 2x2 are stored."""
    net = Net()
    weights = net.op("DENSIFY", w(12))
    net.op("ADD", x(4, 6), weights, kind="Add")
    listed = table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=1,
        arraySegments=table("Int32Vector", values=[0, 2, 3]),
        arrayIndicesType=3,
        arrayIndices=table("Uint8Vector", values=[0, 2, 1]),
    )
    whole = table("DimensionMetadata", denseSize=2)
    net.graph.tensors[0].shape = [4, 6]
    net.graph.tensors[0].sparsity = table(
        "SparsityParameters",
        traversalOrder=[0, 1, 2, 3],
        blockMap=[0, 1],
        dimMetadata=[whole, listed, whole, whole],
    )
    return net


def small_network():
    net = Net()
    relu = {"fusedActivationFunction": 1, "kind": "Conv2D"}
    y = net.op("CONV_2D", x(1, 16, 16, 3), w(8, 3, 3, 3) / 5, w(8), **window(SAME, 2), **relu)
    # A dilated layer, as TensorFlow spells it.
    y = net.op("SPACE_TO_BATCH_ND", y, [2, 2], [[2, 2], [2, 2]])
    y = net.op("CONV_2D", y, w(8, 3, 3, 8) / 8, w(8), **window(VALID), **relu)
    y = net.op("BATCH_TO_SPACE_ND", y, [2, 2], [[0, 0], [0, 0]])
    y = net.op("MEAN", y, [1, 2], kind="Reducer")
    net.op("FULLY_CONNECTED", y, w(5, 8), w(5), kind="FullyConnected")
    return net
