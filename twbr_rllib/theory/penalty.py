"""Theorem 7.4: naive replay pays for the shift, however much offline data it has."""

import numpy as np

from twbr_rllib.linear.mdp import FiniteMDP, greedy
from twbr_rllib.linear.problems import counterexample, leaking_chain
from twbr_rllib.linear.ridge import Array
from twbr_rllib.theory.finding import BOUND, COLOURS, DISCOUNT, Finding, log_log_slope, panels, png_of
from twbr_rllib.theory.samples import Samples, draw

MARGIN, ONLINE_ROWS, THRESHOLD = 0.05, 6000, 0.1
LEAKS, SHARES = (0.1, 0.2, 0.3, 0.4), (0.95, 0.99, 0.999)
_CHAIN_LEAK = 1e-4
_HORIZONS = np.geomspace(3, 300, 9)


def strict_losses(leak: float, share: float, seeds: int) -> dict[str, float]:
    """The mean return that each method's greedy policy loses, with this share of all rows offline."""
    rng, nominal, target = np.random.default_rng(0), counterexample(margin=MARGIN), counterexample(leak, margin=MARGIN)
    offline = draw(nominal, round(ONLINE_ROWS * share / (1 - share)), seeds, rng)
    samples = Samples(target, draw(target, ONLINE_ROWS, seeds, rng), offline)
    weights: dict[str, Array | float] = {"naive": 1.0, "twbr": samples.twbr_weights(THRESHOLD)}
    return {method: _mean_loss(target, samples.action_values(one), DISCOUNT) for method, one in weights.items()}


def predicted_loss(leak: float) -> float:
    return DISCOUNT * leak / (1 - DISCOUNT)


def horizon_losses(nominal: FiniteMDP, target: FiniteMDP) -> list[float]:
    """With unlimited offline data, naive replay finds the offline optimum."""
    return [
        _mean_loss(target, nominal.optimal_action_values(discount)[None], discount) for discount in 1 - 1 / _HORIZONS
    ]


def _mean_loss(target: FiniteMDP, action_values: Array, discount: float) -> float:
    returns = [target.expected_return(policy, discount) for policy in greedy(action_values)]
    return target.optimal_return(discount) - float(np.mean(returns))


def run() -> Finding:
    losses = {share: [strict_losses(leak, share, seeds=200) for leak in LEAKS] for share in SHARES}
    ratios = [
        one["naive"] / predicted_loss(leak) for row in losses.values() for one, leak in zip(row, LEAKS, strict=True)
    ]
    chain = horizon_losses(leaking_chain(margin=1e-6), leaking_chain(_CHAIN_LEAK, margin=1e-6))
    decision = horizon_losses(counterexample(margin=MARGIN), counterexample(_CHAIN_LEAK, margin=MARGIN))
    numbers = {
        "naive_over_predicted": [min(ratios), max(ratios)],
        "largest_twbr_loss": max(abs(one["twbr"]) for row in losses.values() for one in row),
        "horizon_slope_chain": log_log_slope(_HORIZONS, chain),
        "horizon_slope_counterexample": log_log_slope(_HORIZONS, decision),
    }
    sentences = [
        "For η from 0.1 to 0.4 and offline shares from 0.95 to 0.999, over 200 seeds, naive replay loses "
        "{naive_over_predicted[0]:.3f} to {naive_over_predicted[1]:.3f} times γη/(1-γ). TWBR loses at most "
        "{largest_twbr_loss:.3f}.",
        "Against the horizon, the loss has a log-log slope of {horizon_slope_chain:.2f} on the leaking chain, and "
        "{horizon_slope_counterexample:.2f} on the counterexample.",
    ]
    return Finding(numbers, [sentence.format(**numbers) for sentence in sentences], _draw(losses, chain, decision))


def _draw(losses: dict[float, list[dict[str, float]]], chain: list[float], decision: list[float]) -> bytes:
    figure, (strict, horizon) = panels(2)
    for (share, row), marker, size in zip(losses.items(), "os+", (13, 7, 6), strict=True):
        naive = [one["naive"] for one in row]
        strict.plot(
            LEAKS, naive, marker, color=COLOURS["naive"], ms=size, mfc="none", label=f"naive, {share:.1%} offline"
        )
    worst = [max(row[column]["twbr"] for row in losses.values()) for column in range(len(LEAKS))]
    strict.plot(LEAKS, worst, "o-", color=COLOURS["twbr"], label="twbr, at its worst share")
    strict.plot(LEAKS, [predicted_loss(leak) for leak in LEAKS], **BOUND, label="γη/(1-γ)")
    strict.set(xlabel="shift η, on the strict variant", ylabel="return lost", ylim=(-0.2, 5.2))
    horizon.loglog(_HORIZONS, chain, "s", color=COLOURS["naive"], label="leaking chain")
    horizon.plot(_HORIZONS, decision, "o", color=COLOURS["other"], label="counterexample")
    horizon.plot(_HORIZONS, _CHAIN_LEAK * (_HORIZONS - 1) * _HORIZONS, **BOUND, label="γη/(1-γ)²")
    horizon.set(xlabel="horizon 1/(1-γ), at η = 0.0001", ylabel="return lost, with unlimited data")
    return png_of(figure, "Theorem 7.4: more offline data does not cure naive replay")
