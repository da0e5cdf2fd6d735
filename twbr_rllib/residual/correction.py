"""The actor and critics of a correction, whose action of ±1 stands for the present reach."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from twbr_rllib.learning.actors import snapshot
from twbr_rllib.nets.networks import ActorCritic, Gaussian, logit_of_std
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.limits import Limits
from twbr_rllib.records.messages import System
from twbr_rllib.settings.run import RunSettings

_IMAGINED_NOISE = 0.5  # before the tanh, in rollouts and in Bellman targets; trials have their own
_SATURATED, _SATURATED_SHARE, _GROWTH = 0.8, 0.03, 1.5


class Correction:
    """Its networks' own scaling maps the system's units to theirs, and holds the reach."""

    def __init__(
        self, settings: RunSettings, system: System, plant: Scaling, limits: Limits, generator: torch.Generator
    ) -> None:
        copies = 1 if limits.action_change is None else 2  # the command, and the last action
        ones = (1.0,) * system.action_size
        inputs = system.observation_size + copies * system.action_size
        self.system = System(inputs, tuple(-one for one in ones), ones, system.max_episode_steps)
        sized = settings.networks.model_copy(update={"hidden": settings.correction_hidden})
        self.networks = networks = ActorCritic(self.system, sized)
        self.actor, self._half_range = networks.actor, (plant.action_high - plant.action_low) / 2
        middle, scaling = plant.action_low + self._half_range, networks.scaling
        scaling.observation_mean.copy_(torch.cat([plant.observation_mean, *[middle] * copies]))
        scaling.observation_std.copy_(torch.cat([plant.observation_std, *[self._half_range] * copies]))
        self._set_bounds(settings.residual.first_reach)
        networks.initialise(generator)
        self.zero()
        self.anchor = copy.deepcopy(self.actor)

    @property
    def reach(self) -> float:
        """In half action ranges."""
        return float(self.networks.scaling.action_high[0] / self._half_range[0])

    def snapshot(self) -> GaussianPolicy:
        return replace(snapshot(self.networks), deterministic=True)

    def zero(self) -> None:
        """Exactly no correction."""
        weight, bias = self.actor.layers()[-1]
        weight.zero_()
        bias.zero_()[..., self.system.action_size :] = logit_of_std(_IMAGINED_NOISE)

    def load(self, correction: GaussianPolicy) -> None:
        self._rescale(float(correction.action_high[0] / self._half_range[0]))
        for layer, *arrays in zip(self.actor.layers(), correction.weights, correction.biases, strict=True):
            for part, array in zip(layer, arrays, strict=True):
                part.copy_(torch.tensor(array))

    def start_values_at(self, value: float) -> None:
        """Or the first thousand updates would go to learning the values' common level."""
        for critics in (self.networks.critics, self.networks.target_critics):
            critics.layers()[-1][1].fill_(value)

    @torch.no_grad()
    def adapt_reach(self, allowed: float, states: Tensor) -> None:
        """It grows only while the actor presses against it, so that a small correction keeps its resolution."""
        sizes = Gaussian.from_head(self.actor(states)[0]).mean.tanh().abs().amax(dim=1)
        is_pressed = (sizes > _SATURATED).float().mean() > _SATURATED_SHARE
        self._rescale(min(allowed, self.reach * (_GROWTH if is_pressed else 1)))

    def _rescale(self, reach: float) -> None:
        """The critics' values stay exactly as they were, and so do small corrections, nearly."""
        ratio, size = reach / self.reach, self.system.action_size
        for critics in (self.networks.critics, self.networks.target_critics):
            critics.layers()[0][0][:, -size:] *= ratio
        for part in self.actor.layers()[-1]:
            part[..., :size] /= ratio
        self._set_bounds(reach)

    def _set_bounds(self, reach: float) -> None:
        self.networks.scaling.action_high.copy_(reach * self._half_range)
        self.networks.scaling.action_low.copy_(-reach * self._half_range)
