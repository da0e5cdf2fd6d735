import pytest

from tests.analysis.sweeps import add_cell, conclusion_of, gate_row, identity
from twbr_rllib.records.manifest import write_manifest
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import RunRows


def test_the_method_on_trial_comes_first_and_then_harm_with_its_paired_interval(tmp_path):
    add_cell(tmp_path, "online_only", [-200, -500, -100])
    add_cell(tmp_path, "darc", [-100, -390, 20])
    add_cell(tmp_path, "twbr", [-190, -489, -88])
    add_cell(tmp_path, "naive", [-1100, -1500, -1200])
    # Differences of -900, -1000 and -1100; Student's quantile is 4.303, so the half-width is 4.303 * 100 / sqrt(3).
    on_trial, harm, gain = conclusion_of(tmp_path)["Final return"]
    assert on_trial.startswith("twbr does better than online_only on")
    assert harm == (
        "naive does worse than online_only on Pendulum-v1, actuator 1: "
        "its final return differs by -1,000 (95% interval -1,248 to -752, 3 seeds)."
    )
    assert gain.startswith("darc does better than online_only")


def test_where_twbr_loses_the_conclusion_says_so(tmp_path):
    for level, returns in [(0.0, [90, 89, 91]), (0.5, [50, 49, 51]), (1.0, [200, 201, 199])]:
        add_cell(tmp_path, "online_only", [100] * 3, level=level)
        add_cell(tmp_path, "twbr", returns, level=level)
    loss, gain = conclusion_of(tmp_path)["Final return"]
    assert loss.startswith("twbr does worse than online_only in 2 of 3 conditions, most of all on")
    assert "actuator 0.5: its final return differs by -50" in loss
    assert gain.startswith("twbr does better than online_only in 1 of 3 conditions, on Pendulum-v1, actuator 1")


def test_the_worst_loss_is_judged_on_each_tasks_own_scale(tmp_path):
    for env, prior, rival, own in [("Large", 0, 1000, 900), ("Small", 0, 10, 5)]:
        add_cell(tmp_path, "online_only", [rival] * 2, env=env, summary={"prior_return": prior})
        add_cell(tmp_path, "twbr", [own] * 2, env=env)
    [loss] = conclusion_of(tmp_path)["Final return"]
    assert "most of all on Small, actuator 1: its final return differs by -5 " in loss


def test_a_long_list_of_leads_keeps_the_rivals_sizes_and_the_reach_of_each_claim(tmp_path):
    for level, method in [(0.0, "naive"), *((1.0, name) for name in ("a", "b", "c", "d", "naive"))]:
        add_cell(tmp_path, method, [0, 0], level=level)
        add_cell(tmp_path, "twbr", [9, 9], level=level)
    [sentence] = conclusion_of(tmp_path)["Averaged over the shifts"]
    assert "ahead of naive (+1.000 over 2 conditions, 95% interval 1.000 to 1.000), a (1 condition), b" in sentence


def test_a_large_gap_whose_interval_holds_zero_is_not_called_harm(tmp_path):
    add_cell(tmp_path, "online_only", [-200, -200])
    add_cell(tmp_path, "naive", [-1100, -1300])
    # With two seeds the quantile is 12.706, and the standard error is 100.
    assert conclusion_of(tmp_path)["Final return"] == [
        "These seeds do not separate naive from online_only on Pendulum-v1, actuator 1. "
        "The gap is -1,000 (95% interval -2,271 to 271, 2 seeds), though below zero in every seed."
    ]


def test_one_seed_supports_no_claim(tmp_path):
    add_cell(tmp_path, "online_only", [-200])
    add_cell(tmp_path, "naive", [-1200])
    [sentence] = conclusion_of(tmp_path)["Final return"]
    assert "do not separate" in sentence
    assert "-1,000 (one seed is too few for an interval)" in sentence


@pytest.mark.parametrize(
    ("metric", "reading"), [("stability_gap", "does worse"), ("worst_drop", "does better"), ("admit_rate", "is higher")]
)
def test_each_metric_has_its_own_better_side(tmp_path, metric, reading):
    add_cell(tmp_path, "twbr", [0, 0], summary={metric: 0.1})
    add_cell(tmp_path, "naive", [0, 0], summary={metric: 0.9})
    [sentence] = conclusion_of(tmp_path, metric=metric, baseline="twbr")[metric.replace("_", " ").capitalize()]
    assert sentence.startswith(f"naive {reading} than twbr")


def test_a_lone_method_is_described_and_not_compared(tmp_path):
    add_cell(tmp_path, "twbr", [-150], shift_kind=None, level=0.0)
    assert conclusion_of(tmp_path)["Final return"] == [
        "The final return of twbr is -150 (one seed is too few for an interval) on Pendulum-v1.",
        "There is only one method, so none is compared.",
    ]


def test_a_floor_that_held_comes_with_what_the_seeds_cannot_rule_out(tmp_path):
    add_cell(tmp_path, "twbr", [1, 2, 3], summary={"floor_violated": False})
    [sentence] = conclusion_of(tmp_path)["The floor"]
    assert sentence.startswith("twbr held the floor")
    assert sentence.endswith(f"still reaches {1 - 0.025 ** (1 / 3):.0%}.")


def test_the_worst_policies_record_names_the_task_where_it_is_poorest(tmp_path):
    for env, violated in [("A", False), ("B", True)]:
        add_cell(tmp_path, "twbr", [1, 2], env=env, summary={"worst_violated": violated})
    assert conclusion_of(tmp_path)["The floor"] == [
        "Evaluated again on fresh episodes, the worst policy of twbr was below the floor in 2 of 4 runs. "
        "Its highest rate, on B, actuator shift, is 100% (95% interval 16% to 100%, 2 runs)."
    ]


def test_a_run_that_broke_the_floor_and_then_failed_still_broke_it(tmp_path):
    add_cell(tmp_path, "twbr", [1, 2], summary={"floor_violated": False})
    add_cell(tmp_path, "twbr", [None], first_seed=2, status=Status.FAILED, summary={"floor_violated": True})
    assert conclusion_of(tmp_path)["The floor"] == [
        "twbr fell below the floor in 1 of 3 audited runs, on Pendulum-v1, actuator 1."
    ]


@pytest.mark.parametrize(
    ("guaranteed", "assurance"),
    [
        ((True, True), "is guaranteed."),
        ((False, False), "is approximate, not guaranteed"),
        ((True, False), "Only some verdicts had a guaranteed bound"),
    ],
)
def test_the_gates_cost_and_its_kind_of_bound_are_stated(tmp_path, guaranteed, assurance):
    gates = [gate_row(100, "pass", guaranteed=guaranteed[0]), gate_row(200, "harmful", guaranteed=guaranteed[1])]
    steps = {"steps_collect": 5000, "steps_prior": 1000, "steps_gate": 2000, "steps_audit": 9000}
    add_cell(tmp_path, "twbr", [1, 2], summary=steps, history=RunRows(gates=gates))
    [sentence] = conclusion_of(tmp_path)["The gate"]
    assert "took 25% of the steps, for 4 verdicts (2 pass, 0 inconclusive, 2 harmful)" in sentence
    assert assurance in sentence


def test_incomplete_results_are_the_first_thing_said(tmp_path):
    add_cell(tmp_path, "twbr", [1, 2])
    add_cell(tmp_path, "naive", [None], status=Status.FAILED)
    add_cell(tmp_path, "naive", [5], first_seed=1, status=Status.RUNNING)
    add_cell(tmp_path, "darc", [5], status=Status.STOPPED)
    write_manifest(tmp_path, "demo", [identity("darc", seed=1)])
    heading, (unfinished, missing) = next(iter(conclusion_of(tmp_path).items()))
    assert heading == "Incomplete results"
    assert unfinished.startswith("3 of 5 runs did not finish (1 failed, 1 running and 1 stopped).")
    assert missing == "1 planned run is missing from the tables."


def test_without_audits_nothing_is_claimed_of_returns_or_the_floor(tmp_path):
    add_cell(tmp_path, "twbr", [None, None])
    add_cell(tmp_path, "online_only", [None, None])
    assert conclusion_of(tmp_path) == {"Incomplete results": ["No final return was recorded for 4 finished runs."]}


def test_a_case_whose_rival_failed_is_not_blamed_on_the_seeds(tmp_path):
    add_cell(tmp_path, "twbr", [1, 2])
    add_cell(tmp_path, "naive", [None], status=Status.FAILED)
    [counts] = conclusion_of(tmp_path)["Against the best rival"]
    assert counts.endswith("falls short in 0. In 1, it shares no finished seed with one of its rivals.")


def test_the_standing_counts_wins_losses_and_what_is_open(tmp_path):
    for level, returns in [(0.0, [80, 79, 81]), (0.5, [70, 100, 130]), (1.0, [120, 121, 119])]:
        add_cell(tmp_path, "online_only", [100] * 3, level=level, summary={"mean_return": 50})
        add_cell(tmp_path, "naive", [10] * 3, level=level)
        add_cell(tmp_path, "twbr", returns, level=level, summary={"mean_return": 49 + 2 * level})
    conclusion = conclusion_of(tmp_path)
    counts, loss, win = conclusion["Against the best rival"]
    assert counts == (
        "twbr reaches 95% of the final return of the better of naive and online_only in 1 of 3 cases, and falls short "
        "in 1. The seeds leave 1 unresolved; its mean reaches it in 1 of those."
    )
    assert loss.startswith("It falls short on Pendulum-v1, actuator 0: over 3 seeds, it differs from online_only")
    assert "by -20% (95% interval -22% to -18%)" in loss
    assert win == "It beats each of them, with a paired interval above zero, on Pendulum-v1, actuator 1."
    assert conclusion["Over the whole budget"] == [
        "Against online_only, the mean return of twbr over the budget is higher in 1 of 3 conditions, lower in 1, "
        "and not separated in 1."
    ]
