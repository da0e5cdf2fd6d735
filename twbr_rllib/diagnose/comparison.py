"""Everything that two logs show about each other."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from twbr_rllib.data.boundaries import episode_lengths
from twbr_rllib.diagnose.averaging import averaged
from twbr_rllib.diagnose.coverage import Coverage, coverage_of
from twbr_rllib.diagnose.effects import Effect, changed_effects
from twbr_rllib.diagnose.logs import Logs
from twbr_rllib.diagnose.modelling import REWARD, STATE, Model, Modeller
from twbr_rllib.diagnose.shift_test import ShiftTest, Verdict, run_shift_test
from twbr_rllib.diagnose.support import Support
from twbr_rllib.diagnose.usability import Gaps, Status, score_rows, weigh
from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.ensemble import rms
from twbr_rllib.mismatch.protocol import EstimateError
from twbr_rllib.mismatch.weights import recent_rows, remembered
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_TESTED_ROWS = 50_000
LEAST_OVERLAP = 0.5  # the share of new rows that both logs must support, for the test to speak for the whole


@dataclass(frozen=True)
class Dimension:
    name: str
    gap: float  # in standard deviations of its change in a step
    gap_in_units: float
    shifted: bool
    p_value: float | None


@dataclass(frozen=True)
class View:
    """The two logs, as one model sees them."""

    model: Model
    support: Support
    test: ShiftTest | None
    rows: pd.DataFrame
    dimension_gaps: NDArray[np.float32]

    @property
    def shared_share(self) -> float:
        return float(self.support.shared.float().mean())


@dataclass(frozen=True)
class Comparison:
    logs: Logs
    settings: RunSettings
    of_dynamics: View
    of_reward: View
    dynamics: Verdict
    reward: Verdict  # of logs without rewards, nothing can be told
    rows: pd.DataFrame  # one for each offline row
    dimensions: list[Dimension]  # the shifted ones first, and then by gap
    effects: list[Effect]  # empty unless the dynamics have shifted
    coverage: Coverage

    @property
    def dynamics_shifted(self) -> bool:
        return self.dynamics is Verdict.SHIFTED

    @property
    def reward_shifted(self) -> bool:
        return self.reward is Verdict.SHIFTED

    def share(self, status: Status) -> float:
        return float((self.rows["status"] == status).mean())


def compare(logs: Logs, settings: RunSettings, cache_dir: Path, show: ShowProgress) -> Comparison:
    online = logs.online[-remembered(len(logs.online), settings.mismatch) :]
    try:
        first, second = Modeller(settings, cache_dir, show).models(logs.offline, has_rewards=logs.has_rewards)
        of_dynamics = _view(first, logs.offline, online, settings, show)
        of_reward = of_dynamics if second is first else _view(second, logs.offline, online, settings, show)
    except EstimateError as error:
        raise InputError(f"The logs cannot be compared: {error}. Check that both use the same units.") from error
    test, reward_test = of_dynamics.test, of_reward.test
    dynamics = test.verdict(test.dynamics) if test else Verdict.CANNOT_TELL
    reward = reward_test.verdict(reward_test.reward) if reward_test and logs.has_rewards else Verdict.CANNOT_TELL
    replay = settings.replay if logs.has_rewards else settings.replay.model_copy(update={"reward": "trust"})
    rows = of_reward.rows.assign(gap=of_dynamics.rows["gap"], spread=of_dynamics.rows["spread"])
    rows = rows.join(weigh(_gaps(of_dynamics, STATE, dynamics), _gaps(of_reward, REWARD, reward), replay))
    if not logs.has_rewards:
        rows[["reward_gap", "reward_spread", "relabelled_reward"]] = np.float32("nan")
        rows["relabelled_weight"] = rows["weight"]
    lengths = episode_lengths(logs.offline)
    rows.insert(0, "episode", np.arange(len(lengths)).repeat(lengths))
    return Comparison(
        logs=logs,
        settings=settings,
        of_dynamics=of_dynamics,
        of_reward=of_reward,
        dynamics=dynamics,
        reward=reward,
        rows=rows,
        dimensions=_dimensions(logs, of_dynamics),
        effects=_effects(logs, online, of_dynamics) if dynamics is Verdict.SHIFTED else [],
        coverage=coverage_of(logs, (rows["status"] == Status.UNDECIDED).to_numpy()),
    )


def _view(model: Model, offline: Transitions, online: Transitions, settings: RunSettings, show: ShowProgress) -> View:
    assessor, tested = model.assessor, online[-_TESTED_ROWS:]
    support = Support.of(offline, tested, model.span)
    fit = assessor.fit(*recent_rows(assessor.pack(averaged(online, model.span)), settings.mismatch))
    return View(model, support, run_shift_test(model, tested, support), *score_rows(fit, show))


def _gaps(view: View, outcomes: slice, verdict: Verdict) -> Gaps:
    """The test vouches for old rows only if it saw most of the new ones: on a few, it misses shifts."""
    vouches = verdict is Verdict.NO_SHIFT and view.shared_share >= LEAST_OVERLAP
    vouched = view.support.covered() if vouches else np.zeros(len(view.rows), bool)
    prefix, bias = "reward_" if outcomes == REWARD else "", float(rms(view.model.possible_bias()[outcomes]))
    gap, spread = (view.rows[prefix + name].to_numpy() for name in ("gap", "spread"))
    return Gaps(gap, spread, bias, vouched, verdict is Verdict.SHIFTED)


def _effects(logs: Logs, online: Transitions, view: View) -> list[Effect]:
    span, size = view.model.span, logs.history.observation_size
    means = replace(logs, offline=averaged(logs.offline, span), online=averaged(online, span))
    return changed_effects(means, view.model.noise()[:size].numpy(), int(view.dimension_gaps[:size].argmax()))


def _dimensions(logs: Logs, view: View) -> list[Dimension]:
    names, assessor, test = logs.observation_names, view.model.assessor, view.test
    units = (assessor.model.outcome_std[:-1] * assessor.scaling.observation_std).tolist()
    findings = [(one.shifted, one.p_value) for one in test.dimensions] if test else [(False, None)] * len(names)
    found = [
        Dimension(name, gap, gap * unit, *finding)
        for name, gap, unit, finding in zip(names, view.dimension_gaps.tolist(), units, findings, strict=True)
    ]
    return sorted((found[index] for index in logs.history.outcomes), key=lambda one: (not one.shifted, -one.gap))
