"""Everything that two logs show about each other."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from twbr_rllib.diagnose.assessor import Assessor
from twbr_rllib.diagnose.coverage import Coverage, coverage_of
from twbr_rllib.diagnose.effects import Effect, changed_effects
from twbr_rllib.diagnose.logs import Logs, system_of
from twbr_rllib.diagnose.shift_test import ShiftTest, run_shift_test, why_untestable
from twbr_rllib.diagnose.usability import Status, score_rows, statuses
from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.protocol import EstimateError
from twbr_rllib.mismatch.weights import recent_rows, remembered
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class Dimension:
    name: str
    gap: float  # in standard deviations of its one-step change
    gap_in_units: float
    shifted: bool
    p_value: float | None


@dataclass(frozen=True)
class Comparison:
    logs: Logs
    settings: RunSettings
    test: ShiftTest | None
    why_untested: str | None
    rows: pd.DataFrame  # one for each offline row
    dimensions: list[Dimension]  # the shifted ones first, and then by gap
    effects: list[Effect]  # empty unless the dynamics have shifted
    coverage: Coverage
    unfamiliar_share: float
    has_sources: bool

    @property
    def dynamics_shifted(self) -> bool:
        return self.test is not None and self.test.dynamics.shifted

    @property
    def reward_shifted(self) -> bool:
        return self.test is not None and self.test.reward.shifted

    def share(self, status: Status) -> float:
        return float((self.rows["status"] == status).mean())


def compare(logs: Logs, settings: RunSettings, cache_dir: Path, show: ShowProgress) -> Comparison:
    assessor = Assessor.of(logs.offline, system_of(logs.offline), settings, cache_dir, show)
    online = logs.online[-remembered(len(logs.online), settings.mismatch) :]
    why_untested = why_untestable(logs.offline, online)
    try:
        test = None if why_untested else run_shift_test(assessor, online)
        fit = assessor.fit(*recent_rows(assessor.pack(online), settings.mismatch))
    except EstimateError as error:
        raise InputError(f"The logs cannot be compared: {error}. Check that both use the same units.") from error
    rows, gaps = score_rows(fit, settings.replay, show)
    dynamics, reward = (test.dynamics.shifted, test.reward.shifted) if test else (False, False)
    rows["status"] = statuses(rows, settings.replay.threshold, dynamics_shifted=dynamics, reward_shifted=reward)
    return Comparison(
        logs=logs,
        settings=settings,
        test=test,
        why_untested=why_untested,
        rows=rows,
        dimensions=_dimensions(logs, gaps.tolist(), assessor, test),
        effects=changed_effects(replace(logs, online=online)) if dynamics else [],
        coverage=coverage_of(logs, (rows["status"] == Status.UNDECIDED).to_numpy()),
        unfamiliar_share=assessor.unfamiliar_share(online),
        has_sources=assessor.model.has_sources,
    )


def _dimensions(logs: Logs, gaps: list[float], assessor: Assessor, test: ShiftTest | None) -> list[Dimension]:
    names = logs.observation_names
    units = (assessor.model.outcome_std[:-1] * assessor.scaling.observation_std).tolist()
    findings = [(one.shifted, one.p_value) for one in test.dimensions] if test else [(False, None)] * len(names)
    found = [
        Dimension(name, gap, gap * unit, *finding)
        for name, gap, unit, finding in zip(names, gaps, units, findings, strict=True)
    ]
    return sorted((found[index] for index in logs.history.outcomes), key=lambda one: (not one.shifted, -one.gap))
