"""Turning the controller's state into rows of the result tables."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from statistics import fmean

from twbr_rllib.control.controller import Controller
from twbr_rllib.loop.player import Player
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.learning import Losses
from twbr_rllib.records.rows import ProgressRow, RunSummary


@dataclass
class Iteration:
    """What one iteration measures on the way."""

    lessons: list[tuple[Losses, int]] = field(default_factory=list)  # with the number of updates in each
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[part] = self.seconds.get(part, 0.0) + time.perf_counter() - start

    def mean_loss(self, name: str) -> float | None:
        known = [(value, updates) for losses, updates in self.lessons if (value := getattr(losses, name)) is not None]
        return fmean(*zip(*known, strict=True)) if known else None


def progress_row(controller: Controller, iteration: Iteration, deployed_return: float | None) -> ProgressRow:
    schedule = controller.schedule
    prescription, overlap, regime = schedule.prescription, schedule.overlap, schedule.regime
    return ProgressRow(
        steps=controller.steps,
        deployed_hash=controller.deployed.policy_hash,
        deployed_return=deployed_return,
        regime=None if regime is None else regime.numeral,
        admit_rate=None if overlap is None else overlap.admit_rate,
        kl_weight=prescription.kl_weight,
        threshold=prescription.threshold,
        certified=controller.certified,
        prior=schedule.prior,
        offline_mode=schedule.offline_mode,
        offline_mass=prescription.offline_mass,
        transferability=schedule.transferability,
        median_mismatch=None if overlap is None else overlap.median_mismatch,
        updates=schedule.updates,
        seconds_episodes=iteration.seconds.get("episodes", 0.0),
        seconds_mismatch=iteration.seconds.get("mismatch", 0.0),
        seconds_learning=iteration.seconds.get("learning", 0.0),
        **{loss.name: iteration.mean_loss(loss.name) for loss in fields(Losses)},
    )


def complete_summary(
    audited: RunSummary, controller: Controller, player: Player, progress: Sequence[ProgressRow]
) -> RunSummary:
    overlap, certifier = controller.schedule.overlap, controller.certifier
    summary = replace(
        audited,
        admit_rate=None if overlap is None else overlap.admit_rate,
        steps_collect=player.steps[Purpose.COLLECT],
        steps_prior=player.steps[Purpose.PRIOR],
        steps_gate=player.steps[Purpose.GATE],
        steps_audit=player.steps[Purpose.AUDIT],
        prior=progress[-1].prior if progress else None,
        drift_alarms=controller.drift_alarms,
        last_alarm=controller.last_alarm or None,
        notices="\n".join(controller.notices.values()) or None,
    )
    if controller.certified is None:
        return summary
    return replace(
        summary,
        certified_from=_certified_from(progress, controller.last_alarm),
        bound=controller.plan.bound.name,
        guaranteed=certifier.guaranteed,
        delta_spent=controller.survey.delta_spent + certifier.calendar.delta_spent,
        worst_gate_return=min(
            (row.worst_return for row in certifier.decisions if row.worst_return is not None), default=None
        ),
    )


def _certified_from(progress: Sequence[ProgressRow], last_alarm: int) -> int | None:
    start = None
    for row in reversed(progress):
        if not row.certified or row.steps < last_alarm:
            break
        start = row.steps
    return start
