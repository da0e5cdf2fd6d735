"""What a run has shown about the policy that it ended with, in figures and in plain words, from its tables alone."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from statistics import fmean
from typing import Any, Self

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.catalog import BOUNDS
from twbr_rllib.bounds.interval import RunningLower
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.modes import ActionMode, action_mode
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.rows import GateRow, Verdict, claims
from twbr_rllib.records.tables import TableName

FORMAT_VERSION = 1

_NOT_CERTIFIED = "NOT CERTIFIED"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """From the policy's gate or, if it passed none, from the episodes that it played since the last drift alarm."""

    episodes: int
    mean_return: float | None = None
    worst_return: float | None = None
    lower: float | None = None
    bar: float | None = None
    failures: int | None = None
    failure_rate_upper: float | None = None
    failure_rate_delta: float | None = None  # the chance that `failure_rate_upper` is wrong
    cost_upper: float | None = None

    @classmethod
    def of_gate(cls, gate: GateRow) -> Self:
        same = ("episodes", "worst_return", "lower", "bar", "failures", "failure_rate_upper", "cost_upper")
        return cls(mean_return=gate.mean, failure_rate_delta=gate.delta, **{key: getattr(gate, key) for key in same})

    @classmethod
    def of_episodes(cls, rows: Sequence[Row], delta: float) -> Self:
        if not rows:
            return cls(episodes=0)
        # The run chose how many episodes to play as it saw them, so the bound must hold at every look.
        survivals = RunningLower(BETTING, delta, (0, 1), first=1)
        survivals.extend(float(not row["failed"]) for row in rows)
        returns = [row["episode_return"] for row in rows]
        return cls(
            episodes=len(rows),
            mean_return=fmean(returns),
            worst_return=min(returns),
            failures=failures_in(rows),
            failure_rate_upper=1 - survivals.lower,
            failure_rate_delta=delta,
        )


class Standing(StrEnum):
    PASSED = "passed"
    APPROXIMATE = "approximate"
    CERTIFIED_PRIOR = "certified_prior"
    UNCERTIFIED_PRIOR = "uncertified_prior"
    VOIDED = "voided"
    UNGATED = "ungated"

    @property
    def is_certified(self) -> bool:
        return self in (Standing.PASSED, Standing.CERTIFIED_PRIOR)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """About the exported policy. Episodes are the usable ones."""

    standing: Standing
    prior: str | None  # its name, if it is a prior
    mode: ActionMode
    passed: GateRow | None
    evidence: Evidence
    own_episodes: list[Row]
    learned_episodes: list[Row]  # of every policy that is no prior
    compared_prior: str | None  # the prior that was deployed last
    priors_episodes: list[Row]  # of that one


def certificate_of(folder: ResultsFolder, run: Row, policy: StoredPolicy) -> dict[str, Any]:
    """docs/policies.md explains the keys."""
    settings = json.loads(run["settings"])
    progress, episodes = _rows(folder, "progress", run), within_budget(_rows(folder, "episodes", run))
    if progress[-1]["deployed_hash"] != policy.hash:
        file = folder.policy(run["run_id"])
        raise InputError(f"{file} is not the policy that this run deployed. Restore it, or run again.")
    found = _findings(folder, run, policy, progress, episodes)
    gate, passed, certified = settings["gate"], found.passed, found.standing.is_certified
    return {
        "format_version": FORMAT_VERSION,
        "certified": certified,
        "standing": found.standing,
        "statement": statement_of(found, run),
        "policy_hash": policy.hash,
        "prior": found.prior,
        "action_mode": found.mode,
        "bound": passed.bound if passed else run["bound"] if certified else None,
        "guaranteed": certified,
        **vars(found.evidence),
        **{key: getattr(passed, key) if passed else run[key] for key in ("floor", "failure_return")},
        **{key: gate[key] for key in ("epsilon", "delta", "baseline", "discount", "max_cost", "max_failure_rate")},
        **{key: run[key] for key in ("answer", "episodes_needed", "drift_alarms")},
        "run_failures": failures_in(episodes),
        "candidate_failures": failures_in(row for row in episodes if Purpose(row["purpose"]).is_a_candidates),
        "limits": settings.get("limits"),  # an earlier release had none
        "takeovers": run["takeovers"] and sum(row["takeovers"] or 0 for row in found.own_episodes),
        "notices": (run["notices"] or "").splitlines(),
        **{key: run[key] for key in ("run_id", "physics_hash", "data_hash")},
        **{key: settings[key] for key in ("env", "env_config", "shift", "method", "seed")},
        "versions": json.loads(run["versions"]),
    }


def _findings(
    folder: ResultsFolder, run: Row, policy: StoredPolicy, progress: list[Row], episodes: list[Row]
) -> Findings:
    gate, certified = json.loads(run["settings"])["gate"], progress[-1]["certified"]
    priors = {row["policy_hash"] for row in episodes if row["purpose"] == Purpose.PRIOR}
    was_tested = any((row["policy_hash"], row["purpose"]) == (policy.hash, Purpose.GATE) for row in episodes)
    is_prior = policy.hash in priors or (gate["enabled"] and not was_tested)
    passed = None if is_prior or certified is None else _pass_of(folder, run, policy)
    usable = usable_episodes(episodes, run)
    own = [row for row in usable if row["policy_hash"] == policy.hash]
    last_prior = next((row for row in reversed(progress) if row["deployed_hash"] in priors), {})
    return Findings(
        standing=_standing(run, certified, passed),
        prior=run["prior"] if is_prior else None,
        mode=action_mode(policy),
        passed=passed,
        evidence=Evidence.of_gate(passed) if passed else Evidence.of_episodes(own, gate["delta"]),
        own_episodes=own,
        learned_episodes=[row for row in usable if row["policy_hash"] not in priors],
        compared_prior=last_prior.get("prior"),
        priors_episodes=[row for row in usable if row["policy_hash"] == last_prior.get("deployed_hash")],
    )


def _rows(folder: ResultsFolder, table: TableName, run: Row) -> list[Row]:
    if not (rows := folder.rows(table, run["run_id"])):
        raise InputError(
            f"{folder.path / table}.parquet has no rows of the run {run['run_id']}. Copy the whole folder again."
        )
    return rows


def _pass_of(folder: ResultsFolder, run: Row, policy: StoredPolicy) -> GateRow:
    gates = _rows(folder, "gates", run)
    row = [row for row in gates if (row["policy_hash"], row["verdict"]) == (policy.hash, Verdict.PASS)][-1]
    return GateRow(**{field.name: row[field.name] for field in fields(GateRow)})


def _standing(run: Row, certified: bool | None, passed: GateRow | None) -> Standing:
    """Tables of the first release say `certified` under any bound, so that column alone is not enough."""
    if certified is None:
        return Standing.UNGATED
    is_guaranteed = certified and run["guaranteed"]
    if passed:
        return Standing.PASSED if is_guaranteed and passed.guaranteed else Standing.APPROXIMATE
    if is_guaranteed:
        return Standing.CERTIFIED_PRIOR
    return Standing.VOIDED if run["drift_alarms"] else Standing.UNCERTIFIED_PRIOR


def within_budget(episodes: Iterable[Row]) -> list[Row]:
    return [row for row in episodes if row["purpose"] != Purpose.AUDIT]


def usable_episodes(episodes: Iterable[Row], run: Row) -> list[Row]:
    """The budget's whole episodes on the target as it is now, with `failed` as the gate judges it.

    The priors' first episodes came before there was a failure return, so their rows do not hold them against it.
    """
    rows = [row for row in within_budget(episodes) if not row["cut_short"] and row["steps"] > (run["last_alarm"] or 0)]
    if (lowest := run["failure_return"]) is None:
        return rows
    return [row | {"failed": row["failed"] or row["episode_return"] < lowest} for row in rows]


def failures_in(episodes: Iterable[Row]) -> int:
    return sum(row["failed"] for row in episodes)


def statement_of(found: Findings, run: Row) -> str:
    settings = json.loads(run["settings"])
    headline, claim = _claim(found, run, settings)
    if (warning := _fails_more_than_the_prior(found)) is None:
        opening = f"{headline}: {claim}"
    elif headline == _NOT_CERTIFIED:
        opening = f"{headline}: {warning} {claim[0].upper()}{claim[1:]}"
    else:
        opening = f"WARNING: {warning} {headline}: {claim}"
    return " ".join([opening, *_terms(found, settings["gate"]), *_caveats(found)])


def _claim(found: Findings, run: Row, settings: Row) -> tuple[str, str]:
    gate, prior, passed = settings["gate"], f"the prior `{run['prior']}`", found.passed
    if passed:
        measured = f"It averaged {passed.mean:.5g} over {passed.episodes} episodes."
        if found.standing is Standing.PASSED:
            both_claims = claims(passed, gate["delta"])
            return "CERTIFIED", f"this policy passed the gate. {measured} {both_claims} {_floor(gate)}"
        return _NOT_CERTIFIED, f"this policy passed {_weakness(passed)}, so nothing is guaranteed. {measured}"
    if found.standing is Standing.CERTIFIED_PRIOR:
        trivial = "It is the only prior, so it sets the floor itself; that does not show that it is good."
        why = trivial if len(settings["priors"]) == 1 else _against_the_true_return(gate)
        return "NOT FINE-TUNED", f"this is {prior}, unchanged. {why}"
    if found.standing is Standing.UNGATED:
        return _NOT_CERTIFIED, "this run had no gate, and no test has shown this policy to be as good as the priors."
    unproven = f"This is {prior}, unchanged, and its episodes do not show that it meets the gate's terms."
    if found.standing is Standing.VOIDED:
        alarm = f"a drift alarm at step {run['last_alarm']:,} voided the earlier certificates."
        return _NOT_CERTIFIED, f"{alarm} {unproven}"
    return _NOT_CERTIFIED, f"the run ended with no candidate deployed. {unproven}"


def _weakness(passed: GateRow) -> str:
    if passed.bound in BOUNDS and not BOUNDS[passed.bound].guaranteed:
        return f"only an approximate test ({passed.bound}), which cannot see a rare failure"
    return f"a test whose bound ({passed.bound}) was approximate or lost its premise"


def _floor(gate: Row) -> str:
    """Where it comes from."""
    ratchet = ", or from an earlier pass if that is higher" if gate["ratchet"] else ""
    if gate["baseline"] is not None:
        return (
            f"The floor comes from the baseline of {gate['baseline']:.5g}, less {gate['epsilon']}{ratchet}. That "
            "baseline was given, not measured, so this is no comparison with the priors."
        )
    measured = f"The floor comes from the best prior's measured return, less {gate['epsilon']}{ratchet}."
    return f"{measured} {_against_the_true_return(gate)}" if gate["return_range"] else measured


def _against_the_true_return(gate: Row) -> str:
    return (
        f"With {100 * (1 - gate['delta']):g}% confidence, this policy's expected return on this target is not below "
        f"the best prior's by more than {gate['epsilon']}."
    )


def _fails_more_than_the_prior(found: Findings) -> str | None:
    """An ungated run's last policy has never played, so those before it stand for it."""
    subject, failures, episodes = "this policy", found.evidence.failures or 0, found.evidence.episodes
    if not episodes:
        subject = "the policies that this run learned"
        failures, episodes = failures_in(found.learned_episodes), len(found.learned_episodes)
    priors_failures, priors_episodes = failures_in(found.priors_episodes), len(found.priors_episodes)
    if found.prior is not None or failures * priors_episodes <= priors_failures * episodes:
        return None
    return (
        f"{subject} FAILED MORE OFTEN than the prior `{found.compared_prior}`: in {failures} of {episodes} episodes, "
        f"against {priors_failures} of {priors_episodes}."
    )


def _terms(found: Findings, gate: Row) -> list[str]:
    """Settings that change what the returns mean."""
    if gate["discount"] < 1 and (found.passed or found.standing.is_certified):
        return [f"These returns are discounted by {gate['discount']:g} a step, so late rewards count for less."]
    return []


def _caveats(found: Findings) -> list[str]:
    caveats, evidence = [], found.evidence
    if evidence.failure_rate_upper is not None and found.standing is not Standing.PASSED:  # whose claims give it
        caveats.append(
            f"It failed in {evidence.failures} of {evidence.episodes} episodes, which bounds its failure rate by "
            f"{math.ceil(1000 * evidence.failure_rate_upper) / 10:g}%."
        )
    if (elsewhere := failures_in(found.own_episodes) - (evidence.failures or 0)) > 0:
        others = len(found.own_episodes) - evidence.episodes
        caveats.append(f"Outside that gate it failed in {elsewhere} of {others} episodes.")
    if takeovers := sum(row["takeovers"] or 0 for row in found.own_episodes):
        steps = sum(row["length"] for row in found.own_episodes)
        caveats.append(f"Its shield gave {takeovers:,} of {steps:,} steps to the prior.")
    if found.mode == "stochastic":
        caveats.append(
            "It is stochastic: give it fresh standard normal `noise` at each step. With zeros it is another policy, "
            "which nothing here covers."
        )
    return caveats
