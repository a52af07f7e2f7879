"""Loads a SavedModel, once its graphs are known to do nothing but compute.

TensorFlow runs a model's own graph to restore its variables, and a graph can write files.
"""

import re
from pathlib import Path
from typing import Any

from dpuforge._core import Error
from dpuforge._tensorflow.export import Shapes, convert

# Of the operators that have a state, those whose state stays inside TensorFlow.
INNER_STATE = re.compile(
    r"(Assign\w*|Read|Destroy)(Variable|Resource)Op|Var(Handle|IsInitialized)Op|Variable(V2|Shape)?"
    r"|Resource(Gather|Scatter|Apply|SparseApply)\w*|Restore(V2)?|DisableCopyOnRead|Assert"
    r"|(Stateful)?PartitionedCall|While|If|Case|(Tensor(Array|List)|Stack|Random)\w*"
    r"|TruncatedNormal|Multinomial|Rng\w+|CheckNumerics"
)
# These count as having no state, and yet reach outside.
OUTSIDE = re.compile(r"\w*(ReadFile|MatchingFiles|PyFunc|Debug|ImmutableConst|Dataset|Rpc)\w*")
SAVING = {"Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"}


def check_operator(kind: str) -> None:
    from tensorflow.python.framework import op_def_registry

    definition = op_def_registry.get(kind)
    if definition is None:
        raise Error(f"it has the operator {kind}, which TensorFlow itself lacks; export it without")
    if OUTSIDE.fullmatch(kind) or (definition.is_stateful and not INNER_STATE.fullmatch(kind)):
        raise Error(
            f"it has the operator {kind}, which can act outside the model, and so is not run; "
            "export the network alone"
        )


def _harmless_copy(source: Path, copy: Path) -> set[str]:
    """Every model can save its variables, which the copy cannot. Returns its tags."""
    from tensorflow.core.protobuf import saved_model_pb2

    model = saved_model_pb2.SavedModel.FromString((source / "saved_model.pb").read_bytes())
    if not model.meta_graphs:
        raise Error("its saved_model.pb has no graph, so it is damaged or cut short")
    serving = [x for x in model.meta_graphs if "serve" in x.meta_info_def.tags]
    meta = (serving or model.meta_graphs)[0]
    functions = meta.graph_def.library.function
    own = {function.signature.name for function in functions}
    for node in [*meta.graph_def.node, *(node for x in functions for node in x.node_def)]:
        if node.op in SAVING:
            node.op = "NoOp"
            node.ClearField("input")
            node.ClearField("attr")
        elif node.op not in own or _is_registered(node.op):
            check_operator(node.op)
    copy.mkdir()
    only = saved_model_pb2.SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
    (copy / "saved_model.pb").write_bytes(only.SerializeToString())
    if (source / "variables").exists():
        (copy / "variables").symlink_to((source / "variables").resolve())
    return set(meta.meta_info_def.tags)


def _is_registered(kind: str) -> bool:
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(kind) is not None


def _natural(name: str) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def to_tflite(path: Path, folder: Path, shapes: Shapes) -> bytes:
    import tensorflow as tf

    copy = folder / "saved_model"
    tags = _harmless_copy(path if path.is_dir() else path.parent, copy)
    loaded = tf.saved_model.load(str(copy), tags)
    keys = sorted(loaded.signatures)
    if "serving_default" not in keys and len(keys) != 1:
        raise Error(
            f"it has the signatures {keys}, and none is 'serving_default'; save it with "
            "model.export(FOLDER), or with tf.saved_model.save(..., signatures=FUNCTION)"
        )
    function = loaded.signatures["serving_default" if len(keys) > 1 else keys[0]]
    # A signature has names, but no order.
    specs = function.structured_input_signature[1]
    names = sorted(specs, key=_natural)
    outputs = sorted(function.structured_outputs, key=_natural)

    def call(*tensors: Any) -> list[Any]:
        results = function(**dict(zip(names, tensors, strict=True)))
        return [results[name] for name in outputs]

    inputs = [tf.TensorSpec(specs[name].shape, specs[name].dtype, name) for name in names]
    return convert(call, inputs, outputs, shapes)
