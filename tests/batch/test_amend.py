from pathlib import Path

import pandas as pd
import pytest

from tests.batch.cart import STEPS, play, write
from twbr_rllib.learning.deep import DeepLearner


def test_a_certificate_lapses_with_its_upload_and_delta_is_not_refunded(desk):
    second, third = desk.round(), desk.round()
    result = desk.do("amend", 3, "--reason", "the wrong robot")
    assert (result["lapsed"], result["deployed"]) == ([third["deployed"]], second["deployed"])
    assert result["delta_spent"] == third["delta_spent"]
    assert result["balance"] == pytest.approx(second["balance"])
    certificate = desk.json("export", "rig", "--out", "deploy")
    assert (certificate["policy_hash"], certificate["lower"]) == (second["deployed"], second["gate"]["lower"])
    assert "Upload 3, with episodes 17 to 24, was withdrawn: the wrong robot" in certificate["notices"]
    assert "pass, lapsed" in desk.say("status")
    assert len(pd.read_parquet("rig/episodes.parquet")) == 16


def test_withdrawn_rows_leave_the_learner(desk, monkeypatch):
    desk.round()
    seen, observe = [], DeepLearner.observe
    monkeypatch.setattr(
        DeepLearner, "observe", lambda self, rows, failed: seen.append(rows) or observe(self, rows, failed=failed)
    )
    desk.do("amend", 1, "--reason", "a loose sensor")
    starts = pd.read_csv("day2.csv").groupby("episode").obs_0.first()
    assert [rows.observations[0, 0] for rows in seen] == pytest.approx(starts.tolist())
    assert {len(rows) for rows in seen} == {STEPS - 1}  # the last step's outcome is not in the log


def test_without_the_priors_episodes_nothing_is_certified_until_they_are_measured_again(desk):
    passed = desk.round()["deployed"]
    assert desk.do("amend", 1, "--reason", "wrong units")["lapsed"] == [passed]
    assert not desk.json("export", "rig", "--out", "deploy")["certified"]
    again = desk.do("record", "day1.csv")
    assert (again["late"], again["certified"]) == (list(range(1, 9)), False)
    assert desk.round()["verdict"] == "pass"


def test_withdrawing_the_only_upload_starts_afresh(desk):
    desk.do("amend", 1, "--reason", "wrong robot")
    assert "No round of rig has been recorded" in desk.twbr("export", "rig", "--out", "deploy")[2]
    assert [desk.round()["verdict"], desk.round()["verdict"]] == [None, "pass"]


@pytest.mark.parametrize(("start", "verdict"), [(None, "pass"), (77, "inconclusive")])
def test_in_an_open_round_a_corrected_log_counts_and_a_second_attempt_does_not(desk, plan, start, verdict):
    desk.do("record", write("a.csv", [play(plan[1], bonus=0)]))
    desk.do("amend", 2, "--reason", "the bonus was left out")
    episodes = [play(line, start=start if line is plan[1] else None) for line in plan]
    result = desk.do("record", write("b.csv", episodes))
    assert result["verdict"] == verdict
    assert ("episode 10 run again after a withdrawal" in result["statement"]) == (start is not None)


def test_a_second_attempt_stays_one_when_it_is_withdrawn_and_uploaded_again(desk, full_plan):
    for upload, start in enumerate([None, 77], 3):
        desk.do("record", write("a.csv", [play(full_plan[0], start=start)]))
        desk.do("amend", upload, "--reason", "a mistake")
    result = desk.do(
        "record", write("b.csv", [play(line, start=77 if line is full_plan[0] else None) for line in full_plan])
    )
    assert "episode 17 run again after a withdrawal" in result["statement"]


def test_a_noiseless_episode_that_was_withdrawn_returns_to_its_own_place(desk):
    plan = desk.propose()
    desk.do("record", write("a.csv", [play(plan[6])]))
    desk.do("amend", 2, "--reason", "too soon")
    assert desk.do("record", write("b.csv", map(play, plan)))["verdict"] == "pass"


def test_a_round_whose_deployed_policy_has_lapsed_is_called_off(desk):
    desk.round()
    desk.propose()
    assert "Round 3 is open, and its plan rested on that upload" in desk.say("amend", 2, "--reason", "wrong robot")


def test_an_open_round_cannot_pass_against_a_bar_that_was_withdrawn(desk, plan):
    assert "Run no more of it" in desk.say("amend", 1, "--reason", "wrong robot")
    result = desk.do("record", write("day2.csv", map(play, plan)))
    assert (result["verdict"], result["certified"], result["priors"]) == (None, False, {})
    assert "because an upload that it rested on was withdrawn" in result["statement"]
    assert Path(desk.do("propose")["folder"], "prior-cloned.onnx").exists()


def test_amend_names_what_it_cannot_withdraw(desk):
    assert "no upload 2" in desk.refusal("amend", 2, "--reason", "x")
    assert "--reason is blank" in desk.refusal("amend", 1, "--reason", " ")
    desk.do("amend", 1, "--reason", "x")
    assert "already withdrawn" in desk.refusal("amend", 1, "--reason", "x")


@pytest.mark.parametrize("is_open", [True, False])
def test_a_withdrawal_refunds_no_failure_and_no_loss_and_a_second_upload_charges_none_twice(desk, plan, is_open):
    before = desk.do("status")["balance"]
    desk.do("record", write("a.csv", [play(plan[1])[:12]]), *["--close"] * (not is_open))
    desk.do("amend", 2, "--reason", "it never happened")
    if is_open:
        assert desk.do("status")["stop_candidate"]
        assert desk.do("record", "--close")["verdict"] == "harmful"
    after = desk.do("status")
    assert (after["failures"], after["candidate_failures"], after["balance"] < before) == (1, 1, True)
    again = desk.do("record", "a.csv")
    assert (again["failures"], again["balance"]) == (1, after["balance"])


def test_an_open_round_that_was_planned_on_withdrawn_gains_is_stopped(desk, plan):
    desk.do("record", write("a.csv", map(play, plan[1:])), "--close")
    desk.propose()
    assert "STOP RUNNING THE CANDIDATE of round 3" in desk.say("amend", 2, "--reason", "wrong robot")
