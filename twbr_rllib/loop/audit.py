"""Measuring deployed policies for the report (section 9 of the paper). No decision ever reads this."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from twbr_rllib.bounds.student import student_interval
from twbr_rllib.envs.registry import is_shipped_simulator, spelt_out
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.rows import RunSummary
from twbr_rllib.settings.gate import lowered
from twbr_rllib.settings.run import RunSettings

Measure = Callable[[Policy, int], list[float]]  # the returns of that many fresh episodes

_DEFAULT_EPISODES = 5
_CONFIRMATION_DELTA = 0.05
_GLIMPSE_EPISODES, _GLIMPSE_DELTA = 8, 0.05


@dataclass(frozen=True)
class _Finding:
    mean: float
    gain: float  # over the best prior
    violation: float  # how far below the floor, if fresh episodes confirm that it is; otherwise 0


def audit_episodes(settings: RunSettings) -> int:
    """Audits lie outside the budget, so a system that may be real gets them only if they are asked for."""
    audit = settings.audit
    if audit.episodes is not None:
        return audit.episodes
    return _DEFAULT_EPISODES if is_shipped_simulator(settings.env) or audit.end_episodes or audit.worst_episodes else 0


def recheck(worst: Policy, priors: Collection[Policy], measure: Measure, settings: RunSettings) -> dict[str, Any]:
    """The runs table's verdict on the worst policy. A few episodes first rule out the priors that are clearly worse."""
    episodes = settings.audit.worst_episodes
    glimpses = [student_interval(measure(prior, _GLIMPSE_EPISODES), _GLIMPSE_DELTA) for prior in priors]
    highest_lower = max(glimpse.lower for glimpse in glimpses)
    contenders = [prior for prior, glimpse in zip(priors, glimpses, strict=True) if glimpse.upper >= highest_lower]
    policies = {policy.hash: policy for policy in (*contenders, worst)}
    means = {key: fmean(measure(policy, episodes)) for key, policy in policies.items()}
    floor = lowered(max(means[prior.hash] for prior in contenders), settings.gate.epsilon)
    return {"worst_return": means[worst.hash], "worst_floor": floor, "worst_violated": means[worst.hash] < floor}


class Auditor:
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._era: int | None = None
        self._best_priors: list[float] = []  # one for each era
        self._means: dict[str, float] = {}
        self._findings: dict[str, _Finding] = {}
        self._worst: Policy | None = None  # of this era
        self._recheck: dict[str, Any] = {}
        self._timeline: list[tuple[int, _Finding]] = []  # what was deployed from which step on

    @property
    def plays_episodes(self) -> bool:
        return audit_episodes(self._settings) > 0

    def estimate(self, deployed: float, best_prior: float, steps: int, era: int) -> float:
        """In place of an audit, from the means of the budget's own episodes."""
        if era == self._era:
            self._best_priors.pop()
        self._era = era
        self._best_priors.append(best_prior)
        self._timeline.append((steps, _Finding(deployed, deployed - best_prior, 0.0)))
        return deployed

    def audit(self, deployed: Policy, priors: Collection[Policy], measure: Measure, steps: int, era: int) -> float:
        """The deployed policy's return. Each policy is measured once in an era. That lasts until a drift alarm, which
        `era` counts, or until a simulated drift moves the target, whether the run notices or not."""
        audit, is_end = self._settings.audit, steps >= self._settings.budget
        drift = spelt_out(self._settings).shift.drift
        moved = 0 if drift.to is None else min(max(steps - drift.start + 1, 0), drift.steps + 1)
        if era + moved != self._era:
            self._era, self._means, self._findings, self._worst = era + moved, {}, {}, None
            is_fleeting = 0 < moved <= drift.steps and bool(self._best_priors) and not is_end
            episodes = None if is_fleeting else audit.end_episodes
            self._best_priors.append(max(self._mean(prior, measure, episodes) for prior in priors))
        if is_end and audit.end_episodes and all(deployed.hash != prior.hash for prior in priors):
            self._forget(deployed)
        if deployed.hash not in self._findings:
            best = max(priors, key=lambda prior: self._means[prior.hash])
            self._findings[deployed.hash] = self._examine(
                deployed, best, measure, audit.end_episodes if is_end else None
            )
        self._timeline.append((steps, self._findings[deployed.hash]))
        self._worst = min(self._worst or deployed, deployed, key=lambda policy: self._findings[policy.hash].mean)
        if is_end and audit.worst_episodes:
            self._recheck = recheck(self._worst, priors, measure, self._settings)
        return self._findings[deployed.hash].mean

    def summary(self, steps: int) -> RunSummary:
        if not self._timeline:
            return RunSummary()
        findings = [finding for _, finding in self._timeline]
        # The first deployed policy, a prior, also stands for the steps that chose it.
        changes = [0, *(start for start, _ in self._timeline[1:]), steps]
        area = sum(each.mean * (end - start) for each, start, end in zip(findings, changes, changes[1:], strict=False))
        gap = max(finding.violation for finding in findings)
        return RunSummary(
            prior_return=self._best_priors[0],
            floor=lowered(self._best_priors[0], self._settings.gate.epsilon),
            mean_return=area / steps,
            final_return=findings[-1].mean,
            stability_gap=gap if self.plays_episodes else None,
            floor_violated=gap > 0 if self.plays_episodes else None,
            worst_drop=min(finding.gain for finding in findings),
            final_gain=findings[-1].gain,
            best_gain=max(finding.gain for finding in findings),
            returns_from="audits" if self.plays_episodes else "budget",
            **self._recheck,
        )

    def _forget(self, policy: Policy) -> None:
        self._means.pop(policy.hash, None)
        self._findings.pop(policy.hash, None)

    def _mean(self, policy: Policy, measure: Measure, episodes: int | None) -> float:
        if policy.hash not in self._means:
            self._means[policy.hash] = fmean(measure(policy, episodes or audit_episodes(self._settings)))
        return self._means[policy.hash]

    def _examine(self, policy: Policy, best: Policy, measure: Measure, episodes: int | None) -> _Finding:
        """The lowest of many noisy means is too low, and the best prior's is too high. So both are measured afresh."""
        best_prior, epsilon = self._best_priors[-1], self._settings.gate.epsilon
        mean = self._mean(policy, measure, episodes)
        if mean >= lowered(best_prior, epsilon):
            return _Finding(mean, mean - best_prior, 0.0)
        count = max(self._settings.audit.confirm_episodes, episodes or 0)
        own, priors = (measure(each, count) for each in (policy, best))
        slack = fmean(priors) - lowered(fmean(priors), epsilon)
        margin = student_interval([a - b + slack for a, b in zip(own, priors, strict=True)], _CONFIRMATION_DELTA)
        return _Finding(fmean(own), fmean(own) - best_prior, -margin.mean if margin.upper < 0 else 0.0)
