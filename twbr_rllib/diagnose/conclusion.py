"""A diagnosis in sentences, and as the object that `--json` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from twbr_analysis.wording import counted, listed, number
from twbr_rllib.diagnose.comparison import LEAST_OVERLAP, Comparison
from twbr_rllib.diagnose.effects import Effect
from twbr_rllib.diagnose.shift_test import LEVEL, Verdict
from twbr_rllib.diagnose.trials import FEWEST_ROWS, FEWEST_TRIALS, SHORTEST_TRIAL
from twbr_rllib.diagnose.usability import Status

_NAMED = 5
_NOTABLY_UNSHARED = 0.25


def headline(found: Comparison) -> str:
    return f"{_verdict(found)} {_percent(found.share(Status.USABLE))} of the old data is usable."


def _verdict(found: Comparison) -> str:
    if found.dynamics_shifted:
        return "The dynamics and the reward have shifted." if found.reward_shifted else "The dynamics have shifted."
    if _is_too_short(found):
        return "Too little data to test."
    start, what = ("The reward has shifted. ", "shift of the dynamics") if found.reward_shifted else ("", "shift")
    if found.dynamics is Verdict.CANNOT_TELL:
        return f"{start}These logs cannot tell whether the dynamics have shifted."
    if found.of_dynamics.shared_share < LEAST_OVERLAP:
        return f"{start}No {what} was found where the logs overlap. Elsewhere they cannot tell."
    if found.logs.has_rewards and found.reward is Verdict.CANNOT_TELL:
        return "No shift of the dynamics was found. These logs cannot tell whether the reward has shifted."
    return f"{start}No {what} was found."


def _is_too_short(found: Comparison) -> bool:
    return min(len(found.logs.offline), len(found.of_dynamics.support.testable)) < FEWEST_ROWS


def conclude(found: Comparison, episodes: pd.DataFrame) -> dict[str, list[str]]:
    sections = {
        "The test": _test(found),
        "What differs": _differences(found, episodes),
        "What is usable": _usable(found),
        "Where the data is thin": _thin(found),
        "Warnings": iter(found.logs.warnings),
    }
    return {heading: sentences for heading, section in sections.items() if (sentences := list(section))}


def summarise(found: Comparison, episodes: pd.DataFrame) -> dict[str, Any]:
    test, reward_test = found.of_dynamics.test, found.of_reward.test if found.logs.has_rewards else None
    return {
        "shift_detected": found.dynamics_shifted or found.reward_shifted,
        "admit_rate": found.share(Status.USABLE),
        "tested": test is not None,
        "dynamics_verdict": found.dynamics.value,
        "reward_verdict": found.reward.value,
        "dynamics_shifted": found.dynamics_shifted,
        "reward_shifted": found.reward_shifted,
        "dynamics_p_value": test and test.dynamics.p_value,
        "reward_p_value": reward_test and reward_test.reward.p_value,
        "whole_episodes": test and test.whole_episodes,
        "averaged_steps": found.of_dynamics.model.span,
        "relabelled_admit_rate": float(found.rows["relabelled_weight"].mean()),
        "undecided_rate": found.share(Status.UNDECIDED),
        "unfamiliar_rate": 1 - found.of_dynamics.shared_share,
        "offline_rows": len(found.logs.offline),
        "online_rows": len(found.logs.online),
        "dimensions": [asdict(dimension) for dimension in found.dimensions],
        "effects": [asdict(effect) for effect in found.effects],
        "differing_episodes": _differing(episodes)["episode"].tolist(),
        "thin_regions": [asdict(region) for region in found.coverage.thinnest],
        "conclusion": headline(found),
        "warnings": found.logs.warnings,
    }


def _test(found: Comparison) -> Iterator[str]:
    view, test, reward_test = found.of_dynamics, found.of_dynamics.test, found.of_reward.test
    if test is None:
        testable, needed = view.support.testable, view.support.rows_needed
        counts = (
            f"{FEWEST_ROWS} rows in each log, and they have {len(found.logs.offline):,} and {len(testable):,}"
            if _is_too_short(found)
            else f"{needed:,} online rows that are like the old ones, and there are {int(testable.sum()):,}"
        )
        yield f"No test was run: it needs {counts}. That does not show that nothing has shifted."
    else:
        reward = f"{found.reward} (p = {reward_test.reward.p_value:.2g})" if reward_test else found.reward
        reward = reward if found.logs.has_rewards else "not compared, since a log has none"
        yield f"Dynamics: {found.dynamics} (p = {test.dynamics.p_value:.2g}). Reward: {reward}."
        yield (
            f"A shift is a p-value of at most {LEVEL:g}. That assumes independent online episodes, and an observation "
            "that holds the whole state."
        )
        if found.dynamics is Verdict.CANNOT_TELL and view.shared_share >= LEAST_OVERLAP:
            yield "Some online episodes differ from the old data, but too few for a verdict. More would settle it."
        if not test.whole_episodes:
            yield (
                f"Under {FEWEST_TRIALS} online episodes have {SHORTEST_TRIAL} steps or more to compare, so the rows "
                "were cut into stretches. Those are not independent: p-values may be too small, and a shift one "
                "episode's quirk."
            )
    if (span := view.model.span) > 1:
        yield f"One step's change drowns in the sensors' noise, so the dynamics were compared over {span} steps."


def _differences(found: Comparison, episodes: pd.DataFrame) -> Iterator[str]:
    if names := [dimension.name for dimension in found.dimensions if dimension.shifted]:
        yield f"{len(names):,} of {counted(len(found.dimensions), 'dimension')} shifted, largest first: {_some(names)}."
    yield from map(_in_words, found.effects[:_NAMED])
    if found.of_dynamics.model.assessor.model.has_sources:
        yield "The old episodes do not all behave alike, so each was compared with the target by itself."
    differing = _differing(episodes)
    if len(differing) == len(episodes):
        yield "Most rows differ in every old episode."
    elif len(differing):
        places = zip(differing["file"], differing["first_row"], strict=True)
        starts = [f"{Path(file).name} row {row:,}" for file, row in places]
        yield f"Most rows differ in {len(starts):,} of {len(episodes):,} old episodes, which begin at {_some(starts)}."


def _in_words(effect: Effect) -> str:
    if effect.cause is None:
        return (
            f"At the same observation and action, each step now adds {number(effect.estimate)} to `{effect.column}` "
            f"({number(effect.low)} to {number(effect.high)})."
        )
    moved = "its own change" if effect.cause == effect.column else f"`{effect.column}`"
    return (
        f"The effect of `{effect.cause}` on {moved} is {effect.estimate:z.2f} times what it was "
        f"({effect.low:z.2f} to {effect.high:z.2f})."
    )


def _differing(episodes: pd.DataFrame) -> pd.DataFrame:
    return episodes[episodes["differing_share"] > 0.5]


def _usable(found: Comparison) -> Iterator[str]:
    shares = [f"{status} {_percent(share)}" for status in Status if (share := found.share(status))]
    yield f"Of {len(found.rows):,} old rows: {', '.join(shares)}."
    if found.dynamics_shifted and found.share(Status.USABLE):
        threshold = found.settings.replay.threshold
        yield f"A usable row may have shifted too, but by less than `replay.threshold` ({threshold:g})."
    if found.reward_shifted:
        relabelled = _percent(found.rows["relabelled_weight"].mean())
        yield f"With rewards corrected from the online data (`replay.reward: relabel`), {relabelled} would be usable."


def _thin(found: Comparison) -> Iterator[str]:
    for region in found.coverage.thinnest[:3]:
        yield (
            f"Where {region.column} is from {number(region.low)} to {number(region.high)}, "
            f"{_percent(region.undecided_share)} of the old rows are undecided. The online data has "
            f"{counted(region.online_rows, 'row')} there."
        )
    if not found.dynamics_shifted and (unshared := 1 - found.of_dynamics.shared_share) >= _NOTABLY_UNSHARED:
        yield (
            f"{_percent(unshared)} of the online rows are unlike the old data, so a shift may be hidden there. "
            "Episodes of the old policy on the target would tell more."
        )


def _some(items: Sequence[str]) -> str:
    return listed([*items[:_NAMED], f"{len(items) - _NAMED:,} more"] if len(items) > _NAMED else items)


def _percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
