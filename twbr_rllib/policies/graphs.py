"""Writing a policy as an ONNX graph, with its scaling inside."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from twbr_rllib.policies.gaussian import Array, GaussianPolicy
from twbr_rllib.policies.imported import ACTION, ACTIVATIONS, NOISE, OBSERVATION, ImportedPolicy, NetworkPolicy

OPSET = 13  # old enough for the runtimes that robots have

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


def onnx_of(policy: GaussianPolicy | ImportedPolicy) -> bytes:
    """In the policy's own action mode."""
    return _gaussian_graph(policy) if isinstance(policy, GaussianPolicy) else policy.graph


def _gaussian_graph(policy: GaussianPolicy) -> bytes:
    graph = Graph(len(policy.observation_mean), policy.action_low, policy.action_high)
    hidden = graph.op("Div", graph.op("Sub", OBSERVATION, policy.observation_mean), policy.observation_std)
    *layers, (weight, bias) = zip(policy.weights, policy.biases, strict=True)
    for layer in layers:
        hidden = graph.op("Relu", graph.dense(hidden, *layer))
    size, (low, high) = len(policy.action_low), policy.log_std_range
    before_tanh = graph.dense(hidden, weight[:, :size], bias[:size])
    if not policy.deterministic:
        share = graph.op("Sigmoid", graph.dense(hidden, weight[:, size:], bias[size:]))
        std = graph.op("Exp", graph.op("Add", float(low), graph.op("Mul", float(high - low), share)))
        before_tanh = graph.op("Add", before_tanh, graph.op("Mul", std, graph.noise()))
    return graph.finish(graph.from_unit(graph.op("Tanh", before_tanh)))


def network_graph(policy: NetworkPolicy) -> bytes:
    graph = Graph(len(policy.observation_mean), policy.action_low, policy.action_high)
    hidden = standardised(graph, policy)
    *layers, (weight, bias) = zip(policy.weights, policy.biases, strict=True)
    for layer in layers:
        before = graph.dense(hidden, *layer)
        hidden = graph.op(ACTIVATIONS[policy.activation], before)
        if policy.activation == "SiLU":
            hidden = graph.op("Mul", before, hidden)
    size = len(policy.action_low)
    action = graph.dense(hidden, weight[:, :size], bias[:size])
    if policy.mean_clip is not None:
        action = graph.clip(action, -policy.mean_clip, policy.mean_clip)
    if policy.noise is None:
        log_std = graph.dense(hidden, weight[:, size:], bias[size:])
        if policy.log_std_range is not None:
            log_std = graph.clip(log_std, *policy.log_std_range)
        action = graph.op("Add", action, graph.op("Mul", graph.op("Exp", log_std), graph.noise()))
    if policy.squashed:
        action = graph.from_unit(graph.op("Tanh", action))
    return graph.finish(graph.with_noise(action, policy.noise or 0.0))


def standardised(graph: Graph, policy: ImportedPolicy) -> str:
    scaled = graph.op("Div", graph.op("Sub", OBSERVATION, policy.observation_mean), policy.observation_std)
    return scaled if (limit := policy.observation_clip) is None else graph.clip(scaled, -limit, limit)
