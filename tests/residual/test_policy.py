"""A prior with a correction: as it is played, stored and exported."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from tests.policies.foreign import imported, normal
from tests.residual import oven
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import load_any_policy, save_policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.imported import session_of, zero_state
from twbr_rllib.policies.limits import Limits
from twbr_rllib.policies.onnx_file import onnx_of
from twbr_rllib.policies.residual import ResidualPolicy, smooth_noise
from twbr_rllib.policies.residual_parts import Shield
from twbr_rllib.policies.rollout import play_episodes
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.episodes import Purpose

PI = ScriptedPolicy.named("tests.residual.oven:PI", 0.0, oven.SYSTEM)
OBSERVATIONS = np.float32([200, 245]) + 10 * normal(40, 2)


def actions(policy, observations):
    act = policy.start_episode(np.random.default_rng(0))
    return np.array([act(observation) for observation in observations])


def f32(*numbers):
    return np.array(numbers, np.float32)


def corrected(prior, *, bias=0.0, slope=0.0, change=None, limit=np.inf, **parts):
    """It adds 20 tanh(bias + slope × (air - 200))."""
    inputs = 3 + (change is not None)
    weight = np.zeros((inputs, 2), np.float32)
    weight[0, 0] = slope
    mean = np.float32([200] + [0] * (inputs - 1))
    correction = GaussianPolicy(
        (weight,), (f32(bias, 0),), mean, np.ones(inputs, np.float32), f32(-20), f32(20), (-5.0, 2.0), True
    )
    limits = Limits(f32(-np.inf, -np.inf), f32(limit, np.inf), change and f32(change))
    return ResidualPolicy(prior, 2, f32(0), f32(100), limits, correction, **parts)


def by_graph(graph, observations, commands=None):
    session, results = session_of(graph), []
    state = zero_state(session)
    for step, observation in enumerate(observations):
        inputs = {"observation": observation[None]} | ({} if commands is None else {"command": commands[step][None]})
        action, *after = session.run(["action", *["next_state"] * len(state)], inputs | state)
        state = dict(zip(state, after, strict=True))
        results.append(action[0])
    return np.array(results)


@pytest.fixture
def integrator(tmp_path):
    """An ONNX model that commands the sum so far of (210 - air) / 10."""
    nodes = [
        helper.make_node("MatMul", ["x", "weight"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["error"]),
        helper.make_node("Add", ["error", "sum_in"], ["u"]),
        helper.make_node("Identity", ["u"], ["sum_out"]),
    ]
    ports = {
        name: helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 2 if name == "x" else 1])
        for name in ("x", "sum_in", "u", "sum_out")
    }
    constants = [
        onnx.numpy_helper.from_array(f32([-0.1], [0]), "weight"),
        onnx.numpy_helper.from_array(f32(21), "bias"),
    ]
    graph = helper.make_graph(nodes, "sum", [ports["x"], ports["sum_in"]], [ports["u"], ports["sum_out"]], constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), tmp_path / "sum.onnx"
    )
    return imported(tmp_path / "sum.onnx", oven.SYSTEM)


def test_a_correction_is_added_to_the_command_of_a_controller_with_memory():
    pi = oven.PI()
    commands = np.clip([pi(observation) for observation in OBSERVATIONS], 0, 100)
    expected = np.clip(commands + 20 * np.tanh(0.5 + 0.1 * (OBSERVATIONS[:, 0] - 200)), 0, 100)
    policy = corrected(PI, bias=0.5, slope=0.1)
    for _ in range(2):
        np.testing.assert_allclose(actions(policy, OBSERVATIONS)[:, 0], expected, atol=1e-4)


@given(st.floats(1e-3, 20), st.integers(0, 100))
def test_no_action_moves_further_than_its_limit_even_by_rounding(change, seed):
    observations = np.float32([200, 245]) + 30 * normal(30, 2, seed=seed)
    policy = corrected(PI, slope=1.0, change=change, noise=f32(10))
    moves = np.abs(np.diff(actions(policy, observations).astype(np.float64), axis=0))
    assert 0.9 * change < moves.max() <= change


def test_an_onnx_prior_keeps_its_state_within_an_episode_and_in_the_export(integrator, tmp_path):
    sums = np.cumsum((210 - OBSERVATIONS[:, :1]) / 10, axis=0)
    np.testing.assert_allclose(actions(integrator, OBSERVATIONS), sums.clip(0, 100), atol=1e-3)
    policy = corrected(integrator, bias=1.0, slope=0.1, change=3.0)
    played = actions(policy, OBSERVATIONS)
    np.testing.assert_allclose(by_graph(onnx_of(policy), OBSERVATIONS), played, atol=1e-5)
    assert 2.99 < np.abs(np.diff(played, axis=0)).max() <= 3

    (tmp_path / "export.onnx").write_bytes(onnx_of(policy))
    np.testing.assert_allclose(
        actions(imported(tmp_path / "export.onnx", oven.SYSTEM), OBSERVATIONS), played, atol=1e-4
    )


def test_a_second_correction_is_exported_with_the_first_and_takes_the_controllers_own_command():
    policy = corrected(corrected(PI, bias=0.3, change=4.0), slope=-0.1, change=2.0)
    exported = by_graph(onnx_of(policy), OBSERVATIONS, actions(PI, OBSERVATIONS))
    np.testing.assert_allclose(exported, actions(policy, OBSERVATIONS), atol=1e-5)


def test_the_shield_overrules_only_an_action_that_leads_further_past_a_limit():
    """The excess is air - 205, and each half range of power adds 10."""
    shield = Shield((np.zeros((3, 2), np.float32),), (f32(-5, 10),), f32([1, 0], [0, 0], [0, 0]))
    observations = f32([195, 240], [203, 240], [208, 240])
    commands = actions(PI, observations)
    more, less = (actions(corrected(PI, bias=bias, shield=shield), observations) - commands for bias in (9, -9))
    np.testing.assert_allclose(more[:, 0], [20, 0, 0], atol=1e-4)
    np.testing.assert_allclose(less[:, 0], [-20, -20, -20], atol=1e-4)


def test_a_reading_that_is_no_number_gives_the_command_and_then_the_last_action():
    observations, commands = np.tile(f32(200, 245), (5, 1)), np.full((5, 1), 45, np.float32)
    observations[[1, 3], 0], commands[3] = np.nan, np.nan
    played = by_graph(onnx_of(corrected(PI, bias=9, change=30.0)), observations, commands)
    np.testing.assert_allclose(played[:, 0], [65, 45, 65, 65, 65], atol=1e-4)


def test_a_prior_of_the_oldest_opset_is_embedded_too(integrator):
    model = onnx.load_from_string(integrator.source.tobytes())
    model.opset_import[0].version = 8
    policy = corrected(replace(integrator, source=np.frombuffer(model.SerializeToString(), np.uint8)), bias=1.0)
    np.testing.assert_allclose(by_graph(onnx_of(policy), OBSERVATIONS), actions(policy, OBSERVATIONS), atol=1e-5)


def test_an_episode_that_crosses_a_limit_ends_there_as_a_failure():
    [hot], [cool] = (
        play_episodes(
            oven.make(), corrected(PI, bias=bias, limit=203), Purpose.TRIAL, [0], oven.STEPS, steps=0, timeout=60
        )
        for bias in (9, -9)
    )
    air = hot.transitions.next_observations[:, 0]
    assert (hot.failed, hot.is_unmarked, cool.failed, len(cool)) == (True, False, False, oven.STEPS)
    assert air[:-1].max() <= 203 < air[-1]


def test_noise_is_smooth_keeps_its_size_and_never_strays_past_what_was_stated():
    noise = np.array(list(smooth_noise(iter(normal(20_000, 1)), 0.9)))[:, 0]
    assert (noise.std(), np.corrcoef(noise[1:], noise[:-1])[0, 1]) == pytest.approx((1, 0.9), abs=0.05)
    policy = corrected(PI, bias=9, noise=f32(2))
    assert np.abs(actions(policy, np.tile(f32(200, 245), (2000, 1))) - 45).max() == policy.farthest == 25


def test_a_file_keeps_a_correction_and_only_the_name_of_python_code(tmp_path):
    policy = corrected(PI, slope=0.1, change=5.0, shield=Shield((normal(4, 2),), (normal(2),), normal(4, 2)))
    save_policy(policy, path := tmp_path / "policy.safetensors")
    assert load_any_policy(path).hash == policy.hash != replace(policy, shield=None).hash
    with pytest.raises(InputError, match=r"corrects the commands of your controller `tests\.residual\.oven:PI`"):
        imported(path, oven.SYSTEM)
    again = imported(path, oven.SYSTEM, policy=PI.name)
    np.testing.assert_array_equal(actions(again, OBSERVATIONS), actions(policy, OBSERVATIONS))
