"""Networks that were trained elsewhere. Each runs as the very ONNX graph that `twbr export` would write."""

import hashlib
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.policies.base import ACTION, NEXT_STATE, NOISE, OBSERVATION, STATE, Act
from twbr_rllib.policies.gaussian import Array

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# By torch's name: the ONNX operator whose defaults are the same. SiLU multiplies its input by that.
ACTIVATIONS = {"ReLU": "Relu", "Tanh": "Tanh", "ELU": "Elu", "LeakyReLU": "LeakyRelu", "SiLU": "Sigmoid"}


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportedPolicy(ABC):
    observation_mean: Array
    observation_std: Array
    observation_clip: float | None  # of the standardised observation
    action_low: Array
    action_high: Array
    noise: float | None  # added to its deterministic action, as a share of half the action range; None for its own

    @cached_property
    @abstractmethod
    def graph(self) -> bytes:
        """The policy as an ONNX model. `graphs` is imported only here, since `onnx` is slow to load."""

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256()
        for value in (getattr(self, field.name) for field in fields(self)):
            for part in value if isinstance(value, tuple) else (value,):
                digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return digest.hexdigest()[:16]

    @property
    def observation_size(self) -> int:
        return len(self.observation_mean)

    def start_episode(self, rng: np.random.Generator) -> Act:
        session = session_of(self.graph)
        state = zero_state(session)
        outputs = [ACTION] + [NEXT_STATE] * bool(state)

        def act(observation: Array) -> Array:
            inputs = {OBSERVATION: observation[None], **state}
            if self.noise != 0:
                inputs[NOISE] = rng.standard_normal((1, len(self.action_low)), np.float32)
            action, *next_state = session.run(outputs, inputs)
            state.update(zip([STATE], next_state, strict=False))
            return action[0]

        return act


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkPolicy(ImportedPolicy):
    """A perceptron whose last layer gives the mean action and then, if it has noise of its own, log σ."""

    weights: tuple[Array, ...]  # [inputs, outputs] a layer
    biases: tuple[Array, ...]
    activation: str  # a key of ACTIVATIONS
    squashed: bool  # by a tanh into the action range; otherwise the output is in the system's units, and clipped
    mean_clip: float | None
    log_std_range: tuple[float, float] | None  # which log σ is clipped to

    @property
    def has_own_noise(self) -> bool:
        return len(self.biases[-1]) > len(self.action_low)

    @property
    def is_built_like_ours(self) -> bool:
        return self.activation == "ReLU" and self.squashed and self.mean_clip is None

    @cached_property
    def graph(self) -> bytes:
        from twbr_rllib.policies.graphs import Graph

        graph = Graph(len(self.observation_mean), self.action_low, self.action_high)
        hidden = graph.standardised(self.observation_mean, self.observation_std, self.observation_clip)
        *layers, (weight, bias) = zip(self.weights, self.biases, strict=True)
        for layer in layers:
            before = graph.dense(hidden, *layer)
            hidden = graph.op(ACTIVATIONS[self.activation], before)
            if self.activation == "SiLU":
                hidden = graph.op("Mul", before, hidden)
        size = len(self.action_low)
        action = graph.dense(hidden, weight[:, :size], bias[:size])
        if self.mean_clip is not None:
            action = graph.clip(action, -self.mean_clip, self.mean_clip)
        if self.noise is None:
            log_std = graph.dense(hidden, weight[:, size:], bias[size:])
            if self.log_std_range is not None:
                log_std = graph.clip(log_std, *self.log_std_range)
            action = graph.op("Add", action, graph.op("Mul", graph.op("Exp", log_std), graph.noise()))
        if self.squashed:
            action = graph.from_unit(graph.op("Tanh", action))
        return graph.finish(graph.with_noise(action, self.noise or 0.0))


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxPolicy(ImportedPolicy):
    source: NDArray[np.uint8]  # the user's model, with any external weights inside it
    normalised_actions: bool

    @cached_property
    def graph(self) -> bytes:
        from twbr_rllib.policies.graphs import wrapping_graph

        scaling = self.observation_mean, self.observation_std, self.observation_clip
        return wrapping_graph(
            self.source.tobytes(),
            scaling,
            self.action_low,
            self.action_high,
            noise=self.noise,
            normalised_actions=self.normalised_actions,
        )


def zero_state(session: "InferenceSession") -> dict[str, Array]:
    """The input with which an episode starts, if this graph of ours has a state."""
    return {port.name: np.zeros((1, port.shape[1]), np.float32) for port in session.get_inputs() if port.name == STATE}


@lru_cache(maxsize=16)
def session_of(model: bytes) -> "InferenceSession":
    """On one thread, like every other part of a run."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads; it reports to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors come as exceptions too
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
