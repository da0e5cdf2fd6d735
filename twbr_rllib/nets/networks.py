"""The actor and the critics, the stacked perceptron that both are made of, and the actor's Gaussian head."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.messages import System
from twbr_rllib.settings.learning import NetworkSettings

NORM_EPSILON = 1e-5

Activation = Literal["relu", "norm_relu", "silu"]
Layer = tuple[Tensor, Tensor]  # weight [E, inputs, outputs] and bias [E, 1, outputs]

LOG_STD_RANGE = (-5.0, 1.0)
_LOW, _WIDTH = LOG_STD_RANGE[0], LOG_STD_RANGE[1] - LOG_STD_RANGE[0]


class ActorCritic(nn.Module):
    def __init__(self, system: System, settings: NetworkSettings) -> None:
        super().__init__()
        observed, actions = system.observation_size, system.action_size
        critic_sizes = (observed + actions, *settings.hidden, 1)
        self.system = system
        self.scaling = Scaling(system)
        self.actor = StackedMLP((observed, *settings.hidden, 2 * actions), members=1, activation="relu")
        # Normalised layers keep a critic from extrapolating wildly to actions that the data lacks.
        self.critics = StackedMLP(critic_sizes, members=settings.critics, activation="norm_relu")
        self.target_critics = StackedMLP(critic_sizes, members=settings.critics, activation="norm_relu")

    def initialise(self, generator: torch.Generator) -> None:
        self.actor.initialise(generator)
        self.critics.initialise(generator)
        self.target_critics.load_state_dict(self.critics.state_dict())

    def act(self, observations: Tensor, explore: bool) -> Tensor:
        """In the system's units. Shapes: [B, O] -> [B, A]."""
        policy = Gaussian.from_head(self.actor(self.scaling.standardise(observations))[0])
        before_tanh = policy.sample(torch.randn_like(policy.mean)) if explore else policy.mean
        return self.scaling.from_unit(torch.tanh(before_tanh))

    def q_values(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Each critic's value, in scaled rewards. Shapes: [B, O], [B, A] in the system's units -> [E, B]."""
        inputs = torch.cat([self.scaling.standardise(observations), self.scaling.to_unit(actions)], dim=-1)
        return self.critics(inputs)[..., 0]


class StackedMLP(nn.Module):
    """An ensemble of multilayer perceptrons that runs as one batched matrix product a layer.

    All parameters lie in one flat tensor, so an optimiser step or a Polyak average is a single operation.
    """

    def __init__(self, sizes: Sequence[int], *, members: int, activation: Activation) -> None:
        super().__init__()
        self.sizes = tuple(sizes)
        self.members = members
        self.activation = activation
        self.flat = nn.Parameter(torch.zeros(members * sum((fan_in + 1) * out for fan_in, out in pairwise(sizes))))

    def blocks(self, flat: Tensor) -> list[Tensor]:
        """Each layer's view [E, inputs + 1, outputs] of the parameters, or their gradient. The bias is last."""
        shapes = [(self.members, fan_in + 1, out) for fan_in, out in pairwise(self.sizes)]
        pieces = flat.split([math.prod(shape) for shape in shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def layers(self, *, detach: bool = True) -> list[Layer]:
        """Views of the parameters: writing to one changes the network."""
        return [(block[:, :-1], block[:, -1:]) for block in self.blocks(self.flat.detach() if detach else self.flat)]

    def initialise(self, generator: torch.Generator) -> None:
        for weight, bias in self.layers():
            bound = weight.shape[1] ** -0.5
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)

    def forward(self, inputs: Tensor) -> Tensor:
        """Shapes: [B, I], which all members share, or [E, B, I] -> [E, B, O]."""
        *hidden_layers, (last_weight, last_bias) = self.layers(detach=False)
        hidden = inputs
        for weight, bias in hidden_layers:
            hidden = hidden @ weight + bias
            if self.activation == "norm_relu":
                hidden = functional.rms_norm(hidden, hidden.shape[-1:], eps=NORM_EPSILON)
            hidden = functional.silu(hidden) if self.activation == "silu" else functional.relu(hidden)
        return hidden @ last_weight + last_bias


class Gaussian(NamedTuple):
    """The actor's diagonal Gaussian, before a tanh squashes it into the action range. Both fields are [..., A]."""

    mean: Tensor
    log_std: Tensor

    @classmethod
    def from_head(cls, head: Tensor) -> "Gaussian":
        """Shapes: [..., 2A]. The second half is a logit that places log σ within its range."""
        mean, logit = head.chunk(2, dim=-1)
        # Element-wise kernels vectorise only over contiguous memory.
        return cls(mean.contiguous(), _LOW + _WIDTH * torch.sigmoid(logit.contiguous()))

    def sample(self, noise: Tensor) -> Tensor:
        return torch.addcmul(self.mean, self.log_std.exp(), noise)

    def log_density(self, values: Tensor) -> Tensor:
        """Shapes: [..., A] -> [...]."""
        distance = (values - self.mean) / self.log_std.exp()
        return -(distance.square() / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(dim=-1)

    def squashed_log_density(self, noise: Tensor) -> Tensor:
        """log π of the action that `noise` draws, after the tanh. Shapes: [..., A] -> [...]."""
        sample = self.sample(noise)
        log_slope = 2 * (math.log(2) - sample - functional.softplus(-2 * sample))  # log(1 - tanh²), with no overflow
        return -(noise.square() / 2 + self.log_std + log_slope + math.log(2 * math.pi) / 2).sum(dim=-1)


def logit_of_std(std: float) -> float:
    """The head's output that gives this standard deviation."""
    share = (math.log(std) - _LOW) / _WIDTH
    return math.log(share / (1 - share))


def log_std_slope(log_std: Tensor) -> Tensor:
    """The derivative of log σ by the head's logit."""
    above_low = log_std - _LOW
    return torch.addcmul(above_low, above_low, above_low, value=-1 / _WIDTH)
