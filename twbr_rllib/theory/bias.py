"""Theorem 7.1: the bias of the offline Bellman operator, and of its fixed point."""

from dataclasses import dataclass

import numpy as np

from twbr_rllib.linear.mdp import FiniteMDP, greedy
from twbr_rllib.linear.problems import leaking_chain, random_linear
from twbr_rllib.theory.finding import BOUND, COLOURS, DISCOUNT, Finding, panels, png_of

HORIZON = 1 / (1 - DISCOUNT)


@dataclass(frozen=True)
class Bias:
    shift: float  # Δ_P
    operator: float  # at the Q of norm 1 that is worst
    fixed_point: float


def measure(nominal: FiniteMDP, target: FiniteMDP) -> Bias:
    """For the policy that is optimal offline."""
    policy, change = greedy(nominal.optimal_action_values(DISCOUNT)), target.transitions - nominal.transitions
    most_moved = change.reshape(-1, len(change))[np.abs(change).sum(axis=-1).argmax()]
    worst = np.sign(most_moved)[:, None] * np.ones_like(policy)
    operator = target.backup(worst, policy, DISCOUNT) - nominal.backup(worst, policy, DISCOUNT)
    fixed_point = target.action_values(policy, DISCOUNT) - nominal.action_values(policy, DISCOUNT)
    return Bias(target.total_variation(nominal), float(np.abs(operator).max()), float(np.abs(fixed_point).max()))


def run() -> Finding:
    sizes = np.geomspace(0.001, 0.6, 200)
    random = [
        measure(random_linear(seed=seed), random_linear(size, "local", seed=seed)) for seed, size in enumerate(sizes)
    ]
    chains = [measure(leaking_chain(), leaking_chain(leak)) for leak in np.geomspace(0.001, 0.6, 12)]
    upper = [each.fixed_point / (DISCOUNT * each.shift * HORIZON**2) for each in (*random, *chains)]
    numbers = {
        "operator_over_bound": max(each.operator / (DISCOUNT * each.shift) for each in (*random, *chains)),
        "fixed_point_over_upper_bound": max(upper),
        "below_stated_lower_bound": float(
            np.mean([one.fixed_point < DISCOUNT * one.shift * HORIZON for one in random])
        ),
    }
    sentences = [
        "The operators differ by at most {operator_over_bound:.3f} of their bound, and the fixed points by at most "
        "{fixed_point_over_upper_bound:.3f} of theirs.",
        "In {below_stated_lower_bound:.0%} of 200 random MDPs the fixed points are closer than γΔ/(1-γ).",
    ]
    return Finding(numbers, [sentence.format(**numbers) for sentence in sentences], _draw(random, chains))


def _draw(random: list[Bias], chains: list[Bias]) -> bytes:
    figure, (operator, fixed_point) = panels(2)
    for axes, name in ((operator, "operator"), (fixed_point, "fixed_point")):
        for label, biases, style in (("random MDPs", random, "."), ("leaking chain", chains, "s")):
            points = [each.shift for each in biases], [getattr(each, name) for each in biases]
            axes.loglog(*points, style, color=COLOURS["twbr" if style == "." else "naive"], markersize=4, label=label)
        axes.set_xlabel("shift Δ, in the 1-norm")
    shifts = np.array([0.001, 1.3])
    operator.plot(shifts, DISCOUNT * shifts, **BOUND, label="bound γΔ")
    operator.set_ylabel("operators' gap, at the worst unit Q")
    fixed_point.plot(shifts, DISCOUNT * shifts * HORIZON**2, **BOUND, label="upper bound γΔ/(1-γ)²")
    fixed_point.plot(shifts, DISCOUNT * shifts * HORIZON, "k:", label="stated lower bound γΔ/(1-γ)")
    fixed_point.set(ylabel="fixed points' largest gap", ylim=(None, 3e5))
    return png_of(figure, "Theorem 7.1: offline backups are biased")
