"""The linear learner, as the loop sees it."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.linear.failures import OfflineFailures, distinct_by_outcome
from twbr_rllib.linear.features import Features
from twbr_rllib.linear.fitted import bellman_targets, fit_critic
from twbr_rllib.linear.policy import LinearPolicy, improved, log_softmax
from twbr_rllib.linear.priors import clone, offline_critic, trained_priors, weights_like
from twbr_rllib.linear.reweighting import LinearReweighter
from twbr_rllib.linear.ridge import Array
from twbr_rllib.linear.rows import FeatureRows, distinct
from twbr_rllib.mismatch.endings import failure_value, offline_failure_reward
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.messages import Hyperparameters, Losses, Overlap
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings


class LinearLearner:
    """Implements `loop.protocols.Learner`. `given` holds the priors that are not trained here."""

    def __init__(
        self, settings: RunSettings, features: Features, offline: Transitions, given: Mapping[str, Policy]
    ) -> None:
        different, counts = distinct(offline)
        rows = FeatureRows.of(different, features, counts)
        self._settings, self._features, self._offline = settings, features, offline
        self._reweighter = LinearReweighter(settings, features, rows)
        self._offline_failures = OfflineFailures(offline, different)
        self.critic = offline_critic(rows, different.terminations, offline_failure_reward(offline), settings)
        trained = trained_priors(features, clone(features, different, counts), self.critic, settings)
        self._priors = {name: given.get(name) or trained[name] for name in settings.priors}
        self._prior_weights = {prior.hash: weights_like(prior, features, offline) for prior in self._priors.values()}
        self._weights = np.zeros_like(self.critic)

    def priors(self) -> Mapping[str, Policy]:
        return self._priors

    def restart_from(self, policy: Policy) -> None:
        self._weights = self._weights_of(policy)

    def observe(self, transitions: Transitions, *, failed: bool) -> None:
        self._reweighter.observe(transitions, failed=failed)

    def forget_target(self) -> None:
        self._reweighter.forget_target()

    def reweigh(self, hyperparameters: Hyperparameters) -> Overlap:
        """Equations 1 to 4. `linear/certificate.py` turns each offline row's mismatch into its weight."""
        return self._reweighter.reweigh(hyperparameters.threshold)

    def learn(self, updates: int, hyperparameters: Hyperparameters) -> Losses:
        """Up to `updates` fitted iterations (equation 5), and then one policy step (equation 6)."""
        settings, (different, counts, failed) = self._settings, self._online()
        online, pool = FeatureRows.of(different, self._features, counts), self._reweighter.pool
        replayed = pool.counted(hyperparameters.offline_mass * self._reweighter.weights * pool.counts)
        rows = online + replayed[replayed.counts > 0]
        online_endings, pool_endings = self._terminal_values(different, failed, hyperparameters.failure_reward)
        self.critic = fit_critic(
            rows,
            discount=settings.learner.discount,
            ridge=settings.linear.critic_ridge,
            policy=self._target_policy(rows),
            terminal_values=np.concatenate([online_endings, pool_endings[replayed.counts > 0]]),
            start=self.critic,
            iterations=updates,
        )
        anchor = self._anchor(hyperparameters)
        step = min(1.0, settings.linear.step_size * hyperparameters.step_scale)
        self._weights = (1 - step) * self._weights + step * improved(
            anchor, self.critic, kl_weight=hyperparameters.kl_weight
        )
        errors = self._squared_td_errors(online, online_endings), self._squared_td_errors(pool, pool_endings)
        choices = self._features.of_choices(different.observations)
        return self._losses(online, choices, anchor, hyperparameters.kl_weight, *errors)

    def candidate(self) -> LinearPolicy:
        return self._policy(self._weights)

    def predicted_gains(self, over: Policy) -> list[float]:
        different, counts, _ = self._online()
        choices = self._features.of_choices(different.observations)
        change = self.candidate().probabilities(choices) - self._policy(self._weights_of(over)).probabilities(choices)
        return [float(np.average(np.vecdot(change, choices @ self.critic), weights=counts))]

    def get_state(self) -> dict[str, Any]:
        """With the same settings and data, all that a new learner needs to go on exactly as this one would."""
        return copy.deepcopy(
            {"critic": self.critic, "weights": self._weights, "transfer": self._reweighter.get_state()}
        )

    def set_state(self, state: dict[str, Any]) -> None:
        self.critic, self._weights = state["critic"], state["weights"]
        self._reweighter.set_state(copy.deepcopy(state["transfer"]))

    def _online(self) -> tuple[Transitions, Array, NDArray[np.bool_]]:
        assert self._reweighter.online is not None, "the priors' episodes come before any update"
        return distinct_by_outcome(self._reweighter.online, self._reweighter.online_failures())

    def _terminal_values(
        self, online: Transitions, failed: NDArray[np.bool_], failure_reward: float
    ) -> tuple[Array, Array]:
        """The value of the state after each online row and each pool row: a failure's value, or else 0."""
        if not failure_reward:
            return np.zeros(len(online)), np.zeros(len(self._reweighter.weights))
        value = failure_value(failure_reward, discount=self._settings.learner.discount)
        pool_failed = self._reweighter.in_pool(self._offline_failures.like(online, failed))
        return np.where(failed, value, 0.0), np.where(pool_failed, value, 0.0)

    def _policy(self, weights: Array) -> LinearPolicy:
        return LinearPolicy(self._features, weights, self._settings.linear.exploration)

    def _weights_of(self, policy: Policy) -> Array:
        known = self._prior_weights.get(policy.hash)
        return weights_like(policy, self._features, self._offline) if known is None else known

    def _anchor(self, hyperparameters: Hyperparameters) -> Array:
        """Averaged logits are the priors' product, and smaller ones explore more."""
        shares = [share * self._weights_of(self._priors[name]) for name, share in hyperparameters.anchor.items()]
        return np.sum(shares, axis=0) / hyperparameters.exploration_scale

    def _target_policy(self, rows: FeatureRows) -> Array | None:
        return None if self._settings.linear.target == "control" else self.candidate().probabilities(rows.next_choices)

    def _losses(
        self, online: FeatureRows, choices: Array, anchor: Array, kl_weight: float, errors: Array, drift: Array
    ) -> Losses:
        """`errors` and `drift` are the squared TD errors of the online rows and of the pool."""
        pool, admitted = self._reweighter.pool, self._reweighter.weights > 0
        log_chances = log_softmax(choices @ self._weights)
        mean_q, kl = (
            float(np.average(np.vecdot(np.exp(log_chances), each), weights=online.counts))
            for each in (choices @ self.critic, log_chances - log_softmax(choices @ anchor))
        )
        return Losses(
            critic_loss=float(np.average(errors, weights=online.counts)),
            actor_loss=kl_weight * kl - mean_q,
            kl=kl,
            mean_q=mean_q,
            td_drift=float(np.average(drift, weights=pool.counts)),
            td_drift_admitted=float(np.average(drift, weights=pool.counts * admitted)) if admitted.any() else None,
        )

    def _squared_td_errors(self, rows: FeatureRows, terminal_values: Array) -> Array:
        discount, policy = self._settings.learner.discount, self._target_policy(rows)
        targets = bellman_targets(rows, self.critic, discount=discount, policy=policy, terminal_values=terminal_values)
        return np.square(rows.features @ self.critic - targets)
