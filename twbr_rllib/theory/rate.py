"""Theorem 7.2: TWBR's error falls as 1/√N, up to a bias that the threshold sets."""

import numpy as np
from matplotlib.axes import Axes

from twbr_rllib.linear.problems import random_linear
from twbr_rllib.linear.ridge import Array
from twbr_rllib.theory.coverage import needed_scales
from twbr_rllib.theory.finding import (
    BOUND,
    COLOURS,
    DELTA,
    DISCOUNT,
    Finding,
    log_log_slope,
    panels,
    png_of,
)
from twbr_rllib.theory.samples import SCALED, Samples, draw

SHIFT, PAIRS, OFFLINE_ROWS, ONLINE_ROWS, THRESHOLD = 0.8, 15, 20_000, 1000, 0.5
SIZES = (300, 1000, 3000, 10_000, 30_000, 100_000)
THRESHOLDS = np.linspace(0.05, 1.25, 25)
_SEEDS_AN_MDP = 20


def local_shifts(online_rows: int, seeds: int) -> list[Samples]:
    """Random MDPs with one-hot features, of whose 15 pairs 3 are shifted. Each serves 20 of the seeds."""
    rng, samples = np.random.default_rng(online_rows), []
    for number in range(seeds // _SEEDS_AN_MDP):
        nominal, target = random_linear(seed=number), random_linear(SHIFT, "local", seed=number)
        online, offline = draw(target, online_rows, _SEEDS_AN_MDP, rng), draw(nominal, OFFLINE_ROWS, _SEEDS_AN_MDP, rng)
        samples.append(Samples(target, online, offline))
    return samples


def critic_errors(online_rows: int, seeds: int) -> dict[str, float]:
    """Each method's root mean square error of Q*, over pairs and seeds."""
    errors = [
        [one.errors(weights) for weights in (one.twbr_weights(THRESHOLD), 0.0, 1.0)]
        for one in local_shifts(online_rows, seeds)
    ]
    sizes = np.sqrt(np.square(errors).mean(axis=(0, 2, 3, 4)))
    return dict(zip(("twbr", "online_only", "naive"), sizes.tolist(), strict=True))


def bias_and_spread(thresholds: Array, seeds: int) -> tuple[Array, Array]:
    """At each threshold. Their squares sum to the mean square error."""
    samples = local_shifts(ONLINE_ROWS, seeds)
    errors = np.array([[one.errors(one.twbr_weights(threshold)) for one in samples] for threshold in thresholds])
    return np.sqrt(np.square(errors.mean(axis=2)).mean(axis=(1, 2, 3))), np.sqrt(
        errors.var(axis=2).mean(axis=(1, 2, 3))
    )


def run() -> Finding:
    needed = {rows: needed_scales(runs=1000, steps=1000, offline_rows=rows) for rows in (OFFLINE_ROWS, 1_000_000)}
    covered = {
        rows: [float(np.mean(one <= scale)) for scale in (1, SCALED.radius_scale)] for rows, one in needed.items()
    }
    by_size = [critic_errors(size, seeds=200) for size in SIZES]
    curves = {method: [errors[method] for errors in by_size] for method in by_size[0]}
    (bias, spread), errors = bias_and_spread(THRESHOLDS, seeds=200), by_size[SIZES.index(ONLINE_ROWS)]
    best = int(np.hypot(bias, spread).argmin())
    numbers = {
        "coverage_certified_and_scaled": covered,
        "slope": log_log_slope(SIZES, curves["twbr"]),
        "errors": errors,
        "over_online_only": errors["twbr"] / errors["online_only"],
        "over_naive": errors["twbr"] / errors["naive"],
        "thresholds": THRESHOLDS[[0, best, -1]].tolist(),
        "bias": bias[[0, best, -1]].tolist(),
        "spread": spread[[0, best, -1]].tolist(),
    }
    sentences = [
        *(
            f"With {rows:,} offline rows, the certified radius covers all pairs at all 1,000 steps in {whole:.1%} of "
            f"1,000 runs, and a twentieth of it in {scaled:.1%}."
            for rows, (whole, scaled) in covered.items()
        ),
        "From 300 to 100,000 online rows, TWBR's critic error has a log-log slope of {slope:.3f}.",
        "At 1,000 online rows and over 200 seeds it is {errors[twbr]:.4f}: {over_online_only:.3f} times online-only's, "
        "and {over_naive:.3f} times naive replay's.",
        "At thresholds of {thresholds[0]:.2f}, {thresholds[1]:.2f} (the best) and {thresholds[2]:.2f}, the bias is "
        "{bias[0]:.3f}, {bias[1]:.3f} and {bias[2]:.3f}, and the spread {spread[0]:.3f}, {spread[1]:.3f} and "
        "{spread[2]:.3f}.",
    ]
    figure, axes = panels(3)
    _draw_coverage(axes[0], needed)
    _draw_rate(axes[1], curves)
    _draw_trade(axes[2], bias, spread)
    png = png_of(figure, "Theorem 7.2: the error falls as 1/√N, and the threshold caps the bias")
    return Finding(numbers, [sentence.format(**numbers) for sentence in sentences], png)


def _draw_coverage(axes: Axes, needed: dict[int, Array]) -> None:
    scales = np.geomspace(0.01, 1, 200)
    for (rows, one), colour in zip(needed.items(), ("twbr", "other"), strict=True):
        axes.semilogx(scales, (one <= scales[:, None]).mean(axis=1), color=COLOURS[colour], label=f"{rows:,} offline")
    axes.axhline(1 - DELTA, **BOUND, label="1 - δ, promised at 1")
    axes.axvline(SCALED.radius_scale, color=COLOURS["online_only"], linewidth=1, label="scaled mode")
    axes.set(xlabel="share of the certified radius", ylabel="runs in which U always covers")


def _draw_rate(axes: Axes, curves: dict[str, list[float]]) -> None:
    for method, errors in curves.items():
        axes.loglog(SIZES, errors, "o-", color=COLOURS[method], markersize=4, label=method)
    axes.plot(SIZES, PAIRS / (1 - DISCOUNT) ** 2 / np.sqrt(SIZES), **BOUND, label="bound's term d/((1-γ)²√N)")
    axes.set(xlabel="online rows N", ylabel="critic's RMS error", ylim=(None, 3e4))


def _draw_trade(axes: Axes, bias: Array, spread: Array) -> None:
    axes.semilogy(THRESHOLDS, np.hypot(bias, spread), color=COLOURS["twbr"], linewidth=3, label="RMS error")
    axes.plot(THRESHOLDS, bias, color=COLOURS["naive"], label="bias")
    axes.plot(THRESHOLDS, spread, color=COLOURS["online_only"], label="standard deviation")
    axes.plot(THRESHOLDS, THRESHOLDS / (1 - DISCOUNT) ** 2, **BOUND, label="bound's term τ/(1-γ)²")
    axes.set(xlabel="threshold τ, at N = 1,000", ylabel="critic's error", ylim=(None, 3e4))
