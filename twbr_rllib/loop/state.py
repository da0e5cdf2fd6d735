"""All that a run holds between iterations, apart from its learner, and the rows of the result tables that show it."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from statistics import fmean
from typing import Generic, Self, TypeVar

from twbr_rllib.control.answer import conclude
from twbr_rllib.control.controller import Controller
from twbr_rllib.control.episodes import Valuation
from twbr_rllib.loop.audit import Auditor
from twbr_rllib.loop.protocols import Learner
from twbr_rllib.loop.sampler import Sampler
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.imported import NetworkPolicy
from twbr_rllib.policies.modes import action_gap
from twbr_rllib.records.episodes import Episode, Purpose
from twbr_rllib.records.messages import Losses
from twbr_rllib.records.rows import EpisodeRow, ProgressRow, RunSummary

C = TypeVar("C", bound=Controller)
_ROUNDING = 1e-4


@dataclass
class Iteration:
    """What one iteration measures on the way."""

    losses: list[tuple[Losses, int]] = field(default_factory=list)  # with the number of updates in each
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[part] = self.seconds.get(part, 0.0) + time.perf_counter() - start

    def mean_loss(self, name: str) -> float | None:
        known = [(value, updates) for each, updates in self.losses if (value := getattr(each, name)) is not None]
        return fmean(*zip(*known, strict=True)) if known else None


@dataclass(frozen=True)
class Start:
    """How close the candidate starts to a prior that came from outside."""

    error: float
    notice: str | None

    @classmethod
    def measure(cls, candidate: GaussianPolicy, name: str, prior: Policy, unseen: Episode) -> Self:
        """`unseen` is an episode that the candidate was not fitted on."""
        error = action_gap(candidate, prior, unseen.transitions.observations)
        if error < _ROUNDING:
            return cls(error, None)
        return cls(
            error,
            f"The candidate starts from a copy of the prior `{name}`. On a fresh episode, their actions differ by "
            f"{error:.1%} of half the action range (RMS). {_way_closer(candidate, prior)}",
        )


@dataclass
class RunState(Generic[C]):
    controller: C
    sampler: Sampler
    auditor: Auditor
    policies: dict[str, Policy]  # by hash: the priors, the deployed policy, and the candidates that may still play
    progress: list[ProgressRow] = field(default_factory=list)
    start: Start | None = None
    failure: str | None = None  # what cut an iteration short

    def forget_candidates(self, priors: Mapping[str, Policy]) -> None:
        kept = self.controller.policies_in_use | {prior.hash for prior in priors.values()}
        self.policies = {key: policy for key, policy in self.policies.items() if key in kept}

    def measure_start(self, learner: Learner, priors: Mapping[str, Policy], episode: Episode) -> None:
        """On the first episode after the opening, which comes before any learning."""
        name, given = self.controller.schedule.prior, self.controller.settings.priors
        if len(self.progress) != 1 or self.start or name not in given or given[name].is_trained:
            return
        if isinstance(candidate := learner.candidate(), GaussianPolicy):
            self.start = Start.measure(candidate, name, priors[name], episode)
            if self.start.notice:
                self.controller.notices["start"] = self.start.notice

    def estimate_return(self, priors: Mapping[str, Policy]) -> float | None:
        """The deployed policy's, without audits. One that has not played is taken for the last that has."""
        controller = self.controller
        rows = [row for row in self.sampler.rows if row.steps > controller.last_alarm and not row.cut_short]

        def mean_of(policy_hash: str) -> float | None:
            return mean_return((row for row in rows if row.policy_hash == policy_hash), controller.account.valuation)

        means = [mean for prior in priors.values() if (mean := mean_of(prior.hash)) is not None]
        if (deployed := mean_of(controller.deployed.policy_hash)) is None and rows:
            deployed = mean_of(rows[-1].policy_hash)
        if deployed is None or not means:
            return None
        return self.auditor.estimate(deployed, max(means), controller.steps, controller.drift_alarms)

    def write_progress(self, iteration: Iteration, deployed_return: float | None) -> None:
        controller, schedule, account = self.controller, self.controller.schedule, self.controller.account
        hyperparameters, overlap, regime = schedule.hyperparameters, schedule.overlap, schedule.regime
        row = ProgressRow(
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
            failures=sum(row.failed for row in self.sampler.rows if row.purpose is not Purpose.AUDIT),
            **{loss.name: iteration.mean_loss(loss.name) for loss in fields(Losses)},
        )
        self.progress.append(row)
        if controller.certifier.is_void:
            self.progress = [replace(row, certified=False) for row in self.progress]

    def summary(self) -> RunSummary:
        controller, sampler, progress = self.controller, self.sampler, self.progress
        overlap, certifier, account = controller.schedule.overlap, controller.certifier, controller.account
        by_candidates = [row for row in sampler.rows if row.purpose.is_a_candidates]
        summary = replace(
            self.auditor.summary(controller.steps),
            distillation_error=None if self.start is None else self.start.error,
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
            worst_episode=min(_whole_returns(sampler.rows, account.valuation), default=None),
            failures=sum(row.failed for row in sampler.rows if row.purpose is not Purpose.AUDIT),
            candidate_failures=sum(row.failed for row in by_candidates),
            failure_return=account.valuation.failure_return if account.valuation else None,
        )
        if controller.settings.limits.is_shielded:
            counts = (row.takeovers or 0 for row in sampler.rows if row.purpose is not Purpose.AUDIT)
            summary = replace(summary, takeovers=sum(counts))
        if controller.has_answer:
            summary = replace(summary, **vars(conclude(controller)))
        if controller.certified is None:
            return summary
        passed = None if controller.deployed.prior else certifier.pass_of(controller.deployed.policy_hash)
        return replace(
            summary,
            certified_from=_certified_from(progress, controller.last_alarm),
            bound=passed.bound if passed else controller.plan.bound.name,
            guaranteed=passed.guaranteed if passed else certifier.guaranteed,
            delta_spent=controller.priors.delta_spent + certifier.gate_schedule.delta_spent,
            worst_gate_return=min((row.episode_return for row in by_candidates if not row.cut_short), default=None),
            allowance=account.allowance if account.valuation else None,
            lowest_balance=min((row.balance for row in by_candidates if row.balance is not None), default=None),
        )


def mean_return(episodes: Iterable[EpisodeRow], valuation: Valuation | None) -> float | None:
    returns = _whole_returns(episodes, valuation)
    return fmean(returns) if returns else None


def _whole_returns(episodes: Iterable[EpisodeRow], valuation: Valuation | None) -> list[float]:
    """Of those that are whole and within the budget."""
    whole = [row for row in episodes if row.purpose is not Purpose.AUDIT and not row.cut_short]
    return [valuation.reported(row.episode_return, row.length, failed=row.failed) for row in whole] if valuation else []


def _certified_from(progress: Sequence[ProgressRow], last_alarm: int) -> int | None:
    start = None
    for row in reversed(progress):
        if not row.certified or row.steps < last_alarm:
            break
        start = row.steps
    return start


def _way_closer(candidate: GaussianPolicy, prior: Policy) -> str:
    if isinstance(prior, GaussianPolicy) or (isinstance(prior, NetworkPolicy) and prior.is_built_like_ours):
        theirs, ours = ([len(bias) for bias in policy.biases[:-1]] for policy in (prior, candidate))
        if theirs and theirs != ours:
            return f"With networks.hidden: {theirs}, it would take the prior's own weights."
    return "For a closer one, raise pretrain.cloning_updates or networks.hidden."
