"""Networks that were trained elsewhere. Each runs as the very ONNX graph that `twbr export` would write."""

import hashlib
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.policies.base import Act
from twbr_rllib.policies.gaussian import Array

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# A graph maps [B, O] and, if it is stochastic, standard normal [B, A] to [B, A]: float32, in the system's own units.
OBSERVATION, NOISE, ACTION = "observation", "noise", "action"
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
        """Its writer is imported only now, since `onnx` is slow to load and most runs never need it."""

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256()
        for value in (getattr(self, field.name) for field in fields(self)):
            for part in value if isinstance(value, tuple) else (value,):
                digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return digest.hexdigest()[:16]

    def start_episode(self, rng: np.random.Generator) -> Act:
        run = session_of(self.graph).run

        def act(observation: Array) -> Array:
            inputs = {OBSERVATION: observation[None]}
            if self.noise != 0:
                inputs[NOISE] = rng.standard_normal((1, len(self.action_low)), np.float32)
            return run([ACTION], inputs)[0][0]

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
        from twbr_rllib.policies.graphs import network_graph

        return network_graph(self)


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxPolicy(ImportedPolicy):
    source: NDArray[np.uint8]  # the user's model, with any external weights inside it
    normalised_actions: bool

    @cached_property
    def graph(self) -> bytes:
        from twbr_rllib.policies.onnx_file import wrapping_graph

        return wrapping_graph(self)


@lru_cache(maxsize=16)
def session_of(model: bytes) -> "InferenceSession":
    """On one thread, like every other part of a run."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads; it reports to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors come as exceptions too
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
