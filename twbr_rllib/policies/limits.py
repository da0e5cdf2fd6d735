"""A candidate that is held near the prior, inside one ONNX graph."""

import numpy as np
import onnx
from onnx import ModelProto, compose, helper

from twbr_rllib.policies.base import ACTION, NOISE, OBSERVATION
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.graphs import Graph
from twbr_rllib.policies.imported import OnnxPolicy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.policies.onnx_file import onnx_of


def held_near(candidate: GaussianPolicy, prior: StoredPolicy, share: float) -> OnnxPolicy:
    """Each action, noise included, stays within `share` of half its range from the prior's noiseless action."""
    steady = without_noise(prior)
    assert isinstance(steady, StoredPolicy)
    theirs, ours = (onnx.load_from_string(onnx_of(policy)) for policy in (steady, candidate))
    size, low, high = len(candidate.observation_mean), candidate.action_low, candidate.action_high
    graph = Graph(size, low, high, batch=theirs.graph.input[0].type.tensor_type.shape.dim[0].dim_value or "batch")
    centre, wanted = _inlined(graph, theirs, "prior/"), _inlined(graph, ours, "candidate/")
    reach = share * (high - low) / 2
    action = graph.clip(wanted, graph.op("Sub", centre, reach), graph.op("Add", centre, reach))
    fields = {"opset_imports": theirs.opset_import, "functions": theirs.functions, "ir_version": theirs.ir_version}
    return OnnxPolicy(
        source=np.frombuffer(graph.finish(action, **fields), np.uint8),
        normalised_actions=False,
        observation_mean=np.zeros(size, np.float32),
        observation_std=np.ones(size, np.float32),
        observation_clip=None,
        action_low=low,
        action_high=high,
        noise=0.0 if candidate.deterministic else None,
    )


def _inlined(graph: Graph, model: ModelProto, prefix: str) -> str:
    """Adds the nodes of a graph that twbr wrote, and gives the name of its action."""
    for port in model.graph.input:
        source = graph.noise() if port.name == NOISE else OBSERVATION
        graph.nodes.append(helper.make_node("Identity", [source], [prefix + port.name]))
    inner = compose.add_prefix_graph(model.graph, prefix)
    graph.nodes += inner.node
    graph.constants += inner.initializer
    return prefix + ACTION
