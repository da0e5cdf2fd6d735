"""ONNX files: reading the user's model as a policy, and writing any stored policy with its scaling inside."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import NOISE, Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.graphs import Graph, axis_sizes, input_ports, output_port, shape_for_one, state_ports
from twbr_rllib.policies.imported import ImportedPolicy, OnnxPolicy, session_of
from twbr_rllib.policies.obs_stats import observation_scaling
from twbr_rllib.policies.residual import ResidualPolicy, controller_of, unchanged
from twbr_rllib.policies.residual_graph import embedding_graph
from twbr_rllib.records.messages import System
from twbr_rllib.settings.task import PriorSettings

_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_OLDEST_OPSET = 8  # our nodes share the model's, and need broadcasting


def read_onnx(path: Path, prior: PriorSettings, system: System, default_noise: float) -> OnnxPolicy:
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(
            f"{path} is truncated or damaged, or its file of external weights is missing ({error}). Export it again."
        ) from error
    try:
        _require_supported(model)
        _require_fit(model, system)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    usual_noise = default_noise if input_ports(model)[1] is None else None
    return OnnxPolicy(
        source=np.frombuffer(model.SerializeToString(), np.uint8),
        normalised_actions=prior.normalised_actions,
        action_low=np.array(system.action_low, np.float32),
        action_high=np.array(system.action_high, np.float32),
        noise=usual_noise if prior.noise is None else prior.noise,
        **observation_scaling(prior.obs_stats, system.observation_size),
    )


def is_self_contained(policy: Policy) -> bool:
    """Whether one graph can hold all of it."""
    return isinstance(controller_of(policy), GaussianPolicy | ImportedPolicy)


def has_a_graph(policy: Policy) -> bool:
    """False for the user's controller alone, where that is code or hardware."""
    return isinstance(unchanged(policy), GaussianPolicy | ImportedPolicy | ResidualPolicy)


def onnx_of(policy: Policy) -> bytes:
    """In the policy's own action mode. A correction to a controller that no graph can hold takes its command."""
    if isinstance(policy := unchanged(policy), ResidualPolicy):
        return embedding_graph(policy, onnx_of(policy.prior)) if has_a_graph(policy.prior) else policy.graph
    assert isinstance(policy, GaussianPolicy | ImportedPolicy)
    return _gaussian_graph(policy) if isinstance(policy, GaussianPolicy) else policy.graph


def _gaussian_graph(policy: GaussianPolicy) -> bytes:
    graph = Graph(len(policy.observation_mean), policy.action_low, policy.action_high)
    hidden = graph.standardised(policy.observation_mean, policy.observation_std)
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


def _require_supported(model: ModelProto) -> None:
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    if random := _RANDOM.intersection(_operators(nodes)):
        raise InputError(
            f"It draws its own random numbers ({min(random)}), so no episode could be repeated. Export its "
            f"deterministic action, or give it an input `{NOISE}` of standard normal numbers."
        )
    if any(entry.domain == "" and entry.version < _OLDEST_OPSET for entry in model.opset_import):
        raise InputError(f"Its opset is older than {_OLDEST_OPSET}. Export it again with a later one.")


def _operators(nodes: list[NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield node.op_type
        yield from _operators([inner for attribute in node.attribute for inner in attribute.g.node])


def _require_fit(model: ModelProto, system: System) -> None:
    """Runs it once, since a model need not declare its shapes."""
    (observation, noise), action = input_ports(model), output_port(model)
    inputs = {observation.name: _probe(observation, system.observation_size)}
    if noise is not None:
        inputs[NOISE] = _probe(noise, system.action_size)
    for port, _ in state_ports(model):
        inputs[port.name] = np.zeros(
            shape_for_one(port), helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        )
    try:
        result = np.asarray(session_of(model.SerializeToString()).run([action.name], inputs)[0])
    except Exception as error:  # onnxruntime's errors share no other base
        raise InputError(f"onnxruntime cannot run it on one observation ({error}). Export it again.") from error
    if result.size != system.action_size or result.dtype.kind != "f":
        raise InputError(
            f"Its output `{action.name}` has {result.size} numbers of type {result.dtype}, but an action has "
            f"{system.action_size} floats. The action must be the first output, or be called `action`."
        )


def _probe(port: ValueInfoProto, size: int) -> np.ndarray:
    sizes, kind = axis_sizes(port), port.type.tensor_type.elem_type
    if kind not in _FLOATS or sizes not in ([size], [0], [0, size], [1, size], [0, 0], [1, 0]):
        raise InputError(
            f"Its input `{port.name}` is {helper.printable_type(port.type)}, but must be floats of shape [batch, "
            f"{size}] or [{size}]. Use a policy that was made for this environment, with a batch of 1 or of any size."
        )
    return np.zeros((1, size)[-len(sizes) :], helper.tensor_dtype_to_np_dtype(kind))
