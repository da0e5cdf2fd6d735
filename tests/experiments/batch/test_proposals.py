"""What `init` accepts, and what `propose` sends to the robot."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.experiments.batch.cart import SETTINGS, onnxruntime, play, write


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
        (["priors.pid.policy=math:sin"], "`pid` is Python code"),
        (["screen.kind=critics"], "Remove `screen`"),
        (["seeds=2"], "describes 2 runs"),
        (["--episodes", 3], "Raise --episodes to 6"),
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
    forecast = blank.init("gate.epsilon=0", "--spread", 1, "--gain", 0, "--gain", 3, "--gain", 30)["forecast"]
    none, small, large = forecast["needs"]
    assert (none["episodes"], large["episodes"], large["rounds"]) == (None, 3, 2)
    assert small["rounds"] == 1 + small["episodes"] / 4 > 2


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

    rng, policy = np.random.default_rng(0), onnxruntime.InferenceSession("deploy/policy.onnx")
    states, noise = (rng.standard_normal((200, 1, size), np.float32) for size in (2, 1))
    actions = [policy.run(None, {"observation": x, "noise": z})[0][0, 0] for x, z in zip(states, noise, strict=True)]
    distances = np.abs(actions - (-states[:, 0, 0]).clip(-1, 1))
    assert distances.max() == pytest.approx(0.05, abs=1e-6)
    assert distances.min() < 0.04
    assert own_prior.round()["verdict"] == "pass"
    assert [each["limit"] for each in own_prior.do("status")["rounds"]] == [None, 0.05, 0.05]
    assert own_prior.do("propose", "--limit", 2)["limit"] is None


@pytest.mark.parametrize("limit", [[], ["--limit", 0.3]])
def test_a_deterministic_policy_needs_a_round_of_its_own(desk, limit):
    desk.round()
    assert "propose --deterministic" in desk.twbr("export", "rig", "--out", "deploy", "--deterministic")[2]
    assert desk.round("--deterministic", *limit)["verdict"] == "pass"
    assert desk.json("export", "rig", "--out", "deploy", "--deterministic")["action_mode"] == "deterministic"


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


def test_a_round_too_small_for_a_gate_says_why_it_has_no_candidate(desk):
    assert "There is no candidate: a gate needs 3 episodes" in desk.say("propose", "--episodes", 4)


def test_the_folder_ends_with_its_budget_and_the_last_gate_may_be_deterministic(blank):
    blank.init("--rounds", 2, "gate.deterministic=true")
    assert "room for 16 more episodes" in blank.refusal("propose", "--episodes", 17)
    blank.round()
    assert blank.round()["episodes_left"] == 0
    assert "budget or delta is spent" in blank.refusal("propose")
    assert blank.json("export", "rig", "--out", "deploy")["action_mode"] == "deterministic"
