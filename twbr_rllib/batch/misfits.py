"""Saying what went wrong with a log that is no planned episode."""

from collections.abc import Iterator

import numpy as np

from twbr_rllib.batch.matching import HEAD, LogMatch
from twbr_rllib.batch.wording import counted
from twbr_rllib.policies.modes import action_mode

_CLOSE = 0.03  # of half the action range
_MOST_LAG = 3


def explain(replay: LogMatch, numbers: list[int]) -> str:
    """Tries the usual mistakes on these planned episodes, and gives the one that explains the log best."""
    guesses = [*_as_planned(replay, numbers), *_other_policies(replay, numbers), *_lags(replay, numbers)]
    miss, cause = min(guesses, key=lambda guess: guess[0])
    if miss <= _CLOSE:
        return cause
    return (
        "its actions come from no policy of this folder with a planned episode's noise. Check the policy file, the "
        "noise file, the order and units of the columns, and that numbers have four digits or more."
    )


def _as_planned(replay: LogMatch, numbers: list[int]) -> Iterator[tuple[float, str]]:
    number = min(numbers, key=replay.head_miss)
    cause = (
        f"it starts as episode {number}, but its action at step {replay.first_stray(number)}, counted from 0, is not "
        "the policy's. If a row was lost or someone took over, delete its rows from there on, to count it as aborted."
    )
    yield replay.head_miss(number), cause


def _other_policies(replay: LogMatch, numbers: list[int]) -> Iterator[tuple[float, str]]:
    matcher, head, label = replay.matcher, replay.inputs[:HEAD], replay.matcher.ledger.label
    planned = [matcher.planned[number] for number in numbers]
    for known, policy in matcher.policies.items():
        is_stochastic = action_mode(policy) == "stochastic"
        cause = (
            f"it was played by {label(known)} with zeros for noise, which makes it another policy. Feed it its noise."
            if is_stochastic
            else f"it was played by the wrong policy: {label(known)} is not in this round's plan."
        )
        if is_stochastic or all(request.policy_hash != known for _, request in planned):
            yield replay.miss(matcher.actions(known, head, np.zeros_like(replay.log.rows.actions))), cause
        for slot, request in planned if is_stochastic else ():
            if request.policy_hash != known:
                yield (
                    replay.miss(matcher.actions(known, head, matcher.noise(slot))),
                    f"it was played by the wrong policy: it has the noise of episode {slot.number}, which is planned "
                    f"for {label(request.policy_hash)}, but its actions are those of {label(known)}.",
                )


def _lags(replay: LogMatch, numbers: list[int]) -> Iterator[tuple[float, str]]:
    matcher, head = replay.matcher, replay.inputs[:HEAD]
    for lag in range(1, min(_MOST_LAG + 1, len(head) // 2)):
        steps, rule = counted(lag, "step"), "Each row needs an observation, and the action that was computed from it."
        for slot, request in map(matcher.planned.__getitem__, numbers):
            noise, name = matcher.noise(slot), f"it is episode {slot.number}"
            for observations, draws, skipped, cause in (
                (head[:-lag], noise, lag, f"{name} with an action lag: each action is logged {steps} late. {rule}"),
                (head[:-lag], noise[lag:], lag, f"{name} with an action lag: the policy saw {steps} back. {rule}"),
                (head[lag:], noise[lag:], 0, f"{name}, but each action is logged {steps} early. {rule}"),
                (head[:-lag], noise[lag:], 0, f"{name}, but its noise or its log starts {steps} in. Start both at 0."),
            ):
                yield replay.miss(matcher.actions(request.policy_hash, observations, draws), skipped), cause
