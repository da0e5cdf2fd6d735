"""Turning the controller's state into rows of the result tables."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from statistics import fmean

from twbr_rllib.control.controller import Controller
from twbr_rllib.control.valuation import Valuation
from twbr_rllib.loop.sampler import Sampler
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.messages import Losses
from twbr_rllib.records.rows import EpisodeRow, ProgressRow, RunSummary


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


def mean_return(episodes: Iterable[EpisodeRow], valuation: Valuation | None) -> float | None:
    """Of those that are whole and within the budget."""
    whole = [row for row in episodes if row.purpose is not Purpose.AUDIT and not row.cut_short]
    if valuation is None or not whole:
        return None
    return fmean(valuation.reported(row.episode_return, row.length, failed=row.failed) for row in whole)


def progress_row(
    controller: Controller, iteration: Iteration, episodes: Sequence[EpisodeRow], deployed_return: float | None
) -> ProgressRow:
    schedule, account = controller.schedule, controller.account
    hyperparameters, overlap, regime = schedule.hyperparameters, schedule.overlap, schedule.regime
    return ProgressRow(
        steps=controller.steps,
        deployed_hash=controller.deployed.policy_hash,
        deployed_return=deployed_return,
        regime=None if regime is None else regime.numeral,
        admit_rate=None if overlap is None else overlap.admit_rate,
        kl_weight=hyperparameters.kl_weight,
        threshold=hyperparameters.threshold,
        certified=controller.certified,
        prior=schedule.prior,
        offline_mode=schedule.offline_mode,
        offline_mass=hyperparameters.offline_mass,
        transferability=schedule.transferability,
        median_mismatch=None if overlap is None else overlap.median_mismatch,
        updates=schedule.updates,
        seconds_episodes=iteration.seconds.get("episodes", 0.0),
        seconds_mismatch=iteration.seconds.get("mismatch", 0.0),
        seconds_learning=iteration.seconds.get("learning", 0.0),
        balance=account.balance if controller.certified is not None and account.valuation else None,
        failures=sum(row.failed for row in episodes if row.purpose is not Purpose.AUDIT),
        **{loss.name: iteration.mean_loss(loss.name) for loss in fields(Losses)},
    )


def complete_summary(
    audited: RunSummary, controller: Controller, sampler: Sampler, progress: Sequence[ProgressRow]
) -> RunSummary:
    overlap, certifier, account = controller.schedule.overlap, controller.certifier, controller.account
    by_candidates = [row for row in sampler.rows if row.purpose.is_a_candidates]
    summary = replace(
        audited,
        admit_rate=None if overlap is None else overlap.admit_rate,
        steps_collect=sampler.steps[Purpose.COLLECT],
        steps_prior=sampler.steps[Purpose.PRIOR],
        steps_gate=sampler.steps[Purpose.GATE],
        steps_trial=sampler.steps[Purpose.TRIAL],
        steps_audit=sampler.steps[Purpose.AUDIT],
        prior=progress[-1].prior if progress else None,
        drift_alarms=controller.drift_alarms,
        last_alarm=controller.last_alarm or None,
        notices="\n".join(controller.notices.values()) or None,
        played_return=mean_return(sampler.rows, account.valuation),
        failures=sum(row.failed for row in sampler.rows if row.purpose is not Purpose.AUDIT),
        candidate_failures=sum(row.failed for row in by_candidates),
        failure_return=account.valuation.failure_return if account.valuation else None,
    )
    if controller.is_over:
        summary = replace(summary, **vars(controller.conclude()))
    if controller.certified is None:
        return summary
    passed = None if controller.deployed.prior else certifier.pass_of(controller.deployed.policy_hash)
    return replace(
        summary,
        certified_from=_certified_from(progress, controller.last_alarm),
        bound=passed.bound if passed else controller.plan.bound.name,
        guaranteed=passed.guaranteed if passed else certifier.guaranteed,
        delta_spent=controller.prior_evaluation.delta_spent + certifier.gate_schedule.delta_spent,
        worst_gate_return=min((row.episode_return for row in by_candidates if not row.cut_short), default=None),
        allowance=account.allowance if account.valuation else None,
        lowest_balance=min((row.balance for row in by_candidates if row.balance is not None), default=None),
    )


def _certified_from(progress: Sequence[ProgressRow], last_alarm: int) -> int | None:
    start = None
    for row in reversed(progress):
        if not row.certified or row.steps < last_alarm:
            break
        start = row.steps
    return start
