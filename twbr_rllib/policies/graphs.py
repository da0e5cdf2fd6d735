"""Building ONNX graphs. It knows no policy class. Import it late, since `onnx` is slow to load."""

from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, compose, helper, numpy_helper

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import ACTION, NOISE, OBSERVATION
from twbr_rllib.policies.gaussian import Array

OPSET = 13  # old enough for the runtimes that robots have
_PREFIX = "source/"  # keeps a wrapped model's names apart from ours

Value = str | float | np.ndarray  # a tensor's name, or a constant


class Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, observation_size: int, low: Array, high: Array, *, batch: int | str = "batch") -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._low, self._high, self._batch = low, high, batch
        self._inputs = [self._port(OBSERVATION, observation_size)]

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        result = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self._name(value) for value in inputs], [result], **attributes))
        return result

    def noise(self) -> str:
        self._inputs.append(self._port(NOISE, len(self._low)))
        return NOISE

    def standardised(self, mean: Array, std: Array, limit: float | None = None) -> str:
        scaled = self.op("Div", self.op("Sub", OBSERVATION, mean), std)
        return scaled if limit is None else self.clip(scaled, -limit, limit)

    def dense(self, inputs: str, weight: Array, bias: Array) -> str:
        return self.op("Gemm", inputs, weight, bias)

    def clip(self, value: str, low: Value, high: Value) -> str:
        return self.op("Min", self.op("Max", value, low), high)

    def from_unit(self, action: str) -> str:
        return self.op("Add", self._low, self.op("Mul", (self._high - self._low) / 2, self.op("Add", action, 1.0)))

    def with_noise(self, action: str, share: float) -> str:
        """Clipped first: noise around a saturated command would otherwise never explore."""
        if not share:
            return action
        noise = self.op("Mul", self.noise(), share * (self._high - self._low) / 2)
        return self.op("Add", self.clip(action, self._low, self._high), noise)

    def finish(self, action: str, **model_fields: Any) -> bytes:
        self.nodes.append(helper.make_node("Identity", [self.clip(action, self._low, self._high)], [ACTION]))
        outputs = [self._port(ACTION, len(self._low))]
        graph = helper.make_graph(self.nodes, "policy", self._inputs, outputs, self.constants)
        fields: dict[str, Any] = {"opset_imports": [helper.make_opsetid("", OPSET)], "ir_version": 7} | model_fields
        return helper.make_model(graph, producer_name="twbr-rllib", **fields).SerializeToString()

    def _port(self, name: str, size: int) -> ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [self._batch, size])

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = np.array(value, np.float32) if isinstance(value, float) else value
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def wrapping_graph(
    source: bytes,
    scaling: tuple[Array, Array, float | None],
    low: Array,
    high: Array,
    *,
    noise: float | None,
    normalised_actions: bool,
) -> bytes:
    """The user's model, between our nodes. `scaling` is the observation's mean, standard deviation and clip."""
    model = onnx.load_from_string(source)
    (observation, noise_port), action = input_ports(model), output_port(model)
    sizes, action_size = axis_sizes(observation), len(low)
    batch: int | str = "batch" if len(sizes) == 2 and not sizes[0] else 1
    graph = Graph(len(scaling[0]), low, high, batch=batch)
    _feed(graph, observation, graph.standardised(*scaling))
    if noise_port is not None and noise is None:
        _feed(graph, noise_port, graph.noise())
    elif noise_port is not None:  # zeros, with as many rows as the batch has
        zeros = np.zeros((len(scaling[0]), action_size), np.float32)
        _feed(graph, noise_port, graph.op("MatMul", OBSERVATION, zeros))
    inner = compose.add_prefix_graph(model.graph, _PREFIX)
    graph.nodes += inner.node
    graph.constants += inner.initializer
    result = graph.op("Cast", _PREFIX + action.name, to=TensorProto.FLOAT)
    result = graph.op("Reshape", result, np.array([-1, action_size], np.int64))
    result = graph.with_noise(graph.from_unit(result) if normalised_actions else result, noise or 0.0)
    ir_version = max(model.ir_version, 4)  # before it, constants had to be inputs too
    return graph.finish(result, opset_imports=model.opset_import, functions=model.functions, ir_version=ir_version)


def input_ports(model: ModelProto) -> tuple[ValueInfoProto, ValueInfoProto | None]:
    """The observation, and the noise."""
    constants = {tensor.name for tensor in model.graph.initializer}
    ports = {port.name: port for port in model.graph.input if port.name not in constants}
    noise = ports.pop(NOISE, None)
    if len(ports) != 1:
        raise InputError(
            f"Its inputs are {list(ports)}, but it must take one flat observation, and at most `{NOISE}` beside it. "
            "Wrap a model with a state or with several inputs in a class, and name that as module:object."
        )
    return ports.popitem()[1], noise


def output_port(model: ModelProto) -> ValueInfoProto:
    return next((port for port in model.graph.output if port.name in ("action", "actions")), model.graph.output[0])


def axis_sizes(port: ValueInfoProto) -> list[int]:
    """0 for an axis of any size."""
    return [max(axis.dim_value, 0) for axis in port.type.tensor_type.shape.dim]


def _feed(graph: Graph, port: ValueInfoProto, value: str) -> None:
    if len(axis_sizes(port)) == 1:
        value = graph.op("Reshape", value, np.array([-1], np.int64))
    graph.nodes.append(helper.make_node("Cast", [value], [_PREFIX + port.name], to=port.type.tensor_type.elem_type))
