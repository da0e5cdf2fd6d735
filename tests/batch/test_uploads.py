"""What `record` catches and names."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.batch.cart import HEADER, STEPS, play, read_plan, write
from tests.batch.conftest import of


def total(episode):
    return sum(row[-1] for row in episode)


def test_a_whole_round_gets_its_verdict_from_the_returns_in_the_log(desk, plan):
    episodes = [play(line) for line in plan]
    result = desk.do("record", write("day2.csv", episodes))
    assert (result["verdict"], result["recorded"], result["closed"]) == ("pass", list(range(9, 17)), True)
    assert result["gate"]["mean"] == pytest.approx(sum(map(total, map(play, of("gate", plan)))) / 3, rel=1e-6)
    assert (result["answer"], result["certified"], result["failures"]) == ("certified", True, 0)


def test_a_round_may_come_in_parts_in_any_order_and_under_any_labels(desk, full_plan):
    episodes = [[[99 - place, *row[1:]] for row in play(line)] for place, line in enumerate(full_plan)]
    first = desk.do("record", write("evening.csv", episodes[:4:-1]))
    assert (first["recorded"], first["missing"], first["closed"]) == ([18, 20, 23], [17, 19, 21, 22, 24], False)
    for place, episode in enumerate(episodes[:5]):
        write(f"morning-{place}.csv", [episode])
    assert desk.do("record", "morning-*.csv")["verdict"] == "pass"


def test_noiseless_episodes_enter_the_bounds_in_an_order_that_no_upload_can_choose(desk):
    episodes, orders = sorted(map(play, desk.propose()), key=total), []
    shutil.copytree("rig", "copy")
    for folder, uploaded in {"rig": episodes, "copy": episodes[::-1]}.items():
        desk.json("batch", "record", folder, write("a.csv", uploaded))
        orders.append(pd.read_parquet(f"{folder}/episodes.parquet").episode_return.tolist())
    assert orders[0] == orders[1]


@pytest.mark.parametrize("digits", [".3f", ".4g", ".17g"])
def test_rounding_is_forgiven(desk, full_plan, digits):
    assert desk.do("record", write("day3.csv", map(play, full_plan), digits))["verdict"] == "pass"


def test_one_action_that_is_off_by_a_hundredth_is_caught_at_its_step(desk, full_plan):
    episode = play(full_plan[0])
    episode[23][4] += 0.01
    assert "starts as episode 17, but its action at step 23" in desk.refusal("record", write("a.csv", [episode]))


def test_the_same_file_is_never_counted_twice_whatever_is_done_to_it(desk, plan):
    shutil.copy("day1.csv", "renamed.csv")
    log = pd.read_csv("day1.csv")
    log.sort_values(["episode", "time"], ascending=[False, True]).to_csv("reordered.csv", index=False)
    log.round(3).to_csv("spreadsheet.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    log.assign(reward=0.0).to_csv("other-rewards.csv", index=False)
    log[log.time < 2].to_csv("shortened.csv", index=False)
    for name in ("day1", "renamed", "reordered", "spreadsheet", "other-rewards", "shortened"):
        refusal = desk.refusal("record", f"{name}.csv")
        assert "never counted twice" in refusal
        assert "is already recorded as episode 3, from day1.csv (its episode 3) in upload 1" in refusal


def test_of_overlapping_files_only_the_new_episodes_count(desk, plan):
    episodes = [play(line) for line in plan]
    desk.do("record", write("noon.csv", episodes[:3]))
    result = desk.do("record", write("night.csv", episodes), write("copy.csv", episodes[-1:]))
    assert (result["recorded"], len(result["repeats"])) == ([12, 13, 14, 15, 16], 4)
    assert len(pd.read_parquet("rig/episodes.parquet")) == 16


def test_a_file_that_was_copied_in_mid_episode_does_not_cost_the_round(desk, full_plan):
    episodes = [play(line) for line in full_plan[1:] + full_plan[:1]]
    desk.do("record", write("noon.csv", [episodes[0], episodes[1][:15]]))
    taken_over = [*episodes[1][:15], *([*row[:4], 0.0, row[5]] for row in episodes[1][15:])]
    assert desk.do("record", write("a.csv", [taken_over, episodes[2]]))["recorded"] == [20]
    refusal = desk.refusal("record", write("night.csv", episodes))
    assert "episode 19 counts as aborted, after 15 steps, from noon.csv (its episode 2) in upload 3" in refusal
    desk.do("amend", 3, "--reason", "copied too soon")
    assert desk.do("record", "night.csv")["verdict"] == "pass"


def test_a_candidate_is_not_scored_by_another_reward_than_its_bar(desk, plan, monkeypatch):
    Path("lenient.py").write_text("def reward(observation, action, next_observation):\n    return 1.0\n")
    monkeypatch.syspath_prepend(Path.cwd())
    log, key = write("day2.csv", map(play, plan)), "data.reward=lenient:reward"
    assert "from lenient:reward, and those of upload 1 came from the logs" in desk.refusal("record", log, key)
    assert desk.do("record", log, key, "--system-changed")["verdict"] is None
    episodes = [play(line) for line in desk.propose()]
    desk.do("record", write("a.csv", episodes[:2]), key)
    assert f"Give {key}" in desk.refusal("record", write("b.csv", episodes[2:]))
    assert desk.do("record", "b.csv", key)["gate"]["mean"] == STEPS


def test_the_old_data_is_no_upload(desk, plan):
    assert "an episode of the old data" in desk.refusal("record", "old.csv")


def test_a_log_from_the_wrong_policy_refuses_the_upload_and_is_named(desk, full_plan):
    desk.round()
    later, stale = desk.propose(), full_plan[0]["folder"] / "trial.onnx"
    trial = of("trial", later)[0]
    assert (
        f"it was played by the wrong policy: it has the noise of episode {trial['episode']}, which is planned for the "
        "exploring candidate of round 4, but its actions are those of the exploring candidate of round 3."
    ) in desk.refusal(
        "record", write("a.csv", [play(later[-1]), play(trial | {"policy": str(stale.resolve())}, bonus=0)])
    )


def test_a_prior_s_episodes_cannot_stand_in_for_the_candidate_s(desk, plan):
    swapped = [line | {"policy": "prior-cloned.onnx"} if line["purpose"] == "gate" else line for line in plan]
    assert "the prior `cloned` has all its planned episodes" in desk.refusal(
        "record", write("a.csv", map(play, swapped))
    )


def test_a_trial_that_was_fed_zeros_is_one_episode_too_many_of_the_candidate(desk, full_plan):
    log = write("a.csv", [play(line, noise_scale=0) for line in full_plan])
    assert "fed zeros for its noise acts like it" in desk.refusal("record", log)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"noise_scale": -1}, "come from no policy of this folder"),
        ({"stale": 2}, "episode 17 with an action lag: the policy saw 2 steps back"),
    ],
)
def test_a_policy_that_was_fed_wrongly_is_named(desk, full_plan, mistake, named):
    assert named in desk.refusal("record", write("a.csv", [play(full_plan[0], **mistake)]))


def test_actions_that_are_logged_a_row_late_are_named(desk, full_plan):
    episode = play(full_plan[0])
    late = [[*row[:4], before[4], row[5]] for row, before in zip(episode, [episode[0], *episode], strict=False)]
    assert "each action is logged 1 step late" in desk.refusal("record", write("a.csv", [late]))


def test_a_second_attempt_at_an_episode_is_refused(desk, full_plan):
    attempts = [play(full_plan[0]), play(full_plan[0], start=77)]
    assert "another attempt at episode 17" in desk.refusal("record", write("a.csv", attempts))


def test_a_round_with_its_worst_episodes_left_out_names_them_and_cannot_pass(desk, plan):
    episodes = [play(line) for line in plan]
    worst = min((episode for episode, line in zip(episodes, plan, strict=True) if line["purpose"] == "gate"), key=total)
    said = desk.say("record", write("day2.csv", [episode for episode in episodes if episode is not worst]))
    assert "MISSING episode 15, of the candidate of round 2" in said
    result = desk.do("record", "--close")
    assert result["gate"]["worst_return"] > result["gate"]["bar"]
    assert result["verdict"] == "inconclusive"
    assert "cannot pass, because it had episode 15 left out" in result["statement"]

    late = desk.do("record", write("found.csv", [worst]))
    assert (late["late"], late["deployed"]) == ([15], result["deployed"])
    assert desk.json("export", "rig", "--out", "deploy")["prior"] == "cloned"


def test_an_aborted_episode_is_a_failure_and_counts_as_a_total_loss(desk, plan):
    episodes = [play(line) for line in plan]
    episodes[3] = episodes[3][:1]
    said = desk.say("record", write("day2.csv", episodes))
    assert "counted as failed: day2.csv (its episode 4)" in said
    assert "HARMFUL: the candidate failed in 1 episode" in said
    gate = desk.do("status")["rounds"][1]["gate"]
    assert (gate["failures"], gate["worst_return"]) == (1, gate["failure_return"])


def test_a_termination_is_a_failure_unless_it_is_a_success_and_costs_are_summed(blank):
    def log(plan):
        episodes = [[[*row, 0.5, 0, 0] for row in play(line)[: 20 + place]] for place, line in enumerate(plan)]
        for place, episode in enumerate(episodes):
            episode[-1][-2:] = 1, place != 1
        return write("a.csv", episodes, header=[*HEADER, "cost", "terminated", "success"])

    blank.init("gate.max_cost=100")
    plan = blank.propose()
    assert "needs a column `cost`" in blank.refusal("record", write("a.csv", map(play, plan)))
    pd.read_csv(log(plan)).assign(cost=lambda rows: rows.cost.drop(7)).to_csv("b.csv", index=False)
    assert "with a number in every row" in blank.refusal("record", "b.csv")
    result = blank.do("record", log(plan))
    assert (result["aborted"], result["failures"], result["notices"]) == ([], 1, [])
    rows = pd.read_parquet("rig/episodes.parquet").sort_values("length")
    assert rows.failed.tolist() == [place == 1 for place in range(8)]
    assert rows.cost.tolist() == [0.5 * (20 + place) for place in range(8)]


@pytest.mark.parametrize(
    ("column", "failed"), [("terminated", [True, True, True, False]), ("done", [True, True, False, False])]
)
def test_how_an_episode_ended_does_not_depend_on_the_others_in_its_file(desk, plan, column, failed):
    episodes = [[[*row, 0] for row in play(line)[:steps]] for line, steps in zip(plan, [5, 5, 30, 30], strict=False)]
    for episode in episodes[:3]:
        episode[-1][-1] = 1
    for name, part in {"alike": episodes[:2], "last-step": episodes[2:3], "whole": episodes[3:]}.items():
        write(f"{name}.csv", part, header=[*HEADER, column])
    assert desk.do("record", "alike.csv", "last-step.csv", "whole.csv", "--close")["aborted"] == []
    rows = pd.read_parquet("rig/episodes.parquet")[8:]
    assert sorted(zip(rows.length, ~rows.failed, strict=True)) == [
        (steps, not each) for steps, each in zip([5, 5, 30, 30], failed, strict=True)
    ]


def fall(line):
    rows = play(line, bonus=0)[:2]
    return write("a.csv", [[[*row, row is rows[-1]] for row in rows]], header=[*HEADER, "terminated"])


def test_a_trial_s_fall_stops_the_gate_s_candidate_too(desk, full_plan):
    assert "STOP RUNNING THE CANDIDATE. It failed in a.csv." in desk.say("record", fall(of("trial", full_plan)[0]))
    result = desk.do("record", "--close")
    assert (result["verdict"], result["failures"]) == ("harmful", 1)
    assert "left out" not in result["statement"]


def test_the_first_fall_stops_the_candidate_and_stopping_is_not_held_against_the_user(desk, plan):
    said = desk.say("record", fall(of("gate", plan)[0]))
    assert "STOP RUNNING THE CANDIDATE. It failed in a.csv." in said
    assert "Still to run: episodes 9, 11, 13, 14, 16, of the prior `cloned`. Next" in said
    result = desk.do("record", write("b.csv", map(play, of("collect", plan))), "--close")
    assert (result["verdict"], result["failures"], result["priors"]["cloned"]["episodes"]) == ("harmful", 1, 13)
    assert "left out" not in result["statement"]
    assert "a column `success` in its log" in result["notices"][0]
    [row] = pd.read_parquet("rig/episodes.parquet").query("failed").itertuples()
    assert row.counted_return < result["priors"]["cloned"]["mean"] < row.episode_return
    assert "Failures so far: 1, of which candidates had 1" in desk.say("status")


def test_a_candidate_far_below_the_floor_is_called_off_after_its_first_episodes(desk):
    facts, plan = desk.do("propose"), desk.propose()
    reward = (facts["failure_return"] + 1) / STEPS
    episodes = [[[*row[:-1], reward] for row in play(line)] for line in of("gate", plan)[:3]]
    assert desk.do("record", write("a.csv", episodes))["stop_candidate"]
    result = desk.do("record", "--close")
    assert (result["verdict"], result["failures"]) == ("harmful", 0)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"sample_time": 0.2}, "the sample time is 0.2, and was 0.1"),
        ({"motor_lag": 2}, "the action lag is 2 steps, and was 0"),
    ],
)
def test_changed_timing_is_refused_until_it_is_declared_and_then_voids_certificates(desk, change, named):
    assert [desk.round()["verdict"] for _ in range(2)] == ["pass"] * 2  # only the second has noise, to show the lag
    log = write("day4.csv", [play(line, **change) for line in desk.propose()])
    assert named in desk.refusal("record", log)
    result = desk.do("record", log, "--system-changed")
    assert (result["verdict"], result["certified"]) == (None, False)
    assert desk.json("export", "rig", "--out", "deploy")["standing"] == "voided"
    assert desk.round(**change)["verdict"] == "pass"


def test_a_change_can_be_declared_between_rounds_and_costs_no_gate(desk):
    passed = desk.round()
    result = desk.do("record", "--system-changed")
    assert (result["delta_spent"], result["answer"]) == (passed["delta_spent"], "keep_controller")
    assert "pass, lapsed" in desk.say("status")
    assert desk.json("export", "rig", "--out", "deploy")["standing"] == "voided"
    assert desk.round(sample_time=0.2)["verdict"] == "pass"


def test_times_that_cannot_be_read_are_not_passed_over_in_silence(desk, plan):
    log = write("a.csv", [play(plan[0], sample_time=0.2)])
    Path(log).write_text(Path(log).read_text().replace(",0.200000,", ",#REF!,", 1))
    assert "The sample time of a.csv is not checked" in desk.say("record", log)


def test_the_estimate_of_the_lag_can_be_overruled_and_the_sample_time_cannot(desk):
    desk.round()
    desk.round()  # only actions with noise show the lag, and the pilot has none
    plan = desk.propose()
    slow = write("a.csv", [play(line, sample_time=0.2) for line in plan])
    assert "the sample time is 0.2" in desk.refusal("record", slow, "--same-lag")
    lagging = write("a.csv", [play(line, motor_lag=2) for line in plan])
    assert "add --same-lag" in desk.refusal("record", lagging)
    assert desk.do("record", lagging, "--same-lag")["verdict"] == "pass"
    assert desk.round(motor_lag=2)["verdict"] == "pass"


def test_timing_that_differs_from_the_old_data_is_only_named(blank):
    blank.init()
    assert [note for _ in range(3) for note in blank.round(sample_time=0.05, motor_lag=1)["notices"]] == [
        "Compared with the old data, the sample time is 0.05, and was 0.1.",
        "Compared with the old data, the action lag is 1 step, and was 0.",
    ]


def test_a_hole_or_an_overlong_episode_is_refused_with_its_place(desk, plan):
    episode = play(plan[0])
    assert "its episode 1 has 31 steps" in desk.refusal("record", write("a.csv", [[*episode, episode[-1]]]))
    episode[7][5] = float("nan")
    assert "a.csv: its episode 1 has a NaN, an infinity or a blank at step 7" in desk.refusal(
        "record", write("a.csv", [episode])
    )


def test_logs_may_name_their_columns_otherwise_than_the_old_data(desk, plan):
    log = write("a.csv", map(play, plan), header=["episode", "time", "x", "v", "u", "reward"])
    assert desk.do("record", log, "data.columns.observations=[x, v]", "data.columns.actions=u")["closed"]
    assert "only keys under `data`" in desk.refusal("record", log, "gate.delta=0.5")


def test_record_needs_an_open_round_and_something_to_do(blank):
    blank.init()
    assert "No round is open" in blank.refusal("record", "old.csv")
    blank.propose()
    assert "Name the log files" in blank.refusal("record")
    assert "does not exist" in blank.refusal("record", "none.csv")
    assert blank.do("record", "--close")["missing"] == list(range(1, 9))
    assert blank.round()["recorded"] == list(range(9, 17))
    assert {line["purpose"] for line in read_plan(Path("rig/rounds/2"))} == {"prior"}
