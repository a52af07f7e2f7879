"""Small TFLite models, written through Google's schema and run by Google's interpreter."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers


@dataclass
class Tensor:
    """It is stored in the file if `is_stored`, and otherwise `values` are given when it runs."""

    values: np.ndarray
    is_stored: bool = True
    step: object = None
    zero: int = 0
    axis: int = 0
    is_state: bool = False


def result(dtype=np.float32, step=None, zero=0):
    return Tensor(np.zeros((), dtype), False, step, zero)


def table(kind, **fields):
    table = getattr(schema, kind + "T")()
    assert set(fields) <= set(vars(table)), fields
    vars(table).update(fields)
    return table


class Net:
    def __init__(self):
        self.model = table(
            "Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")]
        )
        self.examples = []
        self.begin_subgraph()

    def begin_subgraph(self):
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def _declare(self, tensor):
        index = len(self.graph.tensors)
        kind = getattr(schema.TensorType, tensor.values.dtype.name.upper())
        entry = table("Tensor", shape=list(tensor.values.shape), type=kind, name=f"t{index}")
        entry.isVariable = tensor.is_state
        if tensor.step is not None:
            steps = np.atleast_1d(tensor.step).tolist()
            entry.quantization = table(
                "QuantizationParameters",
                scale=steps,
                zeroPoint=[tensor.zero] * len(steps),
                quantizedDimension=tensor.axis,
            )
        if tensor.is_stored and not tensor.is_state:
            entry.buffer = len(self.model.buffers)
            data = np.frombuffer(tensor.values.tobytes(), np.uint8)
            self.model.buffers.append(table("Buffer", data=data))
        self.graph.tensors.append(entry)
        return index

    def add(self, tensor):
        """An array is a constant, a list holds int32, and a number is a tensor's index already."""
        if tensor is None or isinstance(tensor, int):
            return -1 if tensor is None else tensor
        if not isinstance(tensor, Tensor):
            tensor = Tensor(np.asarray(tensor, np.int32 if isinstance(tensor, list) else None))
        index = self._declare(tensor)
        if not tensor.is_stored:
            self.graph.inputs.append(index)
            if len(self.model.subgraphs) == 1:
                self.examples.append(tensor.values)
        return index

    def op(self, name, *inputs, kind=None, results=None, **options):
        """`kind` names the table of the `options`. Its results become the model's outputs."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        is_custom = code == schema.BuiltinOperator.CUSTOM
        op = table("Operator", opcodeIndex=len(self.model.operatorCodes))
        self.model.operatorCodes.append(
            table(
                "OperatorCode",
                deprecatedBuiltinCode=min(code, 127),
                builtinCode=code,
                version=2 if name == "BROADCAST_TO" else 1,  # It has no other.
                customCode=name if is_custom else None,
            )
        )
        op.inputs = [self.add(x) for x in inputs]
        op.outputs = [self._declare(x) for x in results or [result()]]
        if is_custom:
            op.customOptions = list(flexbuffers.Dumps(options))
        elif kind:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, kind + "Options")
            op.builtinOptions = table(kind + "Options", **options)
        self.graph.operators.append(op)
        self.graph.outputs = op.outputs
        return op.outputs[0]

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.to_bytes())
        return path


def one_op(name, *inputs, **options):
    net = Net()
    net.op(name, *inputs, **options)
    return net


class LiteRt:
    """With the plain kernels, which define what an operator means."""

    def __init__(self, path):
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
        self.interpreter.allocate_tensors()
        self.inputs = self.interpreter.get_input_details()

    def __call__(self, *arrays):
        for port, array in zip(self.inputs, arrays, strict=True):
            self.interpreter.set_tensor(port["index"], array)
        self.interpreter.invoke()
        ports = self.interpreter.get_output_details()
        outputs = tuple(self.interpreter.get_tensor(port["index"]) for port in ports)
        return outputs if len(outputs) > 1 else outputs[0]
