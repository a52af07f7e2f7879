"""Small xmodels as AMD's quantizers write them: no signature, and the whole graph in one root."""

import functools
import subprocess
import tempfile

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from helpers import ROOT

FLOAT32 = {"kind": 4, "bits": 32}


@functools.cache
def graph_message():
    with tempfile.NamedTemporaryFile() as file:
        command = ["protoc", f"-I{ROOT / 'xir'}", f"-o{file.name}", "xmodel.proto"]
        subprocess.run(command, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(file.read()).file
    return message_factory.GetMessages(files)[f"{files[0].package}.Graph"]


def _attribute(value):
    if isinstance(value, bytes):
        return {"bytes_value": {"value": value}}
    kinds = {bool: "bool", int: "int32", float: "float", str: "string"}
    if isinstance(value, list):
        return {kinds[type(value[0])] + "_list": {"value": value}}
    return {kinds[type(value)] + "_value": value}


class AmdModel:
    """A tensor is its name. The shape of each result is stated, as it is in their files."""

    def __init__(self):
        self.ops, self.shapes = [], {}

    def op(self, kind, shape, *inputs, args=None, **attrs):
        """An array among the inputs, or in `args`, becomes a constant."""
        args = {"input": inputs, **{key: [x] for key, x in (args or {}).items()}}
        args = [
            {"name": key, "ops": [x if isinstance(x, str) else self.constant(x) for x in tensors]}
            for key, tensors in args.items()
            if tensors
        ]
        name = f"Net__{kind}_{len(self.ops)}"
        self.shapes[name] = list(shape)
        attrs = {key: _attribute(value) for key, value in attrs.items()}
        output = {"name": name, "dims": shape, **FLOAT32}
        self.ops.append(
            {"name": name, "type": kind, "attrs": attrs, "args": args, "output": output}
        )
        return name

    def data(self, shape):
        return self.op("data", shape, shape_=list(shape), data_type="FLOAT32")

    def constant(self, values):
        values = np.asarray(values, np.float32)
        attrs = {"shape_": list(values.shape), "data_type": "float32", "data": values.tobytes()}
        return self.op("const", values.shape, **attrs)

    def fix(self, x, position):
        x = x if isinstance(x, str) else self.constant(x)
        mode = {"bit_width": 8, "if_signed": True, "round_mode": "DPU_ROUND"}
        return self.op("fix", self.shapes[x], x, fix_point=position, **mode)

    def save(self, path):
        for op in self.ops:
            op["attrs"] = {key.rstrip("_"): value for key, value in op["attrs"].items()}
        root = {"name": "root", "ops": list(self.shapes)}
        path.write_bytes(graph_message()(name="Net", ops=self.ops, root=root).SerializeToString())
        return path
