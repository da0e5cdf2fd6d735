"""Building ONNX graphs. It knows no policy class. Import it late, since `onnx` is slow to load."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, compose, helper, numpy_helper

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import ACTION, COMMAND, NEXT_STATE, NOISE, OBSERVATION, STATE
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
        self._outputs = [self._port(ACTION, len(low))]

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        result = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self._name(value) for value in inputs], [result], **attributes))
        return result

    def input(self, name: str, size: int) -> str:
        if all(port.name != name for port in self._inputs):
            self._inputs.append(self._port(name, size))
        return name

    def output(self, name: str, value: str, size: int) -> None:
        """Beside the action."""
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._port(name, size))

    def noise(self) -> str:
        return self.input(NOISE, len(self._low))

    def columns(self, value: str, indices: Iterable[int]) -> str:
        return self.op("Gather", value, np.array(list(indices), np.int64), axis=1)

    def inline(self, model: ModelProto, prefix: str, feeds: Mapping[str, str]) -> dict[str, str]:
        """Adds the nodes of a graph that twbr wrote, and gives its outputs by their names there."""
        self.nodes += [
            helper.make_node("Identity", [feeds[one.name]], [prefix + one.name]) for one in model.graph.input
        ]
        inner = compose.add_prefix_graph(model.graph, prefix)
        self.nodes += inner.node
        self.constants += inner.initializer
        return {port.name: prefix + port.name for port in model.graph.output}

    def standardised(self, mean: Array, std: Array, limit: float | None = None) -> str:
        scaled = self.op("Div", self.op("Sub", OBSERVATION, mean), std)
        return scaled if limit is None else self.clip(scaled, -limit, limit)

    def dense(self, inputs: str, weight: Array, bias: Array) -> str:
        return self.op("Gemm", inputs, weight, bias)

    def perceptron(self, inputs: str, weights: Sequence[Array], biases: Sequence[Array]) -> str:
        """With a ReLU between its layers."""
        for layer in zip(weights[:-1], biases[:-1], strict=True):
            inputs = self.op("Relu", self.dense(inputs, *layer))
        return self.dense(inputs, weights[-1], biases[-1])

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
        graph = helper.make_graph(self.nodes, "policy", self._inputs, self._outputs, self.constants)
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
    sizes, action_size, states = axis_sizes(observation), len(low), state_ports(model)
    batch: int | str = "batch" if len(sizes) == 2 and not sizes[0] and not states else 1
    graph = Graph(len(scaling[0]), low, high, batch=batch)
    _feed(graph, observation, graph.standardised(*scaling))
    if noise_port is not None and noise is None:
        _feed(graph, noise_port, graph.noise())
    elif noise_port is not None:  # zeros, with as many rows as the batch has
        zeros = np.zeros((len(scaling[0]), action_size), np.float32)
        _feed(graph, noise_port, graph.op("MatMul", OBSERVATION, zeros))
    state_size = _feed_states(graph, [port for port, _ in states])
    inner = compose.add_prefix_graph(model.graph, _PREFIX)
    graph.nodes += inner.node
    graph.constants += inner.initializer
    if states:
        parts = [_as_rows(graph, output, math.prod(shape_for_one(port))) for port, output in states]
        graph.output(NEXT_STATE, graph.op("Concat", *parts, axis=1), state_size)
    result = _as_rows(graph, action, action_size)
    result = graph.with_noise(graph.from_unit(result) if normalised_actions else result, noise or 0.0)
    return graph.finish(result, **fields_of(model))


def fields_of(model: ModelProto) -> dict[str, Any]:
    """What a graph must take over from a model that it contains."""
    ir_version = max(model.ir_version, 4)  # before it, constants had to be inputs too
    return {"opset_imports": model.opset_import, "functions": model.functions, "ir_version": ir_version}


def input_ports(model: ModelProto) -> tuple[ValueInfoProto, ValueInfoProto | None]:
    """The observation, and the noise."""
    ports = _inputs(model)
    noise = ports.pop(NOISE, None)
    if not ports:
        raise InputError("It has no input for the observation. Export it again.")
    return ports.get(OBSERVATION) or ports.get("obs") or next(iter(ports.values())), noise


def state_ports(model: ModelProto) -> list[tuple[ValueInfoProto, ValueInfoProto]]:
    """Each further input, with the output that gives its next value: the first that is left of the same shape."""
    taken, pairs = {port.name for port in input_ports(model) if port}, []
    outputs = [port for port in model.graph.output if port.name != output_port(model).name]
    if COMMAND in (inputs := _inputs(model)):
        raise InputError(
            "It is a correction to a controller's command. Give the policy.safetensors beside it as `path`, and your "
            "controller as `policy`."
        )
    for port in (port for name, port in inputs.items() if name not in taken):
        alike = [output for output in outputs if shape_for_one(output) == shape_for_one(port)]
        if not alike:
            raise InputError(
                f"Its inputs are {list(inputs)}, and no output has the shape of `{port.name}`, so that is no state. It "
                f"must take one flat observation, and beside it only `{NOISE}` and its states. Wrap any other model in "
                "a class, and name that as module:object."
            )
        outputs.remove(alike[0])
        pairs.append((port, alike[0]))
    return pairs


def shape_for_one(port: ValueInfoProto) -> list[int]:
    """With a batch of one."""
    return [size or 1 for size in axis_sizes(port)]


def _inputs(model: ModelProto) -> dict[str, ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return {port.name: port for port in model.graph.input if port.name not in constants}


def _feed_states(graph: Graph, ports: Sequence[ValueInfoProto]) -> int:
    """Each from its part of our one flat state, whose size it gives."""
    ends = np.cumsum([0, *(math.prod(shape_for_one(port)) for port in ports)]).tolist()
    for port, start, end in zip(ports, ends, ends[1:], strict=False):
        part = graph.columns(graph.input(STATE, ends[-1]), range(start, end))
        _feed(graph, port, graph.op("Reshape", part, np.array(shape_for_one(port), np.int64)))
    return ends[-1]


def _as_rows(graph: Graph, output: ValueInfoProto, size: int) -> str:
    value = graph.op("Cast", _PREFIX + output.name, to=TensorProto.FLOAT)
    return graph.op("Reshape", value, np.array([-1, size], np.int64))


def output_port(model: ModelProto) -> ValueInfoProto:
    return next((port for port in model.graph.output if port.name in ("action", "actions")), model.graph.output[0])


def axis_sizes(port: ValueInfoProto) -> list[int]:
    """0 for an axis of any size."""
    return [max(axis.dim_value, 0) for axis in port.type.tensor_type.shape.dim]


def _feed(graph: Graph, port: ValueInfoProto, value: str) -> None:
    if len(axis_sizes(port)) == 1:
        value = graph.op("Reshape", value, np.array([-1], np.int64))
    graph.nodes.append(helper.make_node("Cast", [value], [_PREFIX + port.name], to=port.type.tensor_type.elem_type))
