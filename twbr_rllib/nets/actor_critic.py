"""The networks that a run trains."""

import torch
from torch import Tensor, nn

from twbr_rllib.nets.gaussian import Gaussian
from twbr_rllib.nets.mlp import StackedMLP
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.system import System
from twbr_rllib.settings.learning import NetworkSettings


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
