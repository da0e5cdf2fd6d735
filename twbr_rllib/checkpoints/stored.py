"""What a checkpoint may hold, and how an older one is brought up to date. docs/checkpoints.md has the rules."""

from collections.abc import Callable
from typing import Any

from twbr_rllib.checkpoints import version1

Fields = dict[str, Any]

# Loading builds these classes and no others. A class may move or be renamed; its tag never changes.
CLASSES = {
    "account": "twbr_rllib.control.account:Account",
    "algorithm": "twbr_rllib.algorithm.saving:SavedAlgorithm",
    "auditor": "twbr_rllib.loop.audit:Auditor",
    "calendar": "twbr_rllib.control.gate_schedule:GateSchedule",
    "certificate": "twbr_rllib.batch.control.controller:Certificate",
    "certifier": "twbr_rllib.control.certifier:Certifier",
    "controller": "twbr_rllib.control.controller:Controller",
    "deployment": "twbr_rllib.control.controller:Deployment",
    "episode_row": "twbr_rllib.records.rows:EpisodeRow",
    "finding": "twbr_rllib.loop.audit:_Finding",
    "gate": "twbr_rllib.control.gate:Gate",
    "gate_row": "twbr_rllib.records.rows:GateRow",
    "gaussian_policy": "twbr_rllib.policies.gaussian:GaussianPolicy",
    "linear_policy": "twbr_rllib.linear.policy:LinearPolicy",
    "linear_rows": "twbr_rllib.linear.rows:FeatureRows",
    "mismatch": "twbr_rllib.mismatch.protocol:Mismatch",
    "offline_mode": "twbr_rllib.control.schedule:OfflineMode",
    "outcome": "twbr_rllib.control.messages:Outcome",
    "overlap": "twbr_rllib.records.messages:Overlap",
    "plan": "twbr_rllib.control.plan:BudgetPlan",
    "player": "twbr_rllib.loop.sampler:Sampler",
    "prior_choice": "twbr_rllib.control.priors:PriorChoice",
    "prior_record": "twbr_rllib.control.priors:PriorRecord",
    "progress_row": "twbr_rllib.records.rows:ProgressRow",
    "purpose": "twbr_rllib.records.episodes:Purpose",
    "reason": "twbr_rllib.records.rows:Reason",
    "regimes": "twbr_rllib.control.regimes:Regimes",
    "requirement": "twbr_rllib.control.gate:Requirement",
    "reward_shift": "twbr_rllib.mismatch.protocol:RewardShift",
    "ridge_model": "twbr_rllib.linear.ridge:RidgeModel",
    "round_account": "twbr_rllib.batch.control.account:RoundAccount",
    "round_certifier": "twbr_rllib.batch.control.gates:RoundCertifier",
    "round_controller": "twbr_rllib.batch.control.controller:RoundController",
    "round_gate": "twbr_rllib.batch.control.gates:RoundGate",
    "round_survey": "twbr_rllib.batch.control.priors:RoundPriorEvaluation",
    "round_trials": "twbr_rllib.batch.control.trials:RoundTrials",
    "run": "twbr_rllib.loop.run:_State",
    "running_lower": "twbr_rllib.bounds.interval:RunningLower",
    "schedule": "twbr_rllib.control.schedule:Schedule",
    "scribe": "twbr_rllib.batch.run:LoggedEpisodes",
    "snapshot": "twbr_rllib.checkpoints.file:Snapshot",
    "start": "twbr_rllib.loop.start:Start",
    "stream": "twbr_rllib.control.watch:_Stream",
    "survey": "twbr_rllib.control.prior_evaluation:PriorEvaluation",
    "survival": "twbr_rllib.control.gate:Survival",
    "terms": "twbr_rllib.control.gate:Terms",
    "test": "twbr_rllib.control.certifier:Test",
    "transitions": "twbr_rllib.records.transitions:Transitions",
    "trials": "twbr_rllib.control.trials:Trials",
    "valuation": "twbr_rllib.control.valuation:Valuation",
    "verdict": "twbr_rllib.records.rows:Verdict",
    "watch": "twbr_rllib.control.watch:Watch",
}

# Entry 0 leads from version 1 to 2, and so on. By tag, each maps an object's old fields to its new ones.
MIGRATIONS: list[dict[str, Callable[[Fields], Fields]]] = [version1.FIELDS]


def format_version() -> int:
    return 1 + len(MIGRATIONS)


def migrated(tag: str, fields: Fields, version: int) -> Fields:
    for migration in MIGRATIONS[version - 1 :]:
        if tag in migration:
            fields = migration[tag](fields)
    return fields
