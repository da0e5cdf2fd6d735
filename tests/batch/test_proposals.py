"""What `init` accepts, and what `propose` sends to the robot."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.batch.cart import HEADER, SETTINGS, onnxruntime, play, write
from tests.batch.conftest import calls_certified, of
from twbr_rllib.policies.files import load_policy


def write_controller(path):
    """The action is minus the position. It takes one observation at a time, under names of its own."""
    ports = [helper.make_tensor_value_info(*port) for port in (("x", TensorProto.FLOAT, [1, 2]), ("u", 1, [1, 1]))]
    gain = numpy_helper.from_array(np.float32([[-1], [0]]), "gain")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "gain"], ["u"])], "p", ports[:1], ports[1:], [gain])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7)
    Path(path).write_bytes(model.SerializeToString())


@pytest.fixture
def own_prior(blank):
    write_controller("current.onnx")
    Path("cart.yaml").write_text(SETTINGS.replace("cloned: {}", "current: {path: current.onnx, noise: 0}"))
    return blank


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["gate.enabled=false"], "untested policies would be deployed"),
        (["priors.pid.policy=math:sin"], "You run the controller `pid` yourself"),
        (["screen.kind=critics"], "Remove `screen`"),
        (["seeds=2"], "describes 2 runs"),
        (["--episodes", 3], "Raise --episodes to 6"),
        (["gate.max_failure_rate=0.01"], "The gate can never pass"),
        (["learner.critic_warmup=1000"], "The gate can never pass"),
        (["budget=400"], "does not pay for two rounds"),
        (["--out", "old.csv"], "old.csv exists"),
        (["--out", "old.csv/rig"], "Cannot write in"),
    ],
)
def test_init_names_what_cannot_work_and_writes_nothing(blank, arguments, named):
    before = sorted(Path().iterdir())
    status, _, errors = blank.twbr("batch", "init", "cart.yaml", "--out", "rig", "--episodes", 8, *arguments)
    assert (status, sorted(Path().iterdir())) == (2, before)
    assert named in errors


def test_priors_must_be_listed(blank):
    Path("cart.yaml").write_text(SETTINGS.replace("priors: {cloned: {}}", ""))
    assert "List the policies that may run" in blank.twbr("batch", "init", "cart.yaml", "--out", "rig")[2]


def test_a_larger_gain_is_forecast_to_need_fewer_episodes(blank):
    gains = ["--gain", 0, "--gain", 100, "--gain", 3000]
    forecast = blank.init("gate.epsilon=0", "gate.baseline=100", "--spread", 1, *gains)["forecast"]
    none, double, large = forecast["needs"]
    assert (forecast["bound"], none["episodes"], large["episodes"], large["rounds"]) == ("betting", None, 3, 2)
    # Twice the bar's return takes at least ln(8 / 0.05) / ln 2 = 7.3 episodes: 3 in the pilot, then 4 a round.
    assert 8 <= double["episodes"] <= 9
    assert double["rounds"] == 4


def test_only_the_listed_prior_is_sent_and_it_acts_as_the_user_s_file_does(own_prior):
    own_prior.init()
    Path("current.onnx").unlink()
    plan = own_prior.propose()
    assert [path.name for path in Path("rig/rounds/1").glob("*.onnx")] == ["prior-current.onnx"]
    rows = np.array(play(plan[0]))
    np.testing.assert_allclose(rows[:, 4], (-rows[:, 2]).clip(-1, 1), atol=1e-6)
    extra = [play(plan[0], start=start) for start in range(9)]
    assert "has all its planned episodes" in own_prior.refusal("record", write("a.csv", extra))


def test_the_limit_is_inside_the_graph_that_is_tested_and_exported(own_prior):
    own_prior.init()
    own_prior.round()
    assert own_prior.round("--limit", 0.05)["verdict"] == "pass"
    certificate = own_prior.json("export", "rig", "--out", "deploy")
    assert certificate["batch"] == {"round": 2, "action_limit": 0.05}
    assert Path("deploy/policy.onnx").read_bytes() == Path("rig/rounds/2/candidate.onnx").read_bytes()

    assert own_prior.round()["verdict"] == "pass"
    rng = np.random.default_rng(0)
    states, noise = (rng.standard_normal((200, 1, size), np.float32) for size in (2, 1))
    for path, names in {
        "deploy/policy.onnx": ["observation"],
        "rig/rounds/3/trial.onnx": ["observation", "noise"],
    }.items():
        policy = onnxruntime.InferenceSession(path)
        feeds = (dict(zip(names, inputs, strict=False)) for inputs in zip(states, noise, strict=True))
        distances = np.abs([policy.run(None, feed)[0][0, 0] for feed in feeds] - (-states[:, 0, 0]).clip(-1, 1))
        assert distances.max() == pytest.approx(0.05, abs=1e-6)
        assert distances.min() < 0.04
    assert [each["limit"] for each in own_prior.do("status")["rounds"]] == [None, 0.05, 0.05]
    assert own_prior.do("propose", "--limit", 2)["limit"] is None


def test_only_trials_have_noise_and_as_much_of_the_candidate_s_own_as_the_plan_says(desk):
    desk.round()
    parts = desk.do("propose")["plan"]
    assert [(part["policy"], part["episodes"]) for part in parts] == [("trial.onnx", 4), ("candidate.onnx", 4)]
    assert {line["purpose"] for line in desk.propose() if line["noise"]} == {"trial"}
    trial, tested = (load_policy(f"rig/state/policy-{part['policy_hash']}.safetensors") for part in parts)
    share = int(re.search(r"(\d+)% of its noise", parts[0]["reason"])[1]) / 100
    assert 0 < share < 1
    assert np.exp(trial.log_std_range) == pytest.approx(share * np.exp(tested.log_std_range))


def test_where_candidates_keep_their_noise_a_deterministic_one_needs_a_round_of_its_own(blank):
    blank.init("gate.deterministic=false")
    blank.round()
    assert all(line["noise"] for line in blank.propose())
    blank.round()
    assert "propose --deterministic" in blank.twbr("export", "rig", "--out", "deploy", "--deterministic")[2]
    assert blank.round("--deterministic")["verdict"] == "pass"
    assert blank.json("export", "rig", "--out", "deploy", "--deterministic")["action_mode"] == "deterministic"


def test_the_plan_says_when_to_stop_and_what_the_round_can_lose(desk):
    facts, text = desk.do("propose"), " ".join(Path("rig/rounds/2/plan.txt").read_text().split())
    floor = 1.1 * desk.do("status")["rounds"][0]["mean_returns"][0]
    assert facts["balance"] >= facts["most_loss"] == pytest.approx(3 * (floor - facts["failure_return"]))
    assert f"balance is {facts['balance']:.5g}. This round can lose at most {facts['most_loss']:.5g}" in text
    assert "STOP RUNNING candidate.onnx at the first failure" in text
    assert f"its return is below {facts['failure_return']:.5g}" in text
    assert facts["pilot"]
    assert "is a pilot: until candidates have played a round without a failure, they get only 3 episodes" in text
    desk.round()
    said = desk.say("propose")
    assert "STOP RUNNING candidate.onnx and trial.onnx at the first failure" in said
    assert "pilot" not in said


def test_the_last_columns_of_the_plan_hold_the_stop_rule_on_a_candidate_s_lines(blank):
    blank.init("gate.failure_return=-900", "gate.max_cost=10")
    header = [*HEADER, "cost"]
    blank.do("record", write("a.csv", [[[*row, 0] for row in play(line)] for line in blank.propose()], header=header))
    blank.propose()
    assert Path("rig/rounds/2/plan.csv").read_text().splitlines()[:3] == [
        "episode,policy,noise,purpose,stop_below,stop_above_cost,stop_after",
        "9,prior-cloned.onnx,,collect,,,",
        "10,candidate.onnx,,gate,-900.0,20.0,1",
    ]


def test_a_policy_that_is_better_so_far_is_certified_by_just_its_episodes_past_the_budget(blank):
    blank.init("--rounds", 2)
    assert blank.round()["answer"] == "keep_controller"
    assert "KEEP YOUR CONTROLLER" in blank.refusal("propose", "--certify")
    result = blank.round(bonus=40)
    assert (result["answer"], result["episodes_left"]) == ("better_so_far", 0)
    assert pd.read_parquet("rig/runs.parquet").episodes_needed.tolist() == [result["episodes_needed"]]
    assert "propose rig --certify" in blank.say("status")
    assert "propose rig --certify" in blank.refusal("propose")
    plan = blank.propose("--certify")
    assert len(plan) == len(of("gate", plan)) == result["episodes_needed"]
    said = blank.say("record", write("a.csv", [play(line, bonus=40) for line in plan]))
    assert "CERTIFIED: the new policy" in said
    assert "its mean return is at least" in said
    assert "it fails in at most" in said
    assert blank.json("export", "rig", "--out", "deploy")["episodes"] == 3 + len(plan)


def test_nothing_that_student_s_t_passed_is_called_certified(blank):
    texts = [json.dumps(blank.init("gate.bound=student")), *(json.dumps(blank.round()) for _ in range(3))]
    assert json.loads(texts[-1])["verdict"] == "pass"
    assert not calls_certified(
        *texts, blank.say("status"), blank.say("propose"), blank.say("amend", 2, "--reason", "x")
    )


def test_a_history_is_built_on_the_robot_and_replayed_from_a_rounded_log(blank):
    blank.init("history=3")
    assert [blank.round(digits=".3f")["verdict"] for _ in range(2)] == [None, "pass"]
    assert "history.onnx" in blank.json("export", "rig", "--out", "deploy")["sha256"]
    assert blank.do("record", write("a.csv", [play(blank.propose()[0])[:1]]), "--close")["aborted"] == [17]


def test_an_open_round_keeps_its_plan_and_its_files_can_be_written_again(desk, plan):
    before = desk.contents()
    shutil.rmtree("rig/rounds/2")
    assert desk.propose() == plan
    assert desk.contents() == before
    assert "its plan cannot change" in desk.refusal("propose", "--episodes", 12)


def test_a_round_too_small_for_a_gate_says_why_it_has_none(desk):
    assert "There is no gate: a gate needs 3 episodes" in desk.say("propose", "--episodes", 4)


def test_the_folder_ends_with_its_budget_and_its_policy_needs_no_noise(blank):
    blank.init("--rounds", 2)
    assert "room for 16 more episodes" in blank.refusal("propose", "--episodes", 17)
    blank.round()
    assert blank.round()["episodes_left"] == 0
    assert "budget or delta is spent" in blank.refusal("propose")
    assert blank.json("export", "rig", "--out", "deploy")["action_mode"] == "deterministic"
