from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper, parser

from tests.envs.toys import gaussian_policy
from tests.policies.foreign import actions, imported, normal
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import load_any_policy, save_policy
from twbr_rllib.policies.modes import action_mode, without_noise
from twbr_rllib.policies.onnx_file import onnx_of
from twbr_rllib.policies.priors import prior_warning
from twbr_rllib.records.messages import System
from twbr_rllib.settings.task import PriorSettings

PLANE = System(2, (0.0, -4.0), (10.0, 4.0), 5)
PENDULUM = System(3, (-2.0,), (2.0,), 200)
STATES = 3 * normal(20, 2)


def written(folder, graph):
    onnx.save(parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> policy {graph}'), folder / "model")
    return folder / "model"


@pytest.mark.parametrize(
    "graph",
    [
        "(float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }",
        "(float[1, 2] action) => (float[1, 2] observation) { observation = Neg(action) }",
        "(double[2] x) => (double[2] y) { y = Neg(x) }",
        "(float[N, 2] x) => (float[N, 2] value, float[N, 2] actions) { value = Abs(x) actions = Neg(x) }",
    ],
)
def test_a_model_is_run_whatever_its_names_and_shapes_and_is_clipped(tmp_path, graph):
    played = actions(imported(written(tmp_path, graph), PLANE, noise=0), STATES)
    np.testing.assert_allclose(played, (-STATES).clip(PLANE.action_low, PLANE.action_high))


def test_statistics_action_scaling_and_noise_go_around_the_model_and_into_our_file(tmp_path):
    np.savez(tmp_path / "stats.npz", mean=[1, 2], var=[4, 9])
    path, noise = written(tmp_path, "(float[N, 2] x) => (float[N, 2] y) { y = Tanh(x) }"), normal(20, 2, seed=1)
    policy = imported(path, PLANE, obs_stats=str(tmp_path / "stats.npz"), normalised_actions=True, noise=0.1)
    save_policy(policy, tmp_path / "f")
    expected = [5, 0] + np.array([5, 4]) * (np.tanh((STATES - [1, 2]) / [2, 3]) + 0.1 * noise).clip(-1, 1)
    np.testing.assert_allclose(actions(load_any_policy(tmp_path / "f"), STATES, noise), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("nodes", "bounds", "normalised", "message"),
    [
        ("y = Tanh(x)", (20, 80), False, "every action is clipped. Add `normalised_actions: true`"),
        ("y = Tanh(x)", (0, 100), False, "Was it trained on actions from -1 to 1?"),
        ("h = Tanh(x) y = Add(h, fifty)", (20, 80), True, "every action is clipped. Remove `normalised_actions`"),
        ("h = Tanh(x) y = Add(h, fifty)", (-1, 1), False, "every action is clipped. Export it"),
        ("y = Tanh(x)", (20, 80), True, None),
        ("y = Tanh(x)", (-1, 1), False, None),
        ("y = Sigmoid(x)", (0, 1), False, None),
        ("y = Sub(x, fifty)", (300, 500), False, None),
    ],
)
def test_a_model_in_other_units_than_the_systems_is_reported(tmp_path, nodes, bounds, normalised, message):
    path = written(tmp_path, f"(float[N, 1] x) => (float[N, 1] y) <float fifty = {{50}}> {{ {nodes} }}")
    prior = PriorSettings(path=str(path), normalised_actions=normalised)
    warning = prior_warning(prior, System(1, bounds[:1], bounds[1:], 5))
    assert message in warning if message else warning is None


def test_a_model_that_torch_exported_acts_as_in_torch(tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.LayerNorm(8), torch.nn.GELU(), torch.nn.Linear(8, 1))
    torch.onnx.export(network, (torch.zeros(1, 3),), tmp_path / "model", dynamo=False)
    expected = network(torch.from_numpy(normal(20, 3))).detach()
    np.testing.assert_allclose(
        actions(imported(tmp_path / "model", PENDULUM, noise=0), normal(20, 3)), expected, atol=1e-5
    )


def test_external_weights_are_taken_in_and_count_in_the_hash(tmp_path):
    def with_gain(gain):
        model = onnx.load(written(tmp_path, "(float[N, 2] x) => (float[N, 2] y) { y = Mul(x, gain) }"))
        model.graph.initializer.append(numpy_helper.from_array(np.float32([gain, gain]), "gain"))
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "model", save_as_external_data=True, location="weights", size_threshold=0)
        return imported(tmp_path / "model", PLANE, noise=0)

    policy = with_gain(2)
    assert policy.hash != with_gain(3).hash
    (tmp_path / "weights").unlink()
    assert actions(policy, np.ones((1, 2), np.float32)).tolist() == [[2, 2]]
    with pytest.raises(InputError, match="external weights"):
        imported(tmp_path / "model", PLANE)


@pytest.mark.parametrize("deterministic", [False, True])
def test_our_policy_acts_the_same_as_a_graph(tmp_path, deterministic):
    ours, states, noise = replace(gaussian_policy(), deterministic=deterministic), normal(50, 3), normal(50, 1, seed=1)
    (tmp_path / "model").write_bytes(onnx_of(ours))
    again = imported(tmp_path / "model", PENDULUM, noise=0 if deterministic else None)
    assert action_mode(again) == action_mode(ours)
    np.testing.assert_allclose(actions(again, states, noise), actions(ours, states, noise), atol=1e-5)
    np.testing.assert_allclose(actions(without_noise(again), states), actions(without_noise(ours), states), atol=1e-5)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[N, 2] x) => (float[N, 2] y) { y = RandomNormalLike(x) }", "own random numbers"),
        ("(float[N, 2] x, float[N, 2] h) => (float[N, 2] y) { y = Add(x, h) }", r"inputs are \['x', 'h'\]"),
        ("(float[N, 5] x) => (float[N, 5] y) { y = Neg(x) }", r"must be floats of shape \[batch, 2\]"),
        ("(float[N, 2] x) => (float[1, 1] y) { y = ReduceMax(x) }", "has 1 numbers"),
        ("(float[N, 2] x) => (int64[N, 2] y) { y = Cast <to = 7> (x) }", "of type int64"),
        ("(float[N, M] x) => (float[N, M] y) { y = MatMul(x, x) }", "cannot run it"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(tmp_path, graph, message):
    with pytest.raises(InputError, match=message):
        imported(written(tmp_path, graph), PLANE)


def test_a_truncated_model_is_named(tmp_path):
    (tmp_path / "model").write_bytes(onnx_of(gaussian_policy())[:-50])
    with pytest.raises(InputError, match="truncated"):
        imported(tmp_path / "model", PENDULUM)


@pytest.mark.parametrize("option", [{"noise": 0.2}, {"obs_stats": "stats.npz"}, {"normalised_actions": True}])
def test_an_option_that_our_own_file_would_ignore_is_refused(tmp_path, option):
    save_policy(gaussian_policy(), tmp_path / "policy")
    with pytest.raises(InputError, match=f"Remove `{next(iter(option))}`"):
        imported(tmp_path / "policy", PENDULUM, **option)
