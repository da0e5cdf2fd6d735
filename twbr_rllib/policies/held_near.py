"""A candidate that is held near the prior, inside one ONNX graph."""

from dataclasses import replace

import numpy as np
import onnx

from twbr_rllib.policies.base import ACTION, NOISE, OBSERVATION, Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.graphs import Graph, axis_sizes, fields_of
from twbr_rllib.policies.imported import OnnxPolicy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.policies.onnx_file import onnx_of
from twbr_rllib.policies.residual import ResidualPolicy


def held_near(candidate: GaussianPolicy | ResidualPolicy, prior: Policy, share: float) -> OnnxPolicy | ResidualPolicy:
    """Each action, noise included, stays within `share` of half its range from the prior's noiseless action."""
    low, high = candidate.action_low, candidate.action_high
    reach = (share * (high - low) / 2).astype(np.float32)
    if isinstance(candidate, ResidualPolicy):
        return replace(candidate, max_offset=reach)
    theirs, ours = (onnx.load_from_string(onnx_of(policy)) for policy in (without_noise(prior), candidate))
    size = candidate.observation_size
    graph = Graph(size, low, high, batch=axis_sizes(theirs.graph.input[0])[0] or "batch")
    feeds = {OBSERVATION: OBSERVATION} | ({} if candidate.deterministic else {NOISE: graph.noise()})
    centre, wanted = graph.inline(theirs, "prior/", feeds)[ACTION], graph.inline(ours, "candidate/", feeds)[ACTION]
    action = graph.clip(wanted, graph.op("Sub", centre, reach), graph.op("Add", centre, reach))
    return OnnxPolicy(
        source=np.frombuffer(graph.finish(action, **fields_of(theirs)), np.uint8),
        normalised_actions=False,
        observation_mean=np.zeros(size, np.float32),
        observation_std=np.ones(size, np.float32),
        observation_clip=None,
        action_low=low,
        action_high=high,
        noise=0.0 if candidate.deterministic else None,
    )
