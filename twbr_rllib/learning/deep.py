"""The deep learner: a weighted replay buffer, an actor and its critics. Each iteration calls, in this order:

observe    stores the new online rows                       replay.py
reweigh    gives each offline row its weight (eqs. 1 to 4)  reweighting.py, with the formulas in mismatch/weights.py
           and adapts the dynamics model to the new rows    rollouts.py, with the model in mismatch/adaptation.py
learn      updates the critics and the actor (eqs. 5, 6)    update.py, with the formulas in losses.py
candidate  freezes the actor, for the gate to test          actors.py
"""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.actors import PriorActors, actions_of, snapshot
from twbr_rllib.learning.gradients import Anchor, ReferenceGradients
from twbr_rllib.learning.losses import actor_loss
from twbr_rllib.learning.replay import Failures, ReplayBuffer
from twbr_rllib.learning.reweighting import DeepReweighter
from twbr_rllib.learning.rollouts import MOST_ROWS, UPDATES_A_ROLLOUT, Rollouts
from twbr_rllib.learning.update import Updater, stream_generator, stream_seed
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.weights import Filter
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.records.messages import Hyperparameters, Losses, Overlap
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_SCREENED_ROWS = 512

_LOSS_ROWS = 256
_DRIFT_ROWS = 1024


class DeepLearner:
    """Implements `loop.protocols.Learner`. Its buffers live on the device that `networks` is on."""

    def __init__(
        self,
        settings: RunSettings,
        offline: Transitions,
        priors: Mapping[str, Policy],
        networks: ActorCritic,
        filter: Filter | None,
        model: DynamicsModel | None = None,
    ) -> None:
        """`model` is the pretrained one. Without it there are no rollouts."""
        self._settings = settings
        self._offline = offline
        self._priors = priors
        self._networks = networks
        self._device = networks.actor.flat.device
        pool_rows = min(settings.replay.pool_rows, len(offline))
        self._rollouts = None if model is None else Rollouts(settings, offline, networks, model)
        self._replay = ReplayBuffer(
            networks.system,
            pool_rows=pool_rows,
            online_rows=settings.budget,
            imagined_rows=MOST_ROWS if self._rollouts else 0,
            device=self._device,
        )
        self._failures = Failures(self._replay, offline, settings.learner.discount)
        self._reweighter = DeepReweighter(
            settings, offline, networks.scaling, self._replay, self._failures, filter, networks
        )
        if settings.learner.from_scratch:
            networks.initialise(stream_generator(settings.seed, "weights", 0, self._device))
        self._updater = Updater(networks, settings.learner, stream_seed(settings.seed, "updates"))
        self._prior_actors = PriorActors(priors, settings, offline, networks, self._replay)

    def priors(self) -> Mapping[str, Policy]:
        return self._priors

    def restart_from(self, policy: Policy) -> None:
        """Make the actor act as `policy` does. The critics keep what they have learned."""
        if self._settings.learner.from_scratch and not self._updater.updates:
            return
        self._networks.actor.load_state_dict(self._prior_actors.like(policy).state_dict())
        self._updater.actor_optimiser.reset()  # its momentum points to the policy that was given up

    def observe(self, transitions: Transitions, *, failed: bool) -> None:
        self._replay.add_online(self._networks.scaling.pack(transitions))
        if transitions.terminations[-1] and not failed:
            self._replay.mark_success()

    def forget_target(self) -> None:
        self._reweighter.forget_target()
        if self._rollouts:
            self._rollouts.forget_target()

    def reweigh(self, hyperparameters: Hyperparameters) -> Overlap:
        """Set the weight of every offline row in the replay buffer. `DeepReweighter.reweigh` computes them."""
        if self._rollouts:
            self._rollouts.adapt(self._replay.online)
        return self._reweighter.reweigh(hyperparameters)

    def learn(self, updates: int, hyperparameters: Hyperparameters) -> Losses:
        anchor, trust = self._anchor(hyperparameters), None
        pooling = len(self._offline) / len(self._replay.online) if self._settings.replay.pooled else 1.0
        charges = self._failures.charges(hyperparameters.failure_reward)
        parts = math.ceil(updates / UPDATES_A_ROLLOUT) if self._rollouts else 1
        for part in range(parts):
            trust = self._imagine(hyperparameters)
            self._updater.run(
                (updates + part) // parts,
                self._replay,
                anchor,
                kl_weight=hyperparameters.kl_weight,
                offline_mass=hyperparameters.offline_mass * pooling,
                step_scale=hyperparameters.step_scale,
                charges=charges,
            )
        self._updater.require_finite()
        rewards, generator = self._reweighter.target_rewards(), self._diagnostic_generator()
        reference = self._updater.reference()
        losses = measure_losses(reference, self._replay, rewards, charges, anchor, hyperparameters.kl_weight, generator)
        return replace(losses, model_trust=trust)

    def candidate(self) -> GaussianPolicy:
        return snapshot(self._networks)

    @torch.no_grad()
    def predicted_gains(self, over: Policy) -> list[float]:
        """Each critic's estimate of the candidate's advantage over `over`, in online states."""
        networks, online, generator = self._networks, self._replay.online, self._diagnostic_generator()
        observations = online[_random_rows(online, _SCREENED_ROWS, generator)].observations

        def mean_values(policy: Policy) -> torch.Tensor:
            same_noise = np.random.default_rng(generator.initial_seed())
            actions = actions_of(policy, observations, networks.scaling, same_noise)
            return networks.critics(torch.cat([observations, actions], dim=1)).mean(dim=(1, 2))

        return ((mean_values(self.candidate()) - mean_values(over)) / self._settings.learner.reward_scale).tolist()

    def get_state(self) -> dict[str, Any]:
        """With the same settings and data, all that a new learner needs to go on exactly as this one would.

        It is all on the CPU, since it may go to a process that has no GPU.
        """
        updater = {
            name: value.cpu() if isinstance(value, Tensor) else value
            for name, value in self._updater.state_dict().items()
        }
        live = {"updater": updater, "transfer": self._reweighter.get_state()}
        if self._rollouts:
            live["rollouts"] = self._rollouts.get_state()
        return copy.deepcopy(live) | {"replay": self._replay.get_state(), "priors": self._prior_actors.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._updater.load_state_dict(state["updater"])
        self._reweighter.set_state(state["transfer"])
        self._replay.set_state(state["replay"])
        self._prior_actors.set_state(state["priors"])
        if self._rollouts:
            self._rollouts.set_state(state["rollouts"])

    def _anchor(self, hyperparameters: Hyperparameters) -> Anchor:
        noise_scale, weights = hyperparameters.exploration_scale, hyperparameters.anchor
        if hyperparameters.played_well is not None:
            actor = self._prior_actors.with_noise_of(next(iter(weights)), hyperparameters.played_well)
            return Anchor([actor], noise_scale=noise_scale)
        actors = [self._prior_actors[name] for name in weights]
        return Anchor(actors, list(weights.values()), blend=hyperparameters.blend, noise_scale=noise_scale)

    def _imagine(self, hyperparameters: Hyperparameters) -> float | None:
        """Replaces the replay's imagined rows, and gives the share of them that was admitted."""
        if self._rollouts is None:
            return None
        generator = stream_generator(self._settings.seed, "rollouts", self._updater.updates, self._device)
        rows = self._rollouts.imagine(self._replay.online, hyperparameters.threshold, generator)
        self._failures.charge_in_place(rows, hyperparameters.failure_reward)
        self._replay.set_imagined(rows, self._settings.replay.imagined_mass * len(rows) / MOST_ROWS)
        return len(rows) / MOST_ROWS

    def _diagnostic_generator(self) -> torch.Generator:
        return stream_generator(self._settings.seed, "diagnostics", self._updater.updates, self._device)


@torch.no_grad()
def measure_losses(
    reference: ReferenceGradients,
    replay: ReplayBuffer,
    pool_rewards: Tensor,
    charges: Tensor | None,
    anchor: Anchor,
    kl_weight: float,
    generator: torch.Generator,
) -> Losses:
    """The losses for the progress table, on a fresh sample: the updates themselves compute only gradients.

    TD drift is the offline rows' TD error. It uses `pool_rewards`, so that a changed reward does not count as drift.
    """
    online = replay.batch(len(replay.pool) + _random_rows(replay.online, _LOSS_ROWS, generator), charges)
    values, divergence = reference.values_and_divergence(online.observations, anchor, _noise(online, generator))
    offline = _random_rows(replay.pool, _DRIFT_ROWS, generator)
    rows = replay.pool[offline]
    rows.rewards.copy_(pool_rewards[offline] + (0 if charges is None else charges[offline]))
    drift, admitted = _squared_td_errors(reference, rows, generator), replay.weights[offline] > 0
    return Losses(
        critic_loss=float(_squared_td_errors(reference, online, generator).mean()),
        actor_loss=float(actor_loss(values, divergence, kl_weight=kl_weight)),
        kl=float(divergence.mean()),
        mean_q=float(values.mean()),
        td_drift=float(drift.mean()),
        td_drift_admitted=float(drift[admitted].mean()) if admitted.any() else None,
    )


def _random_rows(rows: PackedRows, count: int, generator: torch.Generator) -> Tensor:
    return torch.randint(len(rows), (count,), generator=generator, device=generator.device)


def _squared_td_errors(reference: ReferenceGradients, rows: PackedRows, generator: torch.Generator) -> Tensor:
    values, targets = reference.values_and_targets(rows, _noise(rows, generator))
    return (values - targets).square().mean(dim=0)


def _noise(rows: PackedRows, generator: torch.Generator) -> Tensor:
    return torch.randn(rows.actions.shape, generator=generator, device=generator.device)
