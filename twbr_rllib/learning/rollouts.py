"""The replay's third source: short rollouts of the candidate in the adapted model, from old and new states.

An imagined row's mismatch is the model's error on online rows that it had not seen, scaled by how far its members
disagree on that row. So a bad model earns no weight, and a good one only where it has seen enough.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.replay import draw_indices, episodes_of
from twbr_rllib.learning.update import stream_generator, stream_seed
from twbr_rllib.mismatch.adaptation import Accuracy, AdaptedModel
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.weights import remembered
from twbr_rllib.nets.networks import ActorCritic, Gaussian
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_STARTS, _STEPS = 2048, 6
MOST_ROWS = _STARTS * _STEPS
UPDATES_A_ROLLOUT = 1000
_UPDATES_A_ROW, _FEWEST_UPDATES, _MOST_UPDATES = 0.6, 200, 1500
_NEW_SHARE = 1 / 16  # fewer new rows than this share of the old ones hardly change the model
_HELD_OUT_SHARE = 0.25
# What a step costs for each multiple of the usual disagreement, in standard deviations of the reward. Without it the
# candidate seeks out the states where the model is too kind.
_CAUTION = 0.1
_LENIENCE = 5.0  # a model's misses go either way and mostly cancel, where a shift's all go one way


class Rollouts:
    def __init__(
        self, settings: RunSettings, offline: Transitions, networks: ActorCritic, pretrained: DynamicsModel
    ) -> None:
        self._settings, self._offline, self._networks = settings, offline, networks
        self._device, self._episode_starts = networks.actor.flat.device, offline.episode_starts()
        self._model, self._reward_std = AdaptedModel(pretrained), pretrained.outcome_std[-1]
        self.forget_target()

    def forget_target(self) -> None:
        self._model.reset(self._generator(0))
        self._accuracy: Accuracy | None = None
        self._draw_old_rows(0)

    def adapt(self, online: PackedRows) -> None:
        """Tests the model on the new rows, and then trains it on them, once there are enough."""
        settings, seen = self._settings.mismatch, self._seen
        if len(online) < settings.min_rows or len(online) - seen < max(1, _NEW_SHARE * remembered(seen, settings)):
            return
        self._draw_old_rows(len(online))
        generator = self._generator(len(online))
        if not seen:  # it would be tested before it had seen the target at all
            seen = int((1 - _HELD_OUT_SHARE) * len(online))
            self._train(online[:seen], seen, generator)
        self._accuracy = self._model.accuracy(online[seen:][-settings.max_rows :])
        self._train(online, len(online) - seen, generator)

    @torch.no_grad()
    def imagine(self, online: PackedRows, threshold: float, generator: torch.Generator) -> PackedRows:
        """The admitted rows, of at most `MOST_ROWS`. A rollout stops at an ending, and before a rejected row."""
        accuracy = self._accuracy
        if accuracy is None or not accuracy.reward <= self._settings.replay.reward_threshold:
            return online[:0]
        states = torch.cat([_some(rows.observations, _STARTS // 2, generator) for rows in (self._old, online)])
        parts = [online.packed[:0]]
        for _ in range(_STEPS):
            policy = Gaussian.from_head(self._networks.actor(states)[0])
            noise = torch.randn(policy.mean.shape, generator=generator, device=self._device)
            rows, doubt = self._model.step(states, policy.sample(noise).tanh())
            unusual = doubt / accuracy.doubt
            rows.rewards.sub_(_CAUTION * self._reward_std * (unusual - 1).clamp(min=0))
            rows = rows[accuracy.state * unusual <= _LENIENCE * threshold]
            parts.append(rows.packed)
            if not len(states := rows.next_observations[rows.continues > 0]):
                break
        return PackedRows(torch.cat(parts), online.observation_size)

    def get_state(self) -> dict[str, Any]:
        model = {name: value.to("cpu", copy=True) for name, value in self._model.state_dict().items()}
        return {"model": model, "seen": self._seen, "accuracy": self._accuracy and tuple(self._accuracy)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._model.load_state_dict(state["model"])
        self._accuracy = state["accuracy"] and Accuracy(*state["accuracy"])
        self._draw_old_rows(state["seen"])

    def _train(self, online: PackedRows, new_rows: int, generator: torch.Generator) -> None:
        updates = min(max(round(_UPDATES_A_ROW * new_rows), _FEWEST_UPDATES), _MOST_UPDATES)
        recent = online[-remembered(len(online), self._settings.mismatch) :]
        if half_life := self._settings.mismatch.half_life:
            ages = torch.arange(len(recent) - 1, -1, -1, device=self._device)
            recent = recent[
                torch.rand(len(recent), generator=generator, device=self._device) < 0.5 ** (ages / half_life)
            ]
        self._model.adapt(self._old, self._old_episodes, recent, updates, generator)

    def _draw_old_rows(self, seen: int) -> None:
        self._seen = seen
        rng = np.random.default_rng(stream_seed(self._settings.seed, "model", seen))
        rows = draw_indices(len(self._offline), self._settings.replay.pool_rows, rng)
        self._old = self._networks.scaling.pack(self._offline[rows])
        self._old_episodes = episodes_of(rows, self._episode_starts).to(self._device)

    def _generator(self, number: int) -> torch.Generator:
        return stream_generator(self._settings.seed, "model", number, self._device)


def _some(rows: Tensor, count: int, generator: torch.Generator) -> Tensor:
    return rows[torch.randint(len(rows), (count,), generator=generator, device=generator.device)]
