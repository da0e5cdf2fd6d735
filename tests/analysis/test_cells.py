import shutil

import pytest

from tests.analysis.sweeps import add_cell, identity, progress_row, rows_of, study_of
from twbr_analysis import load_results
from twbr_rllib.records.manifest import write_manifest
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import RunRows, amend_run


def means(*folders):
    return load_results(*folders).runs.groupby(["condition", "arm"])["final_return"].mean().to_dict()


def differences(study):
    return {
        (each.cell.arm, each.rival and each.rival.arm): each.difference and each.difference.values
        for each in study.differences
    }


def test_a_presets_own_settings_stay_out_of_the_names(tmp_path):
    add_cell(tmp_path, "twbr", [1, 3], settings={"gate": {"enabled": True}})
    add_cell(tmp_path, "naive", [5, 7], settings={"gate": {"enabled": False}})
    add_cell(tmp_path, "naive", [9], settings={"gate": {"enabled": False}}, level=0.5)
    assert means(tmp_path) == {
        ("Pendulum-v1, actuator 1", "twbr"): 2,
        ("Pendulum-v1, actuator 1", "naive"): 6,
        ("Pendulum-v1, actuator 0.5", "naive"): 9,
    }


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ({"settings": {"learner": {"batch_size": 128}}}, {"settings": {"learner": {"batch_size": 64}}}, "size=64"),
        ({"settings": {"priors": {"offline": {}}}}, {"settings": {"priors": {"cloned": {}}}}, "priors.cloned={}"),
        ({}, {"settings": {"networks": {"hidden": [8, 8]}}}, "networks.hidden=[8, 8]"),
        ({}, {"settings": {"env_config": {"size": 3}}}, "env_config.size=3"),
        ({}, {"data_hash": "d1"}, "data_hash=d1"),
        ({}, {"physics_hash": "other"}, "physics_hash=other"),
        ({"versions": '{"files": {"code": ["a"]}}'}, {"versions": '{"files": {"code": ["b"]}}'}, 'code.hash=["b"]'),
        ({}, {"versions": '{"files": {"priors": {"mine": {"path": "b"}}}}'}, "priors.mine.path.hash=b"),
        ({}, {"budget": 9000}, "budget=9000"),
    ],
)
def test_runs_from_before_and_after_an_edit_are_not_pooled(tmp_path, before, after, named):
    add_cell(tmp_path, "twbr", [1, 3], **before)
    add_cell(tmp_path, "twbr", [10, 30], first_seed=2, **after)
    found = {mean: " ".join(names) for names, mean in means(tmp_path).items()}
    assert set(found) == {2, 20}
    assert named in found[20]
    assert len(study_of(tmp_path).cells) == 2


def test_a_shift_that_does_not_stay_at_its_level_says_so_in_its_name(tmp_path):
    add_cell(tmp_path, "twbr", [1], level=0.0, settings={"shift": {"spread": 0.0, "drift": {"to": 1.0}}})
    assert means(tmp_path) == {("Pendulum-v1, actuator 0 (shift.drift.to=1.0)", "twbr"): 1}


def test_a_name_leaves_out_a_spread_of_zero(tmp_path):
    for spread in (0.0, 0.25):
        add_cell(tmp_path, "twbr", [spread], settings={"shift": {"spread": spread}})
    assert means(tmp_path) == {
        ("Pendulum-v1, actuator 1", "twbr"): 0,
        ("Pendulum-v1, actuator 1 (shift.spread=0.25)", "twbr"): 0.25,
    }


def test_a_repeated_seed_is_never_counted_as_a_second_sample(tmp_path):
    add_cell(tmp_path, "twbr", [1], run_id="before")
    add_cell(tmp_path, "twbr", [9], run_id="after")
    assert {arm: mean for (_, arm), mean in means(tmp_path).items()} == {
        "twbr (run_id=before)": 1,
        "twbr (run_id=after)": 9,
    }


def test_folders_tell_apart_the_seeds_that_they_repeat(tmp_path):
    add_cell(tmp_path / "a", "twbr", [1, 3], sweep="a")
    add_cell(tmp_path / "b", "twbr", [10, 30], sweep="b")
    assert sorted(means(tmp_path / "a", tmp_path / "b").values()) == [2, 20]


def test_further_seeds_in_another_folder_join_their_cell(tmp_path):
    add_cell(tmp_path / "a", "twbr", [1, 3])
    add_cell(tmp_path / "b", "twbr", [8], first_seed=2)
    assert list(means(tmp_path / "a", str(tmp_path / "b")).values()) == [4]


def test_a_run_in_two_folders_counts_once_as_its_finished_copy(tmp_path):
    early, late = tmp_path / "early", tmp_path / "late"
    add_cell(early, "twbr", [None], status=Status.RUNNING, history=RunRows([progress_row(100, 1.0)]))
    shutil.copytree(early, late)
    add_cell(late, "twbr", [2], history=RunRows([progress_row(100, 1.0), progress_row(200, 2.0)]))
    results = load_results(early, late, late)
    assert list(results.runs["status"]) == ["finished"]
    assert results.progress[["arm", "steps"]].to_numpy().tolist() == [["twbr", 100], ["twbr", 200]]


def test_differences_pair_the_seeds_that_both_arms_finished(tmp_path):
    add_cell(tmp_path, "online_only", [100, 200, 300])
    add_cell(tmp_path, "online_only", [400], first_seed=3, status=Status.STOPPED)
    add_cell(tmp_path, "twbr", [201, 302, 403, 504], first_seed=1)
    assert differences(study_of(tmp_path)) == {("twbr", "online_only"): (1, 2)}


def test_each_variant_meets_the_baseline_that_shares_its_setting(tmp_path):
    for size, rival in [(64, 10), (128, 20)]:
        add_cell(tmp_path, "online_only", [rival], settings={"size": size})
    for size in (64, 128, 256):
        add_cell(tmp_path, "twbr", [100], settings={"size": size})
    assert differences(study_of(tmp_path)) == {
        ("twbr (size=64)", "online_only (size=64)"): (90,),
        ("twbr (size=128)", "online_only (size=128)"): (80,),
        ("twbr (size=256)", None): None,
    }


def test_a_baseline_on_other_data_is_no_rival(tmp_path):
    add_cell(tmp_path, "online_only", [1, 2], data_hash="old")
    add_cell(tmp_path, "twbr", [5, 6], data_hash="new")
    assert differences(study_of(tmp_path)) == {("twbr", None): None}


def test_rivals_from_another_sweep_meet_the_method_whatever_their_audits_and_learners(tmp_path):
    add_cell(tmp_path / "a", "twbr", [7, 8], sweep="a", shift_kind="mass", settings={"audit": {"episodes": 9}})
    add_cell(tmp_path / "b", "twbr", [10, 20], sweep="b", settings={"audit": {"episodes": 3}})
    add_cell(tmp_path / "c", "rlpd", [1, 2], sweep="c", settings={"audit": {"episodes": 1}, "learner": {"ratio": 20}})
    [row] = rows_of("head_to_head", tmp_path)
    assert (row["task"], row["rival"], row["difference"]) == ("Pendulum-v1, actuator shift", "rlpd", 13.5)


@pytest.mark.parametrize("other", [{"budget": 9000}, {"data_hash": "d1"}, {"physics_hash": "other"}])
def test_rivals_that_were_set_another_problem_are_not_compared(tmp_path, other):
    add_cell(tmp_path / "a", "twbr", [10, 20], sweep="a")
    add_cell(tmp_path / "b", "rlpd", [1, 2], sweep="b", **other)
    assert rows_of("head_to_head", tmp_path) == []


def test_sweeps_that_disagree_on_a_method_are_tasks_of_their_own(tmp_path):
    for sweep, size in [("small", 64), ("large", 256)]:
        add_cell(tmp_path / sweep, "twbr", [size], sweep=sweep, settings={"size": size})
    assert means(tmp_path) == {
        ("Pendulum-v1, actuator 1 [small]", "twbr"): 64,
        ("Pendulum-v1, actuator 1 [large]", "twbr"): 256,
    }


def test_planned_runs_that_never_began_are_listed_even_where_a_whole_sweep_did_not(tmp_path):
    add_cell(tmp_path / "a", "twbr", [1])
    write_manifest(tmp_path / "a", "demo", [identity(), identity(seed=1), identity("naive", level=0.0)])
    write_manifest(tmp_path / "b", "demo", [identity("rlpd", seed=4)])
    assert [
        (row["shift_level"], row["arm"], row["seed"], row["status"]) for row in rows_of("unfinished", tmp_path)
    ] == [
        (1, "twbr", 1, "missing"),
        (0, "naive", 0, "missing"),
        (1, "rlpd", 4, "missing"),
    ]
    assert rows_of("returns", tmp_path)[0]["left_out"] == "1 missing"


def test_a_run_that_the_search_stopped_is_shown_and_enters_no_comparison(tmp_path):
    add_cell(tmp_path, "online_only", [10, 20, 30])
    add_cell(tmp_path, "twbr", [11, 22, -999])
    amend_run(tmp_path, identity(seed=2).run_id, status=Status.STOPPED, stopped_early=True)
    assert differences(study_of(tmp_path)) == {("twbr", "online_only"): (1, 2)}
    assert [row["status"] for row in rows_of("unfinished", tmp_path)] == ["stopped early by the search"]
