"""Loads a .keras or .h5 file, once its description is known to hold only Keras's own layers."""

import importlib
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dpuforge._core import Error
from dpuforge._tensorflow.export import OWN_EXPORT, Shapes, keras_to_tflite, require

MAX_DESCRIPTION_BYTES = 64 << 20

# These hold Python's byte code or a pickle, or open other files.
RUN_CODE = {"Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer", "JaxLayer", "FlaxLayer"}
READ_FILES = {"StringLookup", "IntegerLookup", "IndexLookup", "TextVectorization"}
# The parts of Keras from which a file may take a class or a function.
OWN_MODULES = re.compile(
    r"(tf_)?keras(\.src)?(\.(layers|models|ops|engine|activations|initializers|regularizers"
    r"|constraints|dtype_policies|mixed_precision|applications|backend|legacy\.layers)(\.\w+)*)?"
)
# Keras 2 writes a call of TensorFlow as a layer that names the function. These only compute.
PURE_CALLS = re.compile(
    r"(compat\.v[12]\.)?((math|nn|linalg|image|signal|quantization|__operators__)\.\w+|broadcast_to"
    r"|cast|clip_by_value|concat|convert_to_tensor|einsum|expand_dims|fill|gather(_nd)?|identity"
    r"|meshgrid|norm|one_hot|(ones|zeros)(_like)?|pad|range|repeat|reshape|reverse|roll|shape|slice"
    r"|split|squeeze|stack|stop_gradient|strided_slice|tensordot|tile|transpose|unstack|where"
    r"|truediv|realdiv|space_to_depth|depth_to_space|argmax|reduce_(max|min|sum|mean))"
)


def check_storage(source: Any) -> Any:
    """An HDF5 file can take its arrays from any file on the machine. Returns its attributes."""
    import h5py

    def check(name: str, link: Any) -> None:
        item = None if isinstance(link, h5py.ExternalLink | h5py.SoftLink) else file[name]
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            raise Error(f"its array '{name}' is a link to other data, which is not followed")

    with h5py.File(source, "r") as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda name, link: links.append((name, link)))
        for name, link in links:
            check(name, link)
        return dict(file.attrs)


def describe(path: Path) -> tuple[str, Any]:
    """The release of Keras that wrote the file, and its description of the model."""
    if not zipfile.is_zipfile(path):
        attributes = check_storage(path)
        if "model_config" not in attributes:
            raise Error(
                "it holds weights without a network; load them into their model, and save that "
                "with model.save('net.keras')"
            )
        version = attributes.get("keras_version", "2")
        version = version.decode() if isinstance(version, bytes) else str(version)
        return version, json.loads(attributes["model_config"])
    with zipfile.ZipFile(path) as archive:

        def read(name: str) -> Any:
            with archive.open(name) as member:
                return json.loads(member.read(MAX_DESCRIPTION_BYTES))

        if any(name.endswith(".npz") for name in archive.namelist()):
            raise Error(f"it keeps weights in a form that may be a pickle; {OWN_EXPORT}")
        for name in archive.namelist():
            if name.endswith(".h5"):
                with archive.open(name) as weights:
                    check_storage(weights)
        return str(read("metadata.json").get("keras_version", "3")), read("config.json")


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        node.pop("compile_config", None)  # Losses and optimisers are not loaded.
        yield node
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _objects(child)


def check_description(description: Any) -> None:
    for entry in _objects(description):
        kind, module, config = entry.get("class_name"), entry.get("module"), entry.get("config")
        if not isinstance(kind, str):
            continue
        config = config if isinstance(config, dict) else {"name": config}
        what = f"{kind} '{config.get('name')}'"
        if kind.startswith("Vitis>"):
            raise Error(
                "it is quantized by Vitis AI; give the float model that it was made from, or the "
                "xmodel that it was compiled to"
            )
        if kind in RUN_CODE:
            raise Error(f"its {what} holds code, and no code in a file is run; {OWN_EXPORT}")
        if kind in READ_FILES:
            raise Error(f"its {what} works on a vocabulary; move that layer out of the model")
        if kind == "TensorFlowOpLayer":
            from dpuforge._tensorflow.saved_model import check_operator

            check_operator(str(config.get("node_def", {}).get("op")))
        is_call = kind in ("TFOpLambda", "SlicingOpLambda")
        if is_call and not PURE_CALLS.fullmatch(str(config.get("function"))):
            raise Error(f"its {what} calls tf.{config.get('function')}, which is not run")
        if kind in ("ClassMethod", "InstanceMethod", "InstanceProperty"):
            raise Error(f"its {what} calls a method, and no code in a file is run; {OWN_EXPORT}")
        is_activation = kind == "function" and module == "builtins"  # Keras looks up its own.
        if module is not None and not is_activation and not OWN_MODULES.fullmatch(str(module)):
            raise Error(f"its {what} is not one of Keras's own; {OWN_EXPORT}")


def to_tflite(path: Path, folder: Path, shapes: Shapes) -> bytes:
    version, description = describe(path)
    check_description(description)
    package = "tf_keras" if version.startswith(("1.", "2")) else "keras"
    require(package)
    link = folder / ("model.keras" if zipfile.is_zipfile(path) else "model.h5")
    link.symlink_to(path.resolve())  # Keras goes by the extension.
    try:
        model = importlib.import_module(package).models.load_model(
            str(link), compile=False, safe_mode=True
        )
    except (ValueError, TypeError) as error:
        unknown = re.search(r"(?:Unknown [\w ]+:|Could not locate \w+) '?([\w>.]+\w)", str(error))
        if not unknown:
            raise
        raise Error(f"it uses '{unknown[1]}', which is not Keras's own; {OWN_EXPORT}") from error
    return keras_to_tflite(model, shapes)
