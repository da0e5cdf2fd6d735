"""What the report says of the runs' answers, their failures, the account and the gate's cost."""

import pytest

from tests.analysis.sweeps import add_cell, conclusion_of, episode_row, gate_row, progress_row, rows_of, study_of
from twbr_analysis import load_results
from twbr_analysis.tables import build_tables
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import RunRows

GATED, UNGATED = ({"gate": {"enabled": state}} for state in (True, False))
BETTER = {"answer": "better_so_far", "episodes_needed": 12, "statement": "Better so far."}
WHERE = "Pendulum-v1, actuator 1"


def add_runs(folder, method, summaries, **which):
    for seed, summary in enumerate(summaries):
        add_cell(folder, method, [1], first_seed=seed, summary=summary, **which)


def test_answers_are_tallied_and_each_kind_is_given_in_full(tmp_path):
    certified = {"answer": "certified", "statement": "Good.", "guaranteed": True}
    kept = {"answer": "keep_controller", "statement": "Keep it.", "episodes_needed": 90}
    add_runs(tmp_path, "twbr", [certified, certified, certified, kept, BETTER | {"episodes_needed": None}, {}])
    assert conclusion_of(tmp_path)["The answer"] == [
        'The answer of twbr is "certified" in 3, "better so far, not certified" in 1 and "keep your controller" in 1 '
        "of 5 runs.",
        f"twbr on {WHERE}, seed 0: Good.",
        f"twbr on {WHERE}, seed 3: Keep it.",
        f"twbr on {WHERE}, seed 4: Better so far.",
        "The table of statements has all 5 answers in full.",
    ]
    [row] = rows_of("answers", tmp_path)
    assert [row[name] for name in ("certified", "approximate", "better_so_far", "keep_controller")] == [3, 0, 1, 1]


@pytest.mark.parametrize(
    ("file", "command"),
    [("notes.txt", "twbr certify 'my plant' r1"), ("batch.json", "twbr batch propose 'my plant' --certify")],
)
def test_better_so_far_comes_with_the_command_for_its_kind_of_folder(tmp_path, monkeypatch, file, command):
    monkeypatch.chdir(tmp_path)
    add_cell("my plant", "twbr", [1], summary=BETTER, run_id="r1")
    (tmp_path / "my plant" / file).write_text("{}")
    assert conclusion_of("my plant")["The answer"] == [
        f"twbr on {WHERE}, seed 0: Better so far. To play the episodes that are still needed: {command}"
    ]


def test_a_run_that_went_on_to_certify_stays_in_its_cell(tmp_path):
    add_cell(tmp_path, "twbr", [1], settings={"budget": 8000})
    add_cell(tmp_path, "twbr", [3], first_seed=1, settings={"budget": 8000}, budget=9200)
    [row] = rows_of("returns", tmp_path)
    assert (row["task"], row["final_return"]) == ("Pendulum-v1, actuator shift", 2)
    assert conclusion_of(tmp_path)["The answer"][0].startswith("1 run went on past the planned budget")


def test_what_an_approximate_bound_passed_is_never_called_certified(tmp_path):
    history = RunRows([progress_row(100, 1.0, certified=False), progress_row(200, 2.0, certified=True)])
    claims = {"certified_from": 200, "answer": "certified", "statement": "Certified."}
    add_runs(tmp_path, "twbr", [claims | {"guaranteed": False}, claims | {"guaranteed": True}], history=history)
    results = load_results(tmp_path)
    runs = results.runs[["answer", "certified_from", "approximate_from"]].fillna(-1).to_numpy().tolist()
    assert runs == [["approximate", -1, 200], ["certified", 200, -1]]
    progress = results.progress.merge(results.runs[["run_id", "seed"]]).query("steps == 200").sort_values("seed")
    assert progress[["certified", "approximate"]].to_numpy().tolist() == [[False, True], [True, False]]
    assert conclusion_of(tmp_path)["The answer"][1].endswith('"passed an approximate bound, not certified".')


def test_failures_are_counted_for_gated_and_ungated_arms_and_unfinished_runs(tmp_path):
    counts = [{"failures": total, "candidate_failures": own} for total, own in [(3, 2), (1, 1)]]
    add_runs(tmp_path, "twbr", counts, settings=GATED)
    add_runs(tmp_path, "naive", [{"failures": 258}], settings=UNGATED, status=Status.FAILED)
    add_runs(tmp_path, "online_only", [{"failures": 0}] * 2, settings=UNGATED)
    assert conclusion_of(tmp_path)["Failures"] == [
        "twbr (gated) failed in 4 episodes over 2 runs, at most 3 in one. "
        "Candidates played 3 of them, in trials and gates.",
        "naive (no gate) failed in 258 episodes over 1 run.",
        "No episode failed in the 2 runs of online_only (no gate).",
    ]
    totals = {row["arm"]: row["failures"] for row in rows_of("failures", tmp_path)}
    assert totals == {"twbr": 4, "naive": 258, "online_only": 0}


@pytest.mark.parametrize(
    ("lowest", "opening"),
    [
        (30.0, "No candidate of twbr overdrew the account, in 2 runs. At worst, one left a balance of 30 "),
        (-1e-13, "No candidate of twbr overdrew the account, in 2 runs."),
        (-0.5, "Candidates of twbr overdrew the account in 1 of 2 runs. At worst, one left a balance of -0.5 "),
    ],
)
def test_the_account_is_judged_from_the_data_and_on_each_runs_own_scale(tmp_path, lowest, opening):
    accounts = [{"allowance": 3.0, "lowest_balance": 2.0}, {"allowance": 300.0, "lowest_balance": lowest}]
    add_runs(tmp_path, "twbr", accounts)
    [sentence] = conclusion_of(tmp_path)["The account"]
    assert sentence.startswith(opening)
    assert sentence.endswith(f"from an allowance of 300, on {WHERE}, seed 1.")
    assert rows_of("account", tmp_path)[0]["overdrawn"] == (lowest == -0.5)


def test_the_deployed_policys_bad_luck_is_not_blamed_on_a_candidate(tmp_path):
    history = RunRows([progress_row(100, 1.0, balance=-4.0), progress_row(200, 1.0, balance=1.0)])
    add_cell(tmp_path, "twbr", [1], summary={"allowance": 0.0}, history=history)
    assert conclusion_of(tmp_path)["The account"] == [
        "No candidate of twbr drew on the account, in 1 run. "
        "The deployed policy's own episodes took the balance below zero in 1 run."
    ]


@pytest.mark.parametrize(
    ("other", "against"),
    [({}, "the same arm with no gate"), ({"replay": {"share": 0}}, "online_only, which has no gate and differs in")],
)
def test_the_gates_cost_is_in_the_episodes_played_and_not_the_deployed_policys_return(tmp_path, other, against):
    steps = {"steps_collect": 1000, "steps_prior": 1000, "steps_gate": 2000, "steps_trial": 4000}
    gated = [steps | {"mean_return": 20, "played_return": played} for played in (96, 97, 98)]
    add_runs(tmp_path, "twbr", gated, settings=GATED, history=RunRows(gates=[gate_row(1, "pass")]))
    add_runs(tmp_path, "online_only", [{"mean_return": 10, "played_return": 100}] * 3, settings=UNGATED | other)
    conclusion = conclusion_of(tmp_path)
    cost, effect = conclusion["The gate"]
    assert "took 25% of the steps" in cost
    assert "Trials took another 50% of the steps." in cost
    assert effect.startswith(f"Against {against}")
    # The half-width is 4.303 / sqrt(3).
    assert effect.endswith(f"that it played differs by -3 (95% interval -5.48 to -0.516, 3 seeds) on {WHERE}.")
    assert (
        "episodes that twbr played is higher in 0 of 1 condition, lower in 1" in conclusion["Over the whole budget"][0]
    )


def test_returns_from_the_budget_are_marked_and_the_run_keeps_its_own_view(tmp_path):
    history = RunRows([progress_row(100, 5.0)], episodes=[episode_row(100, "prior", 5.0)])
    add_cell(tmp_path, "twbr", [5], summary={"returns_from": "budget"}, history=history)
    add_cell(tmp_path, "naive", [5], summary={"returns_from": "audits"}, history=history)
    conclusion, tables = conclusion_of(tmp_path), build_tables(study_of(tmp_path))
    assert next(iter(conclusion)) == "Runs with no audits"
    assert "come from the budget's own episodes" in conclusion["Runs with no audits"][0]
    assert "The floor" not in conclusion
    assert tables["observed"].frame[["arm", "first_return"]].to_numpy().tolist() == [["twbr", 5]]
    assert tables["returns"].frame.set_index("arm")["unaudited_runs"].dropna().to_dict() == {"twbr": 1}
    assert all("budget's own episodes" in tables[name].note for name in ("returns", "head_to_head", "margin"))
