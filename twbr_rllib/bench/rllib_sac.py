"""RLlib's own SAC, with our networks."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.core.columns import Columns
from ray.rllib.core.models.base import ENCODER_OUT
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from torch import Tensor, nn

from twbr_rllib.bench.learners import ENV, Shape

STEPS_A_TURN = 15


class _JointEncoder(nn.Module):
    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.net = nn.Sequential(*(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())))

    def forward(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {ENCODER_OUT: self.net(torch.cat([batch[Columns.OBS], batch[Columns.ACTIONS]], dim=-1))}


class _PlainCritics(SACCatalog):
    """RLlib's default critic has a stream for each input and a third that joins them, which would slow it unfairly."""

    def build_qf_encoder(self, framework: str) -> nn.Module:
        inputs = self.observation_space.shape[0] + self.action_space.shape[0]
        return _JointEncoder([inputs, *self._model_config_dict["fcnet_hiddens"]])


def sac_config(shape: Shape) -> SACConfig:
    """One update for each step, all in this process, from the uniform buffer, which is its faster one."""
    networks = DefaultModelConfig(fcnet_hiddens=list(shape.hidden), fcnet_activation="relu")
    return (
        SACConfig()
        .environment(ENV)
        .env_runners(num_env_runners=0, rollout_fragment_length=1)
        .rl_module(rl_module_spec=RLModuleSpec(catalog_class=_PlainCritics), model_config=networks)
        .training(
            train_batch_size_per_learner=shape.batch_size,
            num_steps_sampled_before_learning_starts=shape.batch_size,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 100_000},
        )
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=STEPS_A_TURN)
        .debugging(seed=0, log_sys_usage=False)
    )
