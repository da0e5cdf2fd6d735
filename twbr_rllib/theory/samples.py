"""Many seeds' datasets at once. A finite MDP has few different rows, so a dataset is a count of each."""

from dataclasses import dataclass

import numpy as np

from twbr_rllib.linear.certificate import fit_model, mismatch_bound, transfer_weights
from twbr_rllib.linear.fitted import fit_critic
from twbr_rllib.linear.mdp import FiniteMDP
from twbr_rllib.linear.ridge import Array
from twbr_rllib.linear.rows import FeatureRows
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.settings.transfer import WeightSettings
from twbr_rllib.theory.finding import DISCOUNT

SCALED = LinearSettings(enabled=True)


def expected_rows(mdp: FiniteMDP) -> FeatureRows:
    """Every (state, action, next state), counted by its chance: one exact row for each pair, in all."""
    state, action, following = np.indices(mdp.transitions.shape).reshape(3, -1)
    pairs, states = mdp.features.pairs, mdp.features.states
    rewards, chances = mdp.rewards[state, action], mdp.transitions.ravel()
    return FeatureRows(pairs[state, action], rewards, pairs[following], states[following], chances)


def draw(mdp: FiniteMDP, size: int, seeds: int, rng: np.random.Generator) -> FeatureRows:
    """For each seed, `size` rows whose states and actions are uniform."""
    rows = expected_rows(mdp)
    return rows.counted(rng.multinomial(size, rows.counts / rows.counts.sum(), seeds).astype(np.float64))


@dataclass(frozen=True)
class Samples:
    """Both systems share their rewards and features, so their rows differ only in the counts."""

    target: FiniteMDP
    online: FeatureRows
    offline: FeatureRows

    def twbr_weights(self, threshold: float) -> Array:
        online, offline = fit_model(self.online, SCALED), fit_model(self.offline, SCALED)
        mismatch = mismatch_bound(online, offline, self.offline.features, SCALED)
        return transfer_weights(mismatch, WeightSettings(type="hard"), threshold=threshold)

    def action_values(self, weights: Array | float) -> Array:
        """[seeds, S, K], by fitted iteration for control. Weights of 0 are online-only, and of 1 naive replay."""
        rows = self.online.counted(self.online.counts + weights * self.offline.counts)
        critics = fit_critic(rows, discount=DISCOUNT, ridge=SCALED.critic_ridge)
        return np.einsum("skd,nd->nsk", self.target.features.pairs, critics)

    def errors(self, weights: Array | float) -> Array:
        return self.action_values(weights) - self.target.optimal_action_values(DISCOUNT)
