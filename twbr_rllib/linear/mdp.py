"""A finite MDP, solved exactly."""

from dataclasses import dataclass

import numpy as np

from twbr_rllib.linear.features import TableFeatures
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.linear.ridge import Array


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """Episodes start in state 0. A policy is the probability of each action in each state, [S, K]."""

    transitions: Array  # [S, K, S]; a row of zeros ends the episode
    rewards: Array  # [S, K]
    features: TableFeatures

    def backup(self, action_values: Array, policy: Array, discount: float) -> Array:
        """The policy's Bellman operator. Shapes: [S, K] -> [S, K]."""
        return self.rewards + discount * self.transitions @ np.vecdot(policy, action_values)

    def action_values(self, policy: Array, discount: float) -> Array:
        steps = np.einsum("sk,skt->st", policy, self.transitions)
        values = np.linalg.solve(np.eye(len(steps)) - discount * steps, np.vecdot(policy, self.rewards))
        return self.rewards + discount * self.transitions @ values

    def optimal_action_values(self, discount: float) -> Array:
        """By policy iteration, which ends after finitely many steps."""
        values = self.action_values(greedy(self.rewards), discount)
        while True:
            previous, values = values, self.action_values(greedy(values), discount)
            if np.allclose(values, previous, rtol=1e-12, atol=1e-12):
                return values

    def expected_return(self, policy: Array | LinearPolicy, discount: float) -> float:
        """Discounted, and over an episode with no time limit."""
        if isinstance(policy, LinearPolicy):
            policy = policy.probabilities(policy.features.of_choices(np.arange(len(self.rewards))[:, None]))
        return float(policy[0] @ self.action_values(policy, discount)[0])

    def optimal_return(self, discount: float) -> float:
        return float(self.optimal_action_values(discount)[0].max())

    def total_variation(self, other: "FiniteMDP") -> float:
        """The paper's Δ_P: the largest 1-norm between two next-state distributions."""
        return float(np.abs(self.transitions - other.transitions).sum(axis=-1).max())

    def mismatch(self, other: "FiniteMDP") -> Array:
        """What the certificate bounds: the distance between the expected next state features, [S, K]."""
        return np.linalg.norm((self.transitions - other.transitions) @ self.features.states, axis=-1)


def greedy(action_values: Array) -> Array:
    """Shapes: [..., S, K] -> [..., S, K]. A tie goes to the first action."""
    return np.eye(action_values.shape[-1])[action_values.argmax(axis=-1)]
