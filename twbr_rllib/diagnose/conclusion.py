"""A diagnosis in sentences, and as the object that `--json` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from twbr_analysis.wording import counted, listed, number
from twbr_rllib.diagnose.comparison import Comparison
from twbr_rllib.diagnose.effects import Effect
from twbr_rllib.diagnose.shift_test import LEVEL, Finding
from twbr_rllib.diagnose.trials import FEWEST_TRIALS, SHORTEST_TRIAL
from twbr_rllib.diagnose.usability import Status

_NAMED = 5
_NOTABLY_UNFAMILIAR = 0.25
_CLEAR_SHARE = 0.9  # another policy alone has come near it, on a system with contacts
_HEADLINES = {
    (True, True): "The dynamics and the reward have shifted.",
    (True, False): "The dynamics have shifted.",
    (False, True): "The reward has shifted. No shift of the dynamics was found.",
    (False, False): "No shift was found.",
}


def headline(found: Comparison) -> str:
    verdict = _HEADLINES[found.dynamics_shifted, found.reward_shifted] if found.test else "Too little data to test."
    if found.test and not found.dynamics_shifted and found.unfamiliar_share > 0.5:
        verdict = f"{verdict[:-1]}, but most online rows are unlike the old data, so one may be hidden."
    return f"{verdict} {_percent(found.share(Status.USABLE))} of the old data is usable."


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
    test = found.test
    return {
        "shift_detected": found.dynamics_shifted or found.reward_shifted,
        "admit_rate": found.share(Status.USABLE),
        "tested": test is not None,
        "dynamics_shifted": found.dynamics_shifted,
        "reward_shifted": found.reward_shifted,
        "dynamics_p_value": test and test.dynamics.p_value,
        "reward_p_value": test and test.reward.p_value,
        "whole_episodes": test and test.trials.whole_episodes,
        "relabelled_admit_rate": float(found.rows["relabelled_weight"].mean()),
        "undecided_rate": found.share(Status.UNDECIDED),
        "unfamiliar_rate": found.unfamiliar_share,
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
    if found.test is None:
        yield f"No test was run: {found.why_untested}. That does not show that nothing has shifted."
        return
    yield f"Dynamics: {_verdict(found.test.dynamics)}. Reward: {_verdict(found.test.reward)}."
    yield (
        f"A shift is a p-value of at most {LEVEL:g}. That assumes independent online episodes, an observation that "
        "holds the whole state, and a model of the old data whose error its networks' disagreement covers."
    )
    if found.dynamics_shifted and (share := found.test.dynamics.shares.mean()) < _CLEAR_SHARE:
        yield (
            f"Only {share:.0%} of the model's misses were confirmed. On a system with contacts, a very different "
            "policy can do that with no shift. If the policy differs, check with episodes of the old one."
        )
    if not found.test.trials.whole_episodes:
        yield (
            f"The online data has under {FEWEST_TRIALS} episodes of {SHORTEST_TRIAL} steps or more, so it was cut into "
            "stretches. Those are not independent: p-values may be too small, and a shift one episode's quirk."
        )


def _verdict(finding: Finding) -> str:
    return f"{'shifted' if finding.shifted else 'no shift found'} (p = {finding.p_value:.2g})"


def _differences(found: Comparison, episodes: pd.DataFrame) -> Iterator[str]:
    if names := [dimension.name for dimension in found.dimensions if dimension.shifted]:
        yield f"{len(names):,} of {counted(len(found.dimensions), 'dimension')} shifted, largest first: {_some(names)}."
    yield from map(_in_words, found.effects[:_NAMED])
    if found.has_sources:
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
    if found.unfamiliar_share >= _NOTABLY_UNFAMILIAR:
        yield (
            f"{_percent(found.unfamiliar_share)} of the online rows are unlike the old data, and only a large shift "
            "would show there. Episodes of the old policy on the target would tell more."
        )


def _some(items: Sequence[str]) -> str:
    return listed([*items[:_NAMED], f"{len(items) - _NAMED:,} more"] if len(items) > _NAMED else items)


def _percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
