"""Statistics over several conditions, after Agarwal et al. (2021). Each condition weighs the same."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from twbr_analysis.estimates import TAIL, Estimate

Array = NDArray[np.float64]

RESAMPLES = 2000
FEWEST_SEEDS, FEWEST_RUNS = 3, 10  # in every condition, and in all. With fewer, the bootstrap covers under 90%.


def interquartile_mean(conditions: Sequence[Array]) -> Estimate:
    """The mean of the middle half of the scores. A run that straddles a quartile counts in part."""
    scores = np.concatenate(conditions)
    order = np.argsort(scores)
    weights = _weights(conditions)[:, order]
    ends = np.cumsum(weights, axis=1)
    inside = ends.clip(0.25, 0.75) - (ends - weights).clip(0.25, 0.75)
    return _summarise(2 * inside @ scores[order])


def performance_profile(conditions: Sequence[Array], levels: Array) -> list[Estimate]:
    """For each level, the share of runs that score above it."""
    shares = _weights(conditions) @ (np.concatenate(conditions)[:, None] > levels)
    return [_summarise(share) for share in shares.T]


def probability_of_improvement(conditions: Sequence[tuple[Array, Array]]) -> Estimate:
    """The chance that a run of ours beats a run of theirs in the same condition. A tie counts half.

    Its variance is at most p(1 - p) / n, with n the seeds of the smaller side, so Wilson's interval applies. A
    bootstrap would claim certainty whenever a few seeds all win.
    """
    chance = float(np.mean([(1 + np.sign(ours[:, None] - theirs).mean()) / 2 for ours, theirs in conditions]))
    seeds = np.array([min(len(ours), len(theirs)) for ours, theirs in conditions])
    if seeds.min() < 2:
        return Estimate(chance)
    spread = float(ndtri(TAIL) ** 2 * (1 / seeds).sum()) / len(seeds) ** 2
    reach = (spread * chance * (1 - chance) + spread**2 / 4) ** 0.5
    lower, upper = ((chance + spread / 2 + side * reach) / (1 + spread) for side in (-1, 1))
    return Estimate(chance, min(lower, chance), max(upper, chance)).within(0, 1)


def _weights(conditions: Sequence[Array]) -> Array:
    """Each run's weight: in the sample, and then in each stratified resample. Shape: [1 + resamples, runs].

    A resample draws n - 1 of a condition's n runs. Drawing n would shrink the variance by (n - 1) / n.
    """
    sizes = [len(scores) for scores in conditions]
    random = np.random.default_rng(0)
    weights = np.concatenate([np.full((1, size), 1 / size) for size in sizes], axis=1)
    if min(sizes) >= FEWEST_SEEDS and sum(sizes) >= FEWEST_RUNS:
        draws = [random.multinomial(size - 1, [1 / size] * size, RESAMPLES) / (size - 1) for size in sizes]
        weights = np.concatenate([weights, np.concatenate(draws, axis=1)])
    return weights / len(sizes)


def _summarise(statistics: Array) -> Estimate:
    sample, resamples = float(statistics[0]), statistics[1:]
    if not len(resamples):
        return Estimate(sample)
    lower, upper = np.quantile(resamples, [TAIL, 1 - TAIL]).tolist()
    return Estimate(sample, min(lower, sample), max(upper, sample))
