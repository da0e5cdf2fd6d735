"""A residual policy as ONNX. It uses only operators that mean the same in every opset since the oldest."""

import numpy as np
import onnx
from onnx import TensorProto, version_converter

from twbr_rllib.policies.base import (
    ACTION,
    COMMAND,
    CORRECTION,
    NEXT_STATE,
    NOISE,
    OBSERVATION,
    PROPOSED,
    STATE,
    TAKEOVER,
)
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.graphs import Graph, axis_sizes, fields_of
from twbr_rllib.policies.residual_parts import ResidualParts, Shield

_OLDEST_OPSET = 9  # with Where and IsNaN


def correction_graph(policy: ResidualParts) -> bytes:
    """The prior's command is an input."""
    graph, size = Graph(policy.observation_size, policy.action_low, policy.action_high), len(policy.action_low)
    command = graph.input(COMMAND, size)
    state = graph.input(STATE, _state_size(policy)) if _state_size(policy) else None
    action, proposed, takeover = _corrected(graph, policy, command, state)
    if state:
        graph.output(NEXT_STATE, _next_state(graph, action), _state_size(policy))
    graph.output(CORRECTION, graph.op("Sub", action, command), size)
    graph.output(TAKEOVER, takeover, 1)
    graph.output(PROPOSED, proposed, size)
    return graph.finish(action)


def embedding_graph(policy: ResidualParts, prior_graph: bytes) -> bytes:
    """With the prior inside. The state holds the prior's own, and then the last action."""
    prior = onnx.load_from_string(prior_graph)
    if any(entry.domain == "" and entry.version < _OLDEST_OPSET for entry in prior.opset_import):
        prior = version_converter.convert_version(prior, _OLDEST_OPSET)
    sizes = {port.name: axis_sizes(port) for port in prior.graph.input}
    graph = Graph(
        policy.observation_size, policy.action_low, policy.action_high, batch=sizes[OBSERVATION][0] or "batch"
    )
    theirs, ours = sizes.get(STATE, [0, 0])[1], _state_size(policy)
    state = graph.input(STATE, theirs + ours) if theirs + ours else ""
    feeds = {OBSERVATION: OBSERVATION}
    if COMMAND in sizes:  # the prior is an earlier correction
        feeds[COMMAND] = graph.input(COMMAND, len(policy.action_low))
    if NOISE in sizes:
        feeds[NOISE] = graph.noise()
    if theirs:
        feeds[STATE] = graph.columns(state, range(theirs))
    outputs = graph.inline(prior, "prior/", feeds)
    own_state = graph.columns(state, range(theirs, theirs + ours)) if ours else None
    action, _, takeover = _corrected(graph, policy, outputs[ACTION], own_state)
    if state:
        parts = [*([outputs[NEXT_STATE]] if theirs else []), *([_next_state(graph, action)] if ours else [])]
        graph.output(NEXT_STATE, graph.op("Concat", *parts, axis=1), theirs + ours)
    if COMMAND in sizes:
        graph.output(CORRECTION, graph.op("Sub", action, COMMAND), len(policy.action_low))
    graph.output(TAKEOVER, takeover, 1)
    return graph.finish(action, **fields_of(prior))


def _state_size(policy: ResidualParts) -> int:
    """The last action, and a 1 that says that there was one."""
    return 0 if policy.limits.action_change is None else len(policy.action_low) + 1


def _next_state(graph: Graph, action: str) -> str:
    return graph.op("Concat", action, graph.op("Add", _zero_column(graph, action), 1.0), axis=1)


def _zero_column(graph: Graph, like: str) -> str:
    return graph.op("Mul", graph.columns(like, [0]), 0.0)


def _corrected(graph: Graph, policy: ResidualParts, command: str, state: str | None) -> tuple[str, str, str]:
    """The action, what the correction proposed to add, and 1 where the shield overruled it."""
    low, high, size = policy.action_low, policy.action_high, len(policy.action_low)
    command = graph.clip(command, low, high)
    last = state and _either(graph, graph.columns(state, [size]), graph.columns(state, range(size)), command)

    def allowed(action: str) -> str:
        action = graph.clip(action, low, high)
        if not last:
            return action
        change = _safe_change(policy)
        return graph.clip(action, graph.op("Sub", last, change), graph.op("Add", last, change))

    priors_action = _known(graph, allowed(command), last) if last else allowed(command)
    takeover = _zero_column(graph, priors_action)
    if (correction := policy.correction) is None:
        return priors_action, graph.op("Mul", command, 0.0), takeover
    inputs = graph.op("Concat", OBSERVATION, command, *([last] if last else []), axis=1)
    inputs = graph.op("Div", graph.op("Sub", inputs, correction.observation_mean), correction.observation_std)
    head = graph.columns(graph.perceptron(inputs, correction.weights, correction.biases), range(size))
    proposed = graph.op("Mul", graph.op("Tanh", head), correction.action_high)
    if policy.noise is not None:
        proposed = graph.op("Add", proposed, graph.op("Mul", graph.noise(), policy.noise))
    proposed = graph.clip(proposed, -policy.farthest, policy.farthest)
    action = _known(graph, allowed(graph.op("Add", command, proposed)), priors_action)
    if policy.shield is not None:
        offset = graph.op("Div", graph.op("Sub", action, priors_action), (high - low) / 2)
        takeover = _takeover(graph, policy.shield, inputs, offset, size)
        action = _either(graph, takeover, priors_action, action)
    return action, proposed, takeover


def _takeover(graph: Graph, shield: Shield, inputs: str, offset: str, size: int) -> str:
    """1 if, for any limit, the action could lead past it and leads further than the prior's would."""
    layers = graph.perceptron(inputs, shield.weights, shield.biases)
    outputs = graph.op("Add", layers, graph.op("MatMul", inputs, shield.direct))
    limits = len(shield.biases[-1]) // (1 + size)
    excess, slopes = graph.columns(outputs, range(limits)), graph.columns(outputs, range(limits, limits * (1 + size)))
    by_action = graph.op("Mul", slopes, graph.columns(offset, [*range(size)] * limits))
    push = graph.op("MatMul", by_action, np.eye(limits, dtype=np.float32).repeat(size, axis=0))
    is_unsafe = graph.op("Greater", graph.op("Min", graph.op("Add", excess, push), push), 0.0)
    count = graph.op("MatMul", graph.op("Cast", is_unsafe, to=TensorProto.FLOAT), np.ones((limits, 1), np.float32))
    return graph.op("Min", count, 1.0)


def _either(graph: Graph, flag: str, if_set: str, otherwise: str) -> str:
    return graph.op("Where", graph.op("Greater", flag, 0.5), if_set, otherwise)


def _known(graph: Graph, value: str, fallback: str) -> str:
    """One bad reading must not put a NaN into the action, and from there into the state."""
    return graph.op("Where", graph.op("IsNaN", value), fallback, value)


def _safe_change(policy: ResidualParts) -> Array:
    """A little under the limit, so that no rounding in single precision can pass it."""
    change = policy.limits.action_change
    assert change is not None
    largest = np.maximum(np.abs(policy.action_low), np.abs(policy.action_high)) + change
    return np.maximum(change - 2 * np.spacing(largest), 0)
