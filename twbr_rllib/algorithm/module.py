"""Our networks as an RLModule."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.records.messages import System
from twbr_rllib.settings.learning import NetworkSettings


class TWBRModule(TorchRLModule):
    """Takes a batch of flat observations, and gives actions in the environment's own units."""

    def setup(self) -> None:
        system = System(
            observation_size=self.observation_space.shape[0],
            action_low=tuple(self.action_space.low.tolist()),
            action_high=tuple(self.action_space.high.tolist()),
            max_episode_steps=self.model_config["max_episode_steps"],
        )
        self.networks = ActorCritic(system, NetworkSettings(**self.model_config["networks"]))

    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, torch.Tensor]:
        return self._act(batch, explore=False)

    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, torch.Tensor]:
        return self._act(batch, explore=True)

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, torch.Tensor]:
        return {"q_values": self.networks.q_values(batch[Columns.OBS], batch[Columns.ACTIONS])}

    @torch.no_grad()
    def _act(self, batch: dict[str, Any], *, explore: bool) -> dict[str, torch.Tensor]:
        return {Columns.ACTIONS: self.networks.act(torch.as_tensor(batch[Columns.OBS], dtype=torch.float32), explore)}


def module_spec(system: System, networks: NetworkSettings) -> RLModuleSpec:
    observation_space, action_space = spaces_of(system)
    model_config = {"networks": networks.model_dump(), "max_episode_steps": system.max_episode_steps}
    return RLModuleSpec(TWBRModule, observation_space, action_space, model_config=model_config)


def spaces_of(system: System) -> tuple[Box, Box]:
    low, high = np.array([system.action_low, system.action_high], dtype=np.float32)
    return Box(-np.inf, np.inf, (system.observation_size,), np.float32), Box(low, high)
