"""Cheap reasons to skip a gate (section 10 of the paper). Nothing here can pass a candidate."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from twbr_rllib.control.messages import Outcome
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.settings.gate import ScreenSettings, Slack, lowered


def critics_reject(settings: ScreenSettings, predicted_gains: Sequence[float]) -> bool:
    return bool(np.quantile(predicted_gains, settings.quantile) < 0)


def rollouts_reject(settings: ScreenSettings, epsilon: Slack, choice: PriorChoice, rollouts: Sequence[Outcome]) -> bool:
    """The candidate fails where the best prior never has, or starts worse by more than that part of epsilon."""
    best = choice.records[choice.leader]
    if choice.yardstick.failure_rate == 0 and any(rollout.failed for rollout in rollouts):
        return True
    slack = (best.mean - lowered(best.mean, epsilon)) * settings.length
    is_worse = fmean(rollout.episode_return for rollout in rollouts) < _usual_start(choice) - slack
    return is_worse and len(rollouts) >= settings.episodes


def as_a_whole_episode(rollout: Outcome, choice: PriorChoice, horizon: int) -> Outcome:
    """For the account. A truncated rollout earns nothing, and owes what it lost against the best prior's start."""
    if rollout.failed:
        return rollout
    loss = max(0.0, _usual_start(choice) - rollout.episode_return)
    return replace(rollout, episode_return=choice.floor - loss, length=horizon)


def _usual_start(choice: PriorChoice) -> float:
    return fmean(outcome.early_return for outcome in choice.records[choice.leader].outcomes)
