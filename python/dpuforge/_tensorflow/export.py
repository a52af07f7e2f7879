"""From a Keras file or a SavedModel to a float TFLite file.

The C++ importer calls `main` in a process of its own, as TensorFlow is slow to load, prints much,
and may end a process on a damaged file. The outcome is in result.json in the folder.
"""

import importlib.util
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dpuforge._core import Error

Shapes = Sequence[Sequence[int]]
INSTALL = "pip install 'dpuforge[tensorflow]'"
OWN_EXPORT = "export it from its own program with model.export(FOLDER), and give that folder"


def require(package: str) -> None:
    if not importlib.util.find_spec(package):
        raise Error(f"only TensorFlow can read this format; run `{INSTALL}`")


def fixed_shape(name: str, shape: Sequence[int | None], given: Sequence[int]) -> list[int]:
    """An open first axis is the batch."""
    extents = []
    for axis, extent in enumerate(shape):
        if extent is None and axis > 0 and len(given) != len(shape):
            raise Error(
                f"input '{name}' has no fixed size on axis {axis}; give example inputs, or "
                "--input_shape such as 1x224x224x3"
            )
        extents.append(extent if extent is not None else given[axis] if axis > 0 else 1)
    return extents


def convert(function: Any, inputs: Sequence[Any], outputs: Sequence[str], shapes: Shapes) -> bytes:
    """`function` takes the tensors that `inputs` describe, and returns a list of the `outputs`."""
    import tensorflow as tf
    from tensorflow.lite.tools import flatbuffer_utils
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    given = [*shapes, *[()] * len(inputs)]
    specs = [
        tf.TensorSpec(fixed_shape(x.name, x.shape, shape), x.dtype, f"input_{i}")
        for i, (x, shape) in enumerate(zip(inputs, given, strict=False))
    ]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    # A frozen function keeps the order of its inputs and outputs, which a SavedModel does not.
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.allow_custom_ops = True  # The importer names them, and says where to cut.
    # A recurrent layer in a SavedModel leaves the batch of its lists open.
    converter._experimental_default_to_single_batch_in_tensor_list_ops = True
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(converter.convert()))
    graph = model.subgraphs[0]
    for indices, names in ((graph.inputs, [x.name for x in inputs]), (graph.outputs, outputs)):
        for index, name in zip(indices, names, strict=True):
            graph.tensors[index].name = name
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def is_keras(model: Any) -> bool:
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return bool(packages & {"keras", "tf_keras"})


def keras_to_tflite(model: Any, shapes: Shapes) -> bytes:
    require("tensorflow")
    import tensorflow as tf

    if not getattr(model, "inputs", None):
        raise Error(f"the Keras model does not state the shapes of its inputs; {OWN_EXPORT}")
    inputs = [tf.TensorSpec(x.shape, x.dtype, x.name.partition(":")[0]) for x in model.inputs]
    nesting = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))

    def call(*tensors: Any) -> list[Any]:
        is_single = nesting is None or not tf.nest.is_nested(nesting)
        arguments = tensors[0] if is_single else tf.nest.pack_sequence_as(nesting, tensors)
        return list(tf.nest.flatten(model(arguments, training=False)))

    names = getattr(model, "output_names", None) or [model.layers[-1].name]
    return convert(call, inputs, names, shapes)


def _cause(error: Exception) -> str:
    lines = [line.strip() for line in str(error).split("\n") if line.strip()]
    return " ".join(lines[:1] + lines[1:][-1:])[:400] or type(error).__name__


def main(path: str, folder: str, kind: str, *shapes: str) -> None:
    from dpuforge._tensorflow import keras_file, saved_model

    def report(**result: str) -> None:
        Path(folder, "result.json").write_text(json.dumps(result), errors="replace")

    shown = os.fsencode(path).decode(errors="replace")
    way_out = "convert it with tf.lite.TFLiteConverter where it was trained, and give that file"
    report(error=f"{shown}: TensorFlow stopped while it read the model; {way_out}")
    os.environ.update(CUDA_VISIBLE_DEVICES="", KERAS_BACKEND="tensorflow", TMPDIR=folder)
    with open(os.devnull, "w") as sink:
        for descriptor in (1, 2):
            os.dup2(sink.fileno(), descriptor)
    model = Path(folder, "model.tflite")
    try:
        require("tensorflow")
        reader = keras_file if kind == "keras" else saved_model
        model.write_bytes(reader.to_tflite(Path(path), Path(folder), [*map(json.loads, shapes)]))
        report(model=str(model))
    except Error as error:
        report(error=f"{shown}: {error}")
    except Exception as error:
        report(error=f"{shown}: TensorFlow cannot convert it ({_cause(error)}); {way_out}")
