"""The learner of a correction. It runs the deep learner's updates, on the plant with its prior in the loop.

Its batches have three sources: online rows, offline rows with the weights of `learning/reweighting.py`, and rollouts
of a model, which count only as far as that model has predicted unseen steps.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.deep import measure_losses
from twbr_rllib.learning.gradients import Anchor
from twbr_rllib.learning.pretraining import fit_scaling
from twbr_rllib.learning.replay import Failures, ReplayBuffer
from twbr_rllib.learning.reweighting import DeepReweighter
from twbr_rllib.learning.update import Stream, Updater, stream_generator, stream_seed
from twbr_rllib.mismatch.endings import failure_value
from twbr_rllib.mismatch.weights import Filter
from twbr_rllib.nets.rows import PackedRows, Scaling
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.limits import Limits
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.policies.residual import ResidualPolicy, uncorrected
from twbr_rllib.records.messages import Hyperparameters, Losses, Overlap, System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.residual.correction import Correction
from twbr_rllib.residual.experience import Experience
from twbr_rllib.residual.exploration import Exploration
from twbr_rllib.residual.imagination import Imagination, Modeller
from twbr_rllib.residual.rows import LoopRows, require_repeatable
from twbr_rllib.residual.shield import exported
from twbr_rllib.residual.wear import Wear
from twbr_rllib.settings.run import RunSettings

_CPU = torch.device("cpu")
_IMAGINED_MASS = 4.0  # beside the online rows' 1, at full trust
_ROLLOUTS, _ROLLOUT_STEPS, _UPDATES_A_ROLLOUT = 1024, 8, 500
_TAKEOVER_COST = 0.5  # in standard deviations of the reward
_KL_SHARE = 0.1  # of `kl.weight`: the reach holds a correction near the prior already
_RECENT_ROWS = 2048


class ResidualLearner:
    """Implements `loop.protocols.Learner`. Its networks are small, so it runs on the CPU."""

    def __init__(
        self,
        settings: RunSettings,
        system: System,
        offline: Transitions,
        priors: Mapping[str, Policy],
        filter: Filter | None,
    ) -> None:
        """Any limits are those that the priors carry."""
        for name, prior in priors.items():
            require_repeatable(name, prior, offline)
        first, scaling = next(iter(priors.values())), Scaling(system)
        fit_scaling(scaling, offline, settings.pretrain.seed)
        limits = Limits.none(system.observation_size)
        if settings.limits.are_declared:
            assert isinstance(first, ResidualPolicy)
            limits = first.limits
        self._settings, self._system, self._priors = settings, system, priors
        self._exploration, self._reward_unit = Exploration.of(offline, system), _reward_unit(offline)
        self._experience = Experience(offline, scaling, limits, without_noise(uncorrected(first)))
        self._modeller = Modeller(settings, system, self._experience)

        # The plant's own rows, in which offline ones are compared with online ones.
        pool_rows = min(settings.replay.pool_rows, len(offline))
        self._plant = ReplayBuffer(system, pool_rows=pool_rows, online_rows=settings.budget, device=_CPU)
        self._failures = Failures(self._plant, offline, settings.learner.discount)
        self._reweighter = DeepReweighter(settings, offline, scaling, self._plant, self._failures, filter)

        self._correction = Correction(settings, system, scaling, limits, self._generator("weights", 0))
        sized = settings.learner.model_copy(update={"batch_size": settings.correction_batch_size})
        self._updater = Updater(self._correction.networks, sized, stream_seed(settings.seed, "updates"))

    def priors(self) -> Mapping[str, Policy]:
        return self._priors

    def restart_from(self, policy: Policy) -> None:
        """The critics keep what they have learned."""
        if any(policy.hash == prior.hash for prior in self._priors.values()):
            self._build_on(policy)
            self._correction.zero()
        else:
            assert isinstance(policy, ResidualPolicy)
            assert policy.correction is not None
            self._build_on(policy.prior)
            self._correction.load(policy.correction)
        self._updater.actor_optimiser.reset()

    def observe(self, transitions: Transitions, *, failed: bool) -> None:
        self._plant.add_online(self._experience.add(transitions, may_be_anothers=len(self._priors) > 1).plant)
        if transitions.terminations[-1] and not failed:
            self._plant.mark_success()

    def forget_target(self) -> None:
        self._reweighter.forget_target()
        self._experience.replace_episodes([])
        self._modeller.forget()

    def reweigh(self, hyperparameters: Hyperparameters) -> Overlap:
        return self._reweighter.reweigh(hyperparameters)

    def learn(self, updates: int, hyperparameters: Hyperparameters) -> Losses:
        settings, correction, online = self._settings, self._correction, self._experience.online
        if not self._updater.updates:
            usual = float(online.plant.rewards.median()) / self._reward_unit * settings.learner.reward_scale
            correction.start_values_at(usual / (1 - settings.learner.discount))
        correction.adapt_reach(hyperparameters.reach, online[-_RECENT_ROWS:].states.joined)
        imagination, anchor = self._modeller.imagination(correction), Anchor([correction.anchor])
        trust, kl_weight = imagination.trust if imagination else 0.0, _KL_SHARE * hyperparameters.kl_weight

        pool = replace(self._experience.old(self._reweighter.pool_rows), plant=self._plant.pool)
        charges = self._failures.charges(hyperparameters.failure_reward)
        real = self._packed(LoopRows.concatenate([pool, online]), charges)
        pooling = len(self._experience.offline) / len(online) if settings.replay.pooled else 1.0
        old = real[: len(pool)], hyperparameters.offline_mass * pooling * self._plant.weights

        wear = self._wear(online)
        total = round(updates * (1 + trust * settings.residual.model_updates))
        for done in range(0, total, at_once := _UPDATES_A_ROLLOUT if trust else total):
            imagined = [self._imagined(imagination, hyperparameters)] if imagination and trust else []
            replay = _replay_of(correction.system, real[len(pool) :], old, *imagined)
            self._updater.run(
                min(at_once, total - done),
                replay,
                anchor,
                kl_weight=kl_weight,
                offline_mass=1.0,
                step_scale=hyperparameters.step_scale,
                add_to_actor=wear,
            )
        self._updater.require_finite()
        replay, generator = _replay_of(correction.system, real[len(pool) :], old), self._diagnostic_generator()
        reference = self._updater.reference()
        losses = measure_losses(reference, replay, replay.pool.rewards, None, anchor, kl_weight, generator)
        return replace(losses, reach=correction.reach, model_trust=trust)

    def candidate(self) -> ResidualPolicy:
        """With its full noise. That is smooth only where no noisy policy can be exported, which takes white noise."""
        gate, system, exploration = self._settings.gate, self._system, self._exploration
        imagination = self._modeller.imagination(self._correction)
        low, high = np.array([system.action_low, system.action_high], np.float32)
        return ResidualPolicy(
            self._experience.prior,
            system.observation_size,
            low,
            high,
            self._experience.limits,
            correction=self._correction.snapshot(),
            shield=exported(imagination.shield, imagination.limits) if imagination and imagination.shield else None,
            noise=exploration.noise * np.float32(imagination.noise_needed if imagination else 1),
            smoothness=exploration.smoothness if gate.deterministic and (gate.trials or not gate.enabled) else 0.0,
        )

    @torch.no_grad()
    def predicted_gains(self, over: Policy) -> list[float]:
        """Each critic's estimate of the candidate's advantage over `over`, in recent online states."""
        networks, states = self._correction.networks, self._experience.online[-_RECENT_ROWS:].states.joined
        seen = (states * networks.scaling.observation_std + networks.scaling.observation_mean).numpy()
        prior_hash = self._experience.prior.hash

        def mean_values(policy: Policy) -> Tensor:
            offsets = torch.zeros(len(states), self._system.action_size)
            if isinstance(policy, ResidualPolicy) and policy.correction and policy.prior.hash == prior_hash:
                offsets = torch.tensor(policy.correction.act(seen, np.random.default_rng(0)))
            return networks.critics(torch.cat([states, offsets / networks.scaling.action_high], dim=1)).mean(dim=(1, 2))

        gains = mean_values(self.candidate()) - mean_values(over)
        return (gains * self._reward_unit / self._settings.learner.reward_scale).tolist()

    def get_state(self) -> dict[str, Any]:
        """With the same settings and data, all that a new learner needs to go on exactly as this one would."""
        live = {"updater": self._updater.state_dict(), "transfer": self._reweighter.get_state()}
        own = {"prior": self._experience.prior, "episodes": list(self._experience.episodes)}
        return copy.deepcopy(live) | own | {"replay": self._plant.get_state(), "model": self._modeller.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._reweighter.set_state(state["transfer"])
        self._plant.set_state(state["replay"])
        self._updater.load_state_dict(state["updater"])
        self._experience.build_on(state["prior"])
        self._experience.replace_episodes(state["episodes"])
        self._modeller.set_state(state["model"])

    def _build_on(self, prior: Policy) -> None:
        if self._experience.build_on(without_noise(uncorrected(prior))):
            self._modeller.forget()

    def _wear(self, online: LoopRows) -> Wear | None:
        if not (cost := self._settings.residual.move_cost * self._settings.learner.reward_scale):
            return None
        scaling, generator = self._experience.scaling, self._generator("wear", self._updater.updates)
        usual_move = 2 * torch.tensor(self._exploration.usual_move) / (scaling.action_high - scaling.action_low)
        return Wear(self._correction, online, cost, usual_move, generator)

    def _imagined(self, imagination: Imagination, hyperparameters: Hyperparameters) -> tuple[PackedRows, Tensor]:
        discount, generator = self._settings.learner.discount, self._generator("rollouts", self._updater.updates)
        online = self._experience.online
        starts = online.states.at(torch.randint(len(online), (_ROLLOUTS,), generator=generator))
        rows = imagination.rows(self._correction, starts, _ROLLOUT_STEPS, generator)
        charge = discount * failure_value(hyperparameters.failure_reward, discount=discount)
        weights = torch.full((len(rows),), imagination.trust * _IMAGINED_MASS)
        return self._packed(rows, charge * (1 - rows.plant.continues)), weights

    def _packed(self, rows: LoopRows, charges: Tensor | None) -> PackedRows:
        """A row that the shield took over keeps the correction that was proposed, and pays for it."""
        rewards = rows.plant.rewards if charges is None else rows.plant.rewards + charges
        rewards = rewards / self._reward_unit - _TAKEOVER_COST * rows.takeovers
        states, corrections = rows.states.joined, rows.corrections / self._correction.reach
        packed = torch.column_stack([states, corrections, rows.next_states.joined, rewards, rows.plant.continues])
        return PackedRows(packed, states.shape[1])

    def _diagnostic_generator(self) -> torch.Generator:
        return self._generator("diagnostics", self._updater.updates)

    def _generator(self, stream: Stream, number: int) -> torch.Generator:
        return stream_generator(self._settings.seed, stream, number, _CPU)


def _replay_of(system: System, online: PackedRows, *sources: tuple[PackedRows, Tensor]) -> ReplayBuffer:
    """Beside the online rows' mean loss, each source adds the mean of its rows' weighted losses."""
    others = PackedRows(torch.cat([rows.packed for rows, _ in sources]), online.observation_size)
    replay = ReplayBuffer(system, pool_rows=len(others), online_rows=len(online), device=_CPU)
    replay.set_pool(others)
    replay.set_weights(torch.cat([weights * len(others) / len(weights) for _, weights in sources]))
    replay.add_online(online)
    return replay


def _reward_unit(offline: Transitions) -> float:
    """So that the reward's own unit changes nothing. A rare penalty is left out."""
    rewards = offline.rewards[:: 1 + len(offline) // 100_000].astype(np.float64)
    usual = rewards.clip(*np.quantile(rewards, [0.01, 0.99]))
    return float(max(usual.std(), 0.1 * np.abs(usual).mean()) or np.abs(rewards).max() or 1.0)
