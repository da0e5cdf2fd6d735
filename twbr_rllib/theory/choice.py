"""Theorem 7.5: the episodes that the controller needs to choose between two priors."""

import math
from statistics import fmean

import numpy as np

from twbr_rllib.bounds.student import STUDENT
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.settings.control import ControlSettings, PriorChoiceSettings
from twbr_rllib.theory.finding import BOUND, COLOURS, DELTA, Finding, log_log_slope, panels, png_of

MARGINS = (0.1, 0.2, 0.4, 0.8)  # in standard deviations of a return
_CASES = {"priors a margin apart": 1.0, "equal priors": 0.0}
_RUNS = 200


def fixed_episodes(margin: float, *, deviation: float, delta: float) -> int:
    """With this many of each prior, the better mean is the better prior's, but for a chance of delta."""
    return math.ceil(4 * deviation**2 * math.log(1 / delta) / margin**2)


def fewest_episodes(margin: float) -> float:
    """Of each prior, on average, for any test to tell a lead of one margin from a lag of one (Wald's bound)."""
    return (1 - 2 * DELTA) * math.log((1 - DELTA) / DELTA) / margin**2


def choose(gap: float, margin: float, rng: np.random.Generator) -> tuple[float, bool]:
    """The episodes of each prior, whose returns are normal, and whether the first was chosen."""
    means = {"first": gap, "second": 0.0}
    settings = ControlSettings(prior_choice=PriorChoiceSettings(margin=margin, episodes=4))
    choice = PriorChoice(settings, STUDENT, means, DELTA)
    while not (choice.records["first"].outcomes and choice.is_settled_on(choice.leader)):
        for name, record in choice.records.items():
            record.add(
                [Outcome(value, 1) for value in rng.normal(means[name], 1, record.episodes_to_next_look).tolist()]
            )
    return len(choice.records["first"].outcomes), choice.leader == "first"


def run() -> Finding:
    rng = np.random.default_rng(0)
    results = {
        case: [[choose(share * margin, margin, rng) for _ in range(_RUNS)] for margin in MARGINS]
        for case, share in _CASES.items()
    }
    episodes = {case: [fmean(count for count, _ in runs) for runs in rows] for case, rows in results.items()}
    apart, fixed = episodes["priors a margin apart"], [fixed_episodes(one, deviation=1, delta=DELTA) for one in MARGINS]
    numbers = {
        "wrong_choices": max(fmean(not right for _, right in runs) for runs in results["priors a margin apart"]),
        "slope": log_log_slope(MARGINS, apart),
        "over_fixed_sample": sorted(np.divide(apart, fixed).tolist())[:: len(MARGINS) - 1],
    }
    sentence = (
        "With priors a margin apart, the episodes have a log-log slope of {slope:.2f} against the margin, and are "
        "{over_fixed_sample[0]:.2f} to {over_fixed_sample[1]:.2f} times 4σ²·ln(1/δ)/margin². At the worst margin, "
        "{wrong_choices:.1%} of 200 choices are wrong."
    )
    figure, [axes] = panels(1)
    figure.set_figwidth(6)
    for (case, counts), colour in zip(episodes.items(), ("twbr", "other"), strict=True):
        axes.loglog(MARGINS, counts, "o-", color=COLOURS[colour], label=case)
    axes.plot(MARGINS, fixed, **BOUND, label="enough if σ is known: 4σ²·ln(1/δ)/margin²")
    axes.plot(MARGINS, [fewest_episodes(margin) for margin in MARGINS], "k:", label="lower bound for any test")
    axes.set(xlabel="margin, in standard deviations σ of a return", ylabel="mean episodes of each prior")
    axes.set_xticks(MARGINS, map(str, MARGINS))
    axes.set_xticks([], minor=True)
    axes.set_ylim(top=3e4)
    return Finding(
        numbers, [sentence.format(**numbers)], png_of(figure, "Theorem 7.5: choosing a prior costs 1/margin²")
    )
