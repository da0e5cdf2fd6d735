"""Result tables with chosen values, written as a sweep writes them."""

import hashlib
import json

from twbr_analysis import load_tables
from twbr_analysis.conclusion import conclude
from twbr_analysis.study import build_study
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import EpisodeRow, GateRow, ProgressRow, RunIdentity, RunSummary, Status, Verdict
from twbr_rllib.records.tables import RunRows, write_run


def identity(method="twbr", seed=0, level=1.0, settings=None, **columns):
    columns = {"sweep": "demo", "env": "Pendulum-v1", "shift_kind": "actuator", "data_hash": "d0"} | columns
    shift = {"kind": columns["shift_kind"], "level": level}
    resolved = json.dumps({"env": columns["env"], "shift": shift, "method": method, "seed": seed} | (settings or {}))
    run_id = hashlib.sha256(f"{resolved}{columns}".encode()).hexdigest()[:12]
    usual = {"run_id": run_id, "variant": "", "budget": 8000, "versions": "{}", "physics_hash": f"p{level}"}
    return RunIdentity(method=method, seed=seed, shift_level=level, settings=resolved, **usual | columns)


def add_cell(
    folder, method, returns, *, first_seed=0, status=Status.FINISHED, error=None, summary=None, history=None, **which
):
    """A run for each final return, with seeds that count up."""
    for seed, final in enumerate(returns, first_seed):
        measured = RunSummary(**{"final_return": final} | (summary or {}))
        write_run(folder, identity(method, seed, **which), status, measured, history or RunRows(), error)


def progress_row(steps, deployed_return, **columns):
    usual = {"deployed_hash": "a", "regime": None, "admit_rate": None, "kl_weight": 0.05, "threshold": 0.08}
    return ProgressRow(steps=steps, deployed_return=deployed_return, **usual | columns)


def gate_row(steps, verdict, bound="student", guaranteed=False, **columns):
    columns = {"policy_hash": "a", "episodes": 5, "mean": 1.0, "lower": 0.0, "upper": 2.0, "bar": 0.5} | columns
    return GateRow(steps=steps, verdict=Verdict(verdict), bound=bound, guaranteed=guaranteed, **columns)


def episode_row(steps, purpose, episode_return, **columns):
    columns = {"policy_hash": "a", "seed": 0, "length": 100} | columns
    return EpisodeRow(steps=steps, purpose=Purpose(purpose), episode_return=episode_return, **columns)


def study_of(*folders, **question):
    return build_study(folders, **question)


def rows_of(table, *folders, **question):
    return load_tables(*folders, **question)[table].to_dict("records")


def with_ends(row, column):
    return row[column], row[f"{column}_lower"], row[f"{column}_upper"]


def conclusion_of(folder, **question):
    return conclude(study_of(folder, **question))
