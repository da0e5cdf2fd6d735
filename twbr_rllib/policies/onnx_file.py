"""The user's ONNX model, as a policy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, compose, helper

from twbr_rllib.errors import InputError
from twbr_rllib.policies.graphs import Graph, standardised
from twbr_rllib.policies.imported import NOISE, OBSERVATION, OnnxPolicy, session_of
from twbr_rllib.policies.obs_stats import observation_scaling
from twbr_rllib.records.messages import System
from twbr_rllib.settings.task import PriorSettings

_PREFIX = "source/"  # keeps the model's names apart from ours
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_OLDEST_OPSET = 8  # our nodes share the model's, and need broadcasting


def wrapping_graph(policy: OnnxPolicy) -> bytes:
    """The model's own nodes, between ours."""
    model = onnx.load_from_string(policy.source.tobytes())
    (observation, noise), action = _inputs(model), _output(model)
    sizes, action_size = _sizes(observation), len(policy.action_low)
    batch: int | str = "batch" if len(sizes) == 2 and not sizes[0] else 1
    graph = Graph(len(policy.observation_mean), policy.action_low, policy.action_high, batch=batch)
    _feed(graph, observation, standardised(graph, policy))
    if noise is not None and policy.noise is None:
        _feed(graph, noise, graph.noise())
    elif noise is not None:  # zeros, with as many rows as the batch has
        zeros = np.zeros((len(policy.observation_mean), action_size), np.float32)
        _feed(graph, noise, graph.op("MatMul", OBSERVATION, zeros))
    inner = compose.add_prefix_graph(model.graph, _PREFIX)
    graph.nodes += inner.node
    graph.constants += inner.initializer
    result = graph.op("Cast", _PREFIX + action.name, to=TensorProto.FLOAT)
    result = graph.op("Reshape", result, np.array([-1, action_size], np.int64))
    result = graph.with_noise(graph.from_unit(result) if policy.normalised_actions else result, policy.noise or 0.0)
    ir_version = max(model.ir_version, 4)  # before it, constants had to be inputs too
    return graph.finish(result, opset_imports=model.opset_import, functions=model.functions, ir_version=ir_version)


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
    usual_noise = default_noise if _inputs(model)[1] is None else None
    return OnnxPolicy(
        source=np.frombuffer(model.SerializeToString(), np.uint8),
        normalised_actions=prior.normalised_actions,
        action_low=np.array(system.action_low, np.float32),
        action_high=np.array(system.action_high, np.float32),
        noise=usual_noise if prior.noise is None else prior.noise,
        **observation_scaling(prior.obs_stats, system.observation_size),
    )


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
    (observation, noise), action = _inputs(model), _output(model)
    inputs = {observation.name: _probe(observation, system.observation_size)}
    if noise is not None:
        inputs[NOISE] = _probe(noise, system.action_size)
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
    sizes, kind = _sizes(port), port.type.tensor_type.elem_type
    if kind not in _FLOATS or sizes not in ([size], [0], [0, size], [1, size], [0, 0], [1, 0]):
        raise InputError(
            f"Its input `{port.name}` is {helper.printable_type(port.type)}, but must be floats of shape [batch, "
            f"{size}] or [{size}]. Use a policy that was made for this environment, with a batch of 1 or of any size."
        )
    return np.zeros((1, size)[-len(sizes) :], helper.tensor_dtype_to_np_dtype(kind))


def _inputs(model: ModelProto) -> tuple[ValueInfoProto, ValueInfoProto | None]:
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


def _output(model: ModelProto) -> ValueInfoProto:
    return next((port for port in model.graph.output if port.name in ("action", "actions")), model.graph.output[0])


def _sizes(port: ValueInfoProto) -> list[int]:
    """0 for an axis of any size."""
    return [max(axis.dim_value, 0) for axis in port.type.tensor_type.shape.dim]


def _feed(graph: Graph, port: ValueInfoProto, value: str) -> None:
    if len(_sizes(port)) == 1:
        value = graph.op("Reshape", value, np.array([-1], np.int64))
    graph.nodes.append(helper.make_node("Cast", [value], [_PREFIX + port.name], to=port.type.tensor_type.elem_type))
