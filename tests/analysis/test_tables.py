"""The report's tables, from parquet files whose values are chosen so that each can be worked by hand."""

import numpy as np
import pytest

from tests.analysis.sweeps import add_cell, gate_row, progress_row, rows_of, with_ends
from twbr_analysis import load_tables
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import EpisodeRow, Status
from twbr_rllib.records.tables import RunRows

REACH = 4.3027 / 3**0.5  # the half-width for three seeds, in their standard deviations
GATED = {"gate": {"enabled": True, "delta": 0.05}}


def around(mean, deviation):
    return pytest.approx((mean, mean - REACH * deviation, mean + REACH * deviation), rel=1e-4)


def test_each_of_the_papers_metrics_has_its_mean_and_interval(tmp_path):
    for seed in range(3):
        gains = {"final_gain": 10 * seed, "best_gain": 50 + 2 * seed, "worst_drop": -30 - seed}
        summary = gains | {"stability_gap": 3.0 * seed, "floor_violated": seed > 0, "admit_rate": 0.4 + seed / 10}
        rows = [progress_row(1, 0, td_drift=99, td_drift_admitted=4 + seed), progress_row(2, 0, td_drift=20 + 4 * seed)]
        add_cell(tmp_path, "twbr", [100 + seed], first_seed=seed, summary=summary, history=RunRows(rows))
    tables = load_tables(tmp_path)
    [returns], [stability], [diagnostics] = (
        tables[name].to_dict("records") for name in ("returns", "stability", "diagnostics")
    )
    assert with_ends(returns, "final_return") == around(101, 1)
    assert with_ends(returns, "final_gain") == around(10, 10)
    assert with_ends(returns, "best_gain") == around(52, 2)
    assert with_ends(stability, "worst_drop") == around(-31, 1)
    assert with_ends(stability, "stability_gap") == pytest.approx((3, 0, 3 + 3 * REACH), rel=1e-4)  # never negative
    assert with_ends(stability, "floor_violated") == pytest.approx((2 / 3, 0.0943, 0.975 ** (1 / 3)), abs=1e-4)
    assert with_ends(diagnostics, "admit_rate") == around(0.5, 0.1)
    assert with_ends(diagnostics, "td_drift") == around(24, 4)
    assert with_ends(diagnostics, "td_drift_admitted") == around(5, 1)


@pytest.mark.parametrize(
    ("better", "ours", "reading", "relative"),
    [
        ([100, 200, 300], [96, 192, 288], "unresolved", -0.04),
        ([100, 101, 102], [97, 98, 99], "holds", -3 / 101),
        ([100, 101, 102], [94, 95, 96], "fails", -6 / 101),
        ([-100, -101, -102], [-104, -105, -106], "holds", -4 / 101),
        ([-100, -101, -102], [-106, -107, -108], "fails", -6 / 101),
        ([100], [500], "unresolved", 4),
    ],
)
def test_the_margin_is_five_percent_of_the_better_rivals_absolute_mean(tmp_path, better, ours, reading, relative):
    add_cell(tmp_path, "online_only", [-1000, -1001, -1002])
    add_cell(tmp_path, "naive", better)
    add_cell(tmp_path, "twbr", ours)
    [row] = rows_of("margin", tmp_path)
    assert (row["best_rival"], row["reading"], row["relative"]) == ("naive", reading, pytest.approx(relative))


def test_the_margin_must_also_hold_against_a_rival_that_only_seems_worse(tmp_path):
    add_cell(tmp_path, "online_only", [100, 100, 100])
    add_cell(tmp_path, "naive", [10, 90, 170])
    add_cell(tmp_path, "twbr", [110, 111, 112])
    [row] = rows_of("margin", tmp_path)
    assert (row["best_rival"], row["reading"], row["beats_all"]) == ("online_only", "unresolved", False)


def test_the_margin_is_unresolved_where_a_rival_failed(tmp_path):
    add_cell(tmp_path, "online_only", [1, 2, 3])
    add_cell(tmp_path, "naive", [None] * 3, status=Status.FAILED)
    add_cell(tmp_path, "twbr", [110, 111, 112])
    assert [row["reading"] for row in rows_of("margin", tmp_path)] == ["unresolved"]


def test_the_method_is_set_against_each_arm_on_both_returns(tmp_path):
    add_cell(tmp_path, "twbr", [131, 232, 333], summary={"mean_return": 40})
    add_cell(tmp_path, "naive", [100, 200, 300], summary={"mean_return": 50})
    add_cell(tmp_path, "online_only", [1], summary={"mean_return": 1})
    rows = {(row["metric"], row["rival"]): row for row in rows_of("head_to_head", tmp_path)}
    assert with_ends(rows["final_return", "naive"], "difference") == around(32, 1)
    assert {key: (row["reading"], row["relative"]) for key, row in rows.items()} == {
        ("final_return", "naive"): ("higher", 0.16),
        ("mean_return", "naive"): ("lower", -0.2),
        ("final_return", "online_only"): ("too few seeds", 130),
        ("mean_return", "online_only"): ("too few seeds", 39),
    }


@pytest.mark.parametrize("offset", [0, -5000])
def test_a_lead_is_averaged_over_the_shifts_that_the_rival_ran(tmp_path, offset):
    for level, returns in [(0.0, [90, 100, 110]), (0.5, [0, 0, 0]), (1.0, [50, 60, 70])]:
        add_cell(tmp_path, "twbr", np.add(returns, offset), level=level)
    for level in (0.0, 1.0):
        add_cell(tmp_path, "rlpd", np.add([50, 50, 50], offset), level=level)
    tables = load_tables(tmp_path)
    [lead] = tables["leads"].to_dict("records")
    # The seeds lead by 20, 30 and 40 on average, and the task's means span 100.
    assert (with_ends(lead, "lead"), with_ends(lead, "lead_in_return")) == (around(0.3, 0.1), around(30, 10))
    assert (lead["conditions"], lead["reading"], lead["improvement"]) == (2, "ahead", pytest.approx((1 + 2.5 / 3) / 2))
    assert list(tables["scores"].query("arm == 'twbr'")["score"]) == pytest.approx([1, 0, 0.6])
    # Only the shared shifts: the middle half of 0.5, 0.6, 0.7, 0.9, 1 and 1.1.
    assert dict(tables["aggregates"][["arm", "iqm"]].to_numpy()) == pytest.approx({"twbr": 0.8, "rlpd": 0.5})


def test_violations_are_counted_by_task_with_the_unfinished_runs_named(tmp_path):
    for level, again in [(0.0, False), (1.0, True)]:
        summary = {"floor_violated": False, "worst_violated": again}
        add_cell(tmp_path, "twbr", [1] * 5, level=level, summary=summary, settings=GATED)
    failed = {"status": Status.FAILED, "summary": {"floor_violated": True}}
    add_cell(tmp_path, "twbr", [None], first_seed=5, settings=GATED, **failed)
    [row] = rows_of("floor", tmp_path)
    assert (row["delta"], row["runs"], row["violations"], row["below_again"]) == (0.05, 10, 0, 5)
    assert with_ends(row, "worst_violated") == pytest.approx((0.5, 0.1871, 0.8129), abs=1e-4)
    assert row["left_out"] == "1 unfinished, 1 of them below the floor"


def test_the_gates_cost_risk_and_effect(tmp_path):
    gates = [gate_row(1, "pass", worst_return=3.0), gate_row(2, "harmful", episodes=2, worst_return=-7.0, failures=1)]
    for seed in range(3):
        summary = {"steps_collect": 800 - 10 * seed, "steps_gate": 200 + 10 * seed, "mean_return": 70 + seed}
        add_cell(tmp_path, "twbr", [1], first_seed=seed, summary=summary, history=RunRows(gates=gates), settings=GATED)
    add_cell(tmp_path, "no_gate", [1] * 3, summary={"mean_return": 80}, settings={"gate": {"enabled": False}})
    add_cell(tmp_path, "naive", [1] * 3, settings={"gate": {"enabled": False}, "replay": {"weight": "uniform"}})
    tables = load_tables(tmp_path)
    [cost], [risk], [effect] = (tables[f"gate_{name}"].to_dict("records") for name in ("cost", "risk", "effect"))
    assert (with_ends(cost, "budget_share"), cost["pass"], cost["harmful"]) == (around(0.21, 0.01), 3, 3)
    assert (risk["episodes"], risk["harmful_episodes"], risk["failed_episodes"], risk["worst_episode"]) == (
        21,
        6,
        3,
        -7,
    )
    assert (effect["twin"], with_ends(effect, "mean_return")) == ("no_gate", around(-9, 1))


def test_a_regime_lasts_until_the_next_begins(tmp_path):
    rows = [
        progress_row(steps, 0, regime=regime) for steps, regime in [(1, None), (2, "I"), (3, "I"), (5, "II"), (9, "II")]
    ]
    add_cell(tmp_path, "twbr", [1], history=RunRows(rows))
    spans = [(row["regime"], row["start"], row["end"]) for row in rows_of("regimes", tmp_path)]
    assert spans == [("I", 2, 5), ("II", 5, 9)]


def test_without_audits_the_last_return_is_from_episodes_that_decided_nothing(tmp_path):
    played = [("a", Purpose.PRIOR, [1, 2]), ("a", Purpose.COLLECT, [3]), ("b", Purpose.GATE, [99])]
    episodes = [
        EpisodeRow(steps=1, purpose=purpose, policy_hash=policy, seed=0, episode_return=value, length=1)
        for policy, purpose, returns in [*played, ("b", Purpose.COLLECT, [10, 20, 30])]
        for value in returns
    ]
    progress = [progress_row(1, None), progress_row(2, None, deployed_hash="b")]
    passed, lapsed = gate_row(2, "pass", policy_hash="b", mean=99.0), gate_row(3, "pass", policy_hash="c", mean=500.0)
    add_cell(tmp_path, "twbr", [None], history=RunRows(progress, [passed, lapsed], episodes))
    [row] = rows_of("observed", tmp_path)
    assert (with_ends(row, "first_return"), with_ends(row, "last_return")) == (around(2, 1), around(20, 10))
    assert row["gate_mean"] == 99
