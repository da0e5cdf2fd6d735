"""Cheap reasons to skip a gate (section 10 of the paper). Nothing here can pass a candidate."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from twbr_rllib.control.messages import Outcome
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.settings.gate import ScreenSettings, Slack, lowered


def critics_object(settings: ScreenSettings, predicted_gains: Sequence[float]) -> bool:
    return bool(np.quantile(predicted_gains, settings.quantile) < 0)


def rollouts_object(settings: ScreenSettings, epsilon: Slack, choice: PriorChoice, rollouts: Sequence[Outcome]) -> bool:
    """The candidate starts worse than the best prior does, by more than that part of an episode's share of epsilon."""
    best = choice.records[choice.leader]
    slack = (best.mean - lowered(best.mean, epsilon)) * settings.length
    prior_start = fmean(outcome.early_return for outcome in best.outcomes)
    return fmean(rollout.episode_return for rollout in rollouts) < prior_start - slack
