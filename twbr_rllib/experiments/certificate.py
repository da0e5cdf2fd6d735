"""What a run has shown about the policy that it ended with. It is read from the result tables alone."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from twbr_rllib.bounds.binomial import BINOMIAL
from twbr_rllib.bounds.looks import RunningLower
from twbr_rllib.errors import InputError
from twbr_rllib.experiments.folder import ResultsFolder, Row
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.modes import ActionMode, action_mode
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import Verdict
from twbr_rllib.records.tables import TableName

FORMAT_VERSION = 1


class Standing(StrEnum):
    PASSED = "passed"
    CERTIFIED_PRIOR = "certified_prior"
    UNCERTIFIED_PRIOR = "uncertified_prior"
    VOIDED = "voided"
    UNGATED = "ungated"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """From the policy's gate or, if it had none, from the episodes that it played since the last drift alarm."""

    episodes: int
    mean_return: float | None = None
    worst_return: float | None = None
    lower: float | None = None
    bar: float | None = None
    failures: int | None = None
    failure_rate_upper: float | None = None
    failure_rate_delta: float | None = None  # the chance that `failure_rate_upper` is wrong
    cost_upper: float | None = None


def certificate_of(folder: ResultsFolder, run: Row, policy: StoredPolicy) -> dict[str, Any]:
    """docs/policies.md explains the keys."""
    run_id, settings, mode = run["run_id"], json.loads(run["settings"]), action_mode(policy)
    gate, last = settings["gate"], _rows(folder, "progress", run_id)[-1]
    if last["deployed_hash"] != policy.hash:
        raise InputError(f"{folder.policy(run_id)} is not the policy that this run deployed. Restore it, or run again.")
    played = [row for row in _rows(folder, "episodes", run_id) if row["policy_hash"] == policy.hash]
    is_prior = last["certified"] is False or any(row["purpose"] == Purpose.PRIOR for row in played)
    prior = run["prior"] if is_prior else None
    standing = _standing(last["certified"], prior, run["drift_alarms"])
    evidence = _from_gate(folder, run, policy) if standing is Standing.PASSED else _from_episodes(played, run, gate)
    certified = bool(last["certified"])
    caveats = [*_terms(gate, certified), *_caveats(certified, evidence, run, mode)]
    return {
        "format_version": FORMAT_VERSION,
        "certified": certified,
        "standing": standing,
        "statement": " ".join([_claim(standing, evidence, run, settings), *caveats]),
        "policy_hash": policy.hash,
        "prior": prior,
        "action_mode": mode,
        "bound": run["bound"] if certified else None,
        "guaranteed": certified and run["guaranteed"],
        **vars(evidence),
        **{key: gate[key] for key in ("epsilon", "delta", "baseline", "discount", "max_cost", "max_failure_rate")},
        "drift_alarms": run["drift_alarms"],
        "notices": (run["notices"] or "").splitlines(),
        **{key: run[key] for key in ("run_id", "physics_hash", "data_hash")},
        **{key: settings[key] for key in ("env", "env_config", "shift", "method", "seed")},
        "versions": json.loads(run["versions"]),
    }


def _rows(folder: ResultsFolder, table: TableName, run_id: str) -> list[Row]:
    if not (rows := folder.rows(table, run_id)):
        raise InputError(f"{folder.path / table}.parquet has no rows of the run {run_id}. Copy the whole folder again.")
    return rows


def _standing(certified: bool | None, prior: str | None, drift_alarms: int) -> Standing:
    if certified is None:
        return Standing.UNGATED
    if certified:
        return Standing.PASSED if prior is None else Standing.CERTIFIED_PRIOR
    return Standing.VOIDED if drift_alarms else Standing.UNCERTIFIED_PRIOR


def _from_gate(folder: ResultsFolder, run: Row, policy: StoredPolicy) -> Evidence:
    gates = _rows(folder, "gates", run["run_id"])
    row = [row for row in gates if (row["policy_hash"], row["verdict"]) == (policy.hash, Verdict.PASS)][-1]
    same = ("episodes", "worst_return", "lower", "bar", "failures", "failure_rate_upper", "cost_upper")
    return Evidence(mean_return=row["mean"], failure_rate_delta=row["delta"], **{key: row[key] for key in same})


def _from_episodes(played: list[Row], run: Row, gate: Row) -> Evidence:
    rows = [row for row in played if row["purpose"] != Purpose.AUDIT and not row["cut_short"]]
    rows = [row for row in rows if row["steps"] > (run["last_alarm"] or 0)]
    if not rows:
        return Evidence(episodes=0)
    # The run chose how many episodes to play as it saw them, so the bound must hold at every look.
    survivals = RunningLower(BINOMIAL, gate["delta"], (0, 1), gate["episodes"])
    survivals.extend(float(not row["failed"]) for row in rows)
    returns = [row["episode_return"] for row in rows]
    return Evidence(
        episodes=len(rows),
        mean_return=sum(returns) / len(rows),
        worst_return=min(returns),
        failures=sum(row["failed"] for row in rows),
        failure_rate_upper=1 - survivals.lower,
        failure_rate_delta=gate["delta"],
    )


def _claim(standing: Standing, evidence: Evidence, run: Row, settings: Row) -> str:
    gate, prior = settings["gate"], f"the prior `{run['prior']}`"
    reference = "the best prior's" if gate["baseline"] is None else f"the baseline of {gate['baseline']:.5g}"
    promise = (
        f"With {100 * (1 - gate['delta']):g}% confidence, its expected return on this target is not below {reference} "
        f"by more than {gate['epsilon']}."
    )
    if standing is Standing.PASSED:
        return (
            f"CERTIFIED: this policy passed the gate. Over {evidence.episodes} episodes its mean return was "
            f"{evidence.mean_return:.5g}, with a lower bound of {evidence.lower:.5g} against a bar of "
            f"{evidence.bar:.5g}. {promise}"
        )
    if standing is Standing.CERTIFIED_PRIOR:
        trivial = "It is the only prior, so it sets the floor itself; that does not show that it is good."
        return f"NOT FINE-TUNED: this is {prior}, unchanged. {trivial if len(settings['priors']) == 1 else promise}"
    if standing is Standing.UNGATED:
        return "NOT CERTIFIED: this run had no gate, so nothing has tested this policy against the priors."
    unproven = f"This is {prior}, unchanged, and its episodes do not show that it meets the gate's terms."
    if standing is Standing.VOIDED:
        return f"NOT CERTIFIED: a drift alarm at step {run['last_alarm']:,} voided the earlier certificates. {unproven}"
    return f"NOT CERTIFIED: the run ended with no candidate deployed. {unproven}"


def _terms(gate: Row, certified: bool) -> list[str]:
    """Settings that change what the claim means."""
    terms = []
    if certified and gate["baseline"] is not None:
        terms.append("That baseline was given, not measured, so this is no comparison with the priors.")
    if certified and gate["discount"] < 1:
        terms.append(f"These returns are discounted by {gate['discount']:g} a step, so late rewards count for less.")
    return terms


def _caveats(certified: bool, evidence: Evidence, run: Row, mode: ActionMode) -> list[str]:
    caveats = []
    if certified:
        kind = "guaranteed" if run["guaranteed"] else "approximate, and cannot see a rare failure"
        caveats.append(f"The bound ({run['bound']}) is {kind}.")
    if evidence.failure_rate_upper is not None:
        caveats.append(
            f"It failed in {evidence.failures} of {evidence.episodes} episodes, which bounds its failure rate by "
            f"{evidence.failure_rate_upper:.1%}."
        )
    if mode == "stochastic":
        caveats.append(
            "It is stochastic: give it fresh standard normal `noise` at each step. With zeros it is another policy, "
            "which nothing here covers."
        )
    return caveats
