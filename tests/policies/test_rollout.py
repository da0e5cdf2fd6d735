import numpy as np
import pytest

from tests.envs.toys import cart_env, gaussian_policy, shifted
from twbr_rllib.envs.factory import describe
from twbr_rllib.errors import InputError
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.policies.uniform import UniformPolicy


def play_cart(controller="two", max_steps=None, **config):
    env = cart_env(**config)
    return play_episode(env, ScriptedPolicy.named(f"tests.envs.toys:{controller}", 0, describe(env)), 0, max_steps)


def test_rows_are_right_although_the_environment_reuses_its_arrays():
    episode = play_cart()
    assert {name: column.ravel().tolist() for name, column in episode.transitions.columns().items()} == {
        "observations": [0, 2, 4, 6],
        "actions": [2, 2, 2, 2],
        "rewards": [2, 4, 6, 8],
        "next_observations": [2, 4, 6, 8],
        "terminations": [False] * 4,
        "truncations": [False, False, False, True],
    }
    assert (episode.cost, episode.failed) == (None, False)


def test_a_cut_episode_is_truncated_unless_it_ended_there():
    cut, crashed = play_cart(max_steps=2).transitions, play_cart(max_steps=2, wall=4).transitions
    assert (cut.truncations.tolist(), cut.terminations.tolist()) == ([False, True], [False, False])
    assert (crashed.truncations.tolist(), crashed.terminations.tolist()) == ([False, False], [False, True])


@pytest.mark.parametrize(
    ("wall", "info", "failed"),
    [(4, {}, True), (4, {"is_success": True}, False), (4, {"failure": False}, False), (99, {"failure": True}, True)],
)
def test_failure_follows_the_environments_word_and_otherwise_termination(wall, info, failed):
    assert play_cart(wall=wall, info=info).failed is failed


@pytest.mark.parametrize(
    ("wall", "info", "failed", "is_unmarked"),
    [
        (4, {"cost": 1}, True, True),
        (99, {}, False, False),
        (4, {"success": True}, False, False),
        (4, {"success": False}, True, False),
        (4, {"is_success": False}, True, False),
        (4, {"failure": False}, False, False),
        (4, {"failure": True, "success": True}, True, False),
    ],
)
def test_only_a_termination_that_the_environment_says_nothing_of_is_unmarked(wall, info, failed, is_unmarked):
    episode = play_cart(wall=wall, info=info)
    assert (episode.failed, episode.is_unmarked) == (failed, is_unmarked)


def test_costs_add_up():
    assert play_cart(info={"cost": 0.5}).cost == 2


@pytest.mark.parametrize("name", ["Pendulum-v1", "HalfCheetah-v5"])
def test_an_episode_does_not_depend_on_what_was_played_before(name):
    used, fresh = shifted(name), shifted(name)
    policy = UniformPolicy(describe(used))
    other, again, first = (
        play_episode(env, policy, seed, 60).transitions.content_hash()
        for env, seed in [(used, 1), (used, 2), (fresh, 2)]
    )
    assert other != again == first


def test_action_noise_is_independent_of_the_start():
    env = shifted("Pendulum-v1")
    rows = [play_episode(env, UniformPolicy(describe(env)), seed, 1).transitions for seed in range(300)]
    angles = [np.arctan2(row.observations[0, 1], row.observations[0, 0]) for row in rows]
    assert abs(np.corrcoef(angles, [row.actions[0, 0] for row in rows])[0, 1]) < 0.2


def test_two_policies_start_alike_under_one_seed():
    env = shifted("Pendulum-v1")
    first, second = (play_episode(env, gaussian_policy(seed), 5, 1) for seed in (0, 1))
    assert first.policy_hash != second.policy_hash
    np.testing.assert_array_equal(first.transitions.observations, second.transitions.observations)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"controller": "lost"}, "policy gave a NaN or infinite action at step 1"),
        ({"sensor_scale": np.nan}, "environment gave a NaN or infinite observation at step 1"),
        ({"reward_scale": np.inf}, "environment gave a NaN or infinite reward at step 1"),
    ],
)
def test_a_nan_is_traced_to_its_source(fault, message):
    with pytest.raises(InputError, match=message):
        play_cart(**fault)


def test_an_observation_that_breaks_its_space_is_refused():
    with pytest.raises(InputError, match=r"shape \(2,\), but `reset` gave \(1,\)"):
        play_cart(observations="plane")


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (([0], 1, False, {}), "`step` gave 4 values"),
        (([0], [1, 2], False, False, {}), "reward of 2 numbers"),
        (([0], 1, False, False, {"cost": [1, 2]}), "cost of 2 numbers"),
    ],
)
def test_a_step_of_another_form_is_refused(result, message):
    env = cart_env()
    env.step = lambda action: result
    with pytest.raises(InputError, match=message):
        play_episode(env, UniformPolicy(describe(env)), 0)
