"""What a run has shown about the policy that it ended with. It is read from the result tables alone."""

import json
from dataclasses import fields
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.export.evidence import Evidence, failures_in, usable_episodes, within_budget
from twbr_rllib.export.statement import Findings, Standing, statement_of
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.modes import action_mode
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.records.tables import TableName

FORMAT_VERSION = 1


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
