"""The files that go to the system: a round's plan, its policies as ONNX, and each episode's noise."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from twbr_rllib.batch.control.planner import RoundPlan
from twbr_rllib.batch.ledger import Ledger, Round, Slot
from twbr_rllib.control.episodes import Request
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.history_graphs import history_graph
from twbr_rllib.policies.modes import action_mode
from twbr_rllib.policies.onnx_file import has_a_graph, onnx_of
from twbr_rllib.policies.residual import ResidualPolicy, smooth_noise
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.history import ObservationHistory
from twbr_rllib.records.messages import System

_DECIMALS = 4


def noise_of(slot: Slot, system: System, policy: StoredPolicy) -> Array:
    """Shape [T, A]. `RandomState` is the one generator whose numbers NumPy promises never to change."""
    generator = np.random.RandomState(divmod(slot.seed, 2**32))
    draws = generator.standard_normal((system.max_episode_steps, system.action_size))
    if isinstance(policy, ResidualPolicy):
        draws = np.array(list(smooth_noise(iter(draws), policy.smoothness)))
    return draws.round(_DECIMALS).astype(np.float32)


def policy_file(request: Request, plan: RoundPlan, ledger: Ledger, policy: StoredPolicy) -> str:
    """Empty where the user's controller runs alone."""
    if not has_a_graph(policy):
        return ""
    if request.purpose is Purpose.TRIAL:
        return "candidate.onnx" if request.policy_hash == plan.probe else "trial.onnx"
    if request.prior is None:
        return "candidate.onnx" if request.purpose is Purpose.GATE else "deployed.onnx"
    if re.fullmatch(r"[a-z_][a-z0-9_-]{0,40}", request.prior):
        return f"prior-{request.prior}.onnx"
    return f"prior-{list(ledger.priors).index(request.prior) + 1}.onnx"


def write_handout(place: Path, ledger: Ledger, planned: Round, policies: Mapping[str, StoredPolicy]) -> None:
    system, history = ledger.system, ledger.settings.history
    (place / "noise").mkdir(parents=True)
    for request in planned.plan.requests:
        if file_name := policy_file(request, planned.plan, ledger, policy := policies[request.policy_hash]):
            (place / file_name).write_bytes(onnx_of(policy))
    if history > 1:
        (place / "history.onnx").write_bytes(
            history_graph(ObservationHistory(history, system.observation_size, system.action_size))
        )
    rows: list[Any] = [("episode", "policy", "noise", "purpose", "stop_below", "stop_above_cost", "stop_after")]
    for slot in planned.slots:
        request = planned.request_of(slot)
        policy = policies[request.policy_hash]
        noise = f"noise/{slot.number}.csv" if action_mode(policy) == "stochastic" else ""
        if noise:
            np.savetxt(place / noise, noise_of(slot, system, policy), fmt=f"%.{_DECIMALS}f", delimiter=",")
        file_name, stops = policy_file(request, planned.plan, ledger, policy), _stop_columns(request, planned.plan)
        rows.append((slot.number, file_name, noise, request.purpose.value, *stops))
    with (place / "plan.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def _stop_columns(request: Request, plan: RoundPlan) -> tuple[float | None, float | None, int | None]:
    """The stop rule of plan.txt, for a program. None is written as a blank."""
    if (stakes := plan.stakes) is None or stakes.stop_after is None or not request.purpose.is_a_candidates:
        return None, None, None
    return stakes.valuation.failure_return, stakes.valuation.highest_cost, stakes.stop_after
