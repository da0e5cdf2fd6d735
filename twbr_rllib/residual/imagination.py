"""Rollouts of the model, in which the actor tries far more than it may on the target, and when the model is fitted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.replay import draw_indices
from twbr_rllib.learning.update import stream_generator, stream_seed
from twbr_rllib.nets.networks import Gaussian, StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.messages import System
from twbr_rllib.residual.correction import Correction
from twbr_rllib.residual.dynamics import Features
from twbr_rllib.residual.experience import Experience
from twbr_rllib.residual.model import Accuracy, LoopModel
from twbr_rllib.residual.rows import LoopRows, LoopState
from twbr_rllib.residual.scaled_limits import ScaledLimits
from twbr_rllib.residual.shield import blank_shield, fit_shield, recovery_steps, takeovers
from twbr_rllib.settings.run import RunSettings

_PLANTS = 8
_MODEL_ROWS = 8192  # of each system
_REFIT_GROWTH = 1.15
_WORTH_FULL_NOISE, _LEAST_NOISE = 0.2, 0.25


@dataclass(frozen=True)
class Imagination:
    model: LoopModel
    limits: ScaledLimits
    trust: float  # the weight of imagined rows, from 0 to 1
    noise_needed: float  # the share of the trials' noise that is still worth its wear
    shield: StackedMLP | None = None

    @torch.no_grad()
    def rows(
        self,
        correction: Correction,
        state: LoopState,
        steps: int,
        generator: torch.Generator,
        pushes: Tensor | float = 0.0,
    ) -> LoopRows:
        """`pushes` are added to the corrections. A rollout's rows stop where its task ends or it crosses a limit."""
        dynamics, count = self.model.dynamics, len(state.commands)
        plants, is_live, parts = dynamics.draw(_PLANTS, generator), torch.ones(count, dtype=torch.bool), []
        for _ in range(steps):
            policy = Gaussian.from_head(correction.actor(state.joined)[0])
            corrections = correction.reach * policy.sample(torch.randn(policy.mean.shape, generator=generator)).tanh()
            actions, taken_over = self._act(state, corrections + pushes)
            before, taken = (part.unflatten(0, (_PLANTS, -1)) for part in (state.observations, actions))
            observations = dynamics.sample(before, taken, plants, generator).flatten(end_dim=1)
            rewards, ending = self.model.outcome(state.observations, actions, observations).T
            continues = (ending < 0.5) & (self.limits.excess(observations) <= 0).all(dim=1)
            packed = torch.column_stack([state.observations, actions, observations, rewards, continues])
            plant, following = (
                PackedRows(packed, observations.shape[1]),
                self.model.advance(state, actions, observations),
            )
            rows = LoopRows(plant, state.commands, following.commands, state.last_actions, corrections, taken_over)
            parts.append(rows[is_live])
            state, is_live = following, is_live & continues
        return LoopRows.concatenate(parts)

    def wander(self, correction: Correction, steps: int, generator: torch.Generator, starts: LoopState) -> LoopState:
        """The correction goes on learning, so a shield must also know states that it does not reach yet."""
        pushes = 2 * torch.rand(starts.commands.shape, generator=generator) - 1
        return self.rows(correction, starts, steps, generator, pushes * pushes.abs()).next_states

    def _act(self, state: LoopState, corrections: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.limits.action(state, corrections)
        if self.shield is None:
            return actions, torch.zeros(len(actions))
        priors = self.limits.action(state, 0.0)
        taken_over = takeovers(self.shield, self.limits, state, actions - priors)
        return torch.where(taken_over[:, None], priors, actions), taken_over.float()


class Modeller:
    """Fits the model anew whenever the online rows have grown by a share. Equal rows give an equal model."""

    def __init__(self, settings: RunSettings, system: System, experience: Experience) -> None:
        self._settings, self._system, self._experience = settings, system, experience
        self._limits = ScaledLimits.of(experience.limits, experience.scaling)
        self._needs_shield = settings.limits.is_shielded
        self._features = Features.draw(system.observation_size + system.action_size, self._generator(0))
        self.forget()

    def forget(self) -> None:
        self._steps = 0
        self._imagination: Imagination | None = None

    def imagination(self, correction: Correction) -> Imagination | None:
        """None while there is no row, or where the model is too poor for rollouts and no shield needs it."""
        if (steps := self._experience.steps) > _REFIT_GROWTH * self._steps:
            self._fit(steps, correction)
        return self._imagination

    def get_state(self) -> dict[str, Any]:
        """The shield is kept, since it was fitted to the actor of its time."""
        shield = self._imagination and self._imagination.shield
        return {"steps": self._steps, "shield": shield and (shield.sizes, shield.flat.detach().clone())}

    def set_state(self, state: dict[str, Any]) -> None:
        self.forget()
        if state["steps"]:
            self._fit(state["steps"], None)
        if state["shield"] and self._imagination:
            sizes, flat = state["shield"]
            shield = blank_shield(sizes[0], sizes[-1])
            shield.flat.copy_(flat)
            self._imagination = replace(self._imagination, shield=shield)

    def _fit(self, steps: int, correction: Correction | None) -> None:
        experience, generator, old = self._experience, self._generator(steps), None
        new = experience.online[max(0, steps - _MODEL_ROWS) : steps]
        if self._settings.replay.weight.type != "none":
            rng = np.random.default_rng(stream_seed(self._settings.seed, "model"))
            old = experience.old(draw_indices(len(experience.offline), _MODEL_ROWS, rng))
        accuracy = Accuracy.measure(self._features, old, new, generator)
        self._steps, self._imagination = steps, None
        if not (accuracy.trust or self._needs_shield):
            return
        model = LoopModel.fit(self._features, old, new, generator)
        doubt = model.dynamics.doubt_about_actions(new.plant[:: 1 + len(new) // 256], generator)
        noise_needed = min(max(doubt / _WORTH_FULL_NOISE, 1 - accuracy.trust, _LEAST_NOISE), 1.0)
        self._imagination = Imagination(model, self._limits, accuracy.trust, noise_needed)
        if self._needs_shield and correction is not None:
            horizon = recovery_steps(self._system.max_episode_steps)
            wander = partial(self._imagination.wander, correction, 1 + horizon // 2, generator)
            shield = fit_shield(model, self._limits, new.states, wander, accuracy.overconfidence, horizon, generator)
            self._imagination = replace(self._imagination, shield=shield)

    def _generator(self, number: int) -> torch.Generator:
        return stream_generator(self._settings.seed, "model", number, torch.device("cpu"))
