import numpy as np
import pytest
from gymnasium.spaces import Box

from tests.envs.toys import Cart, cart_env, shifted
from twbr_rllib.envs.factory import describe, make_env, physics_hash
from twbr_rllib.envs.spaces import observation_parts, with_exact_bounds
from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import System
from twbr_rllib.settings.task import TaskSettings


def test_an_environment_is_described_in_its_own_units():
    assert describe(cart_env()) == System(1, (0.0,), (10.0,), 4)
    short = make_env(TaskSettings(env="Pendulum-v1", env_config={"max_episode_steps": 7}))
    assert describe(short) == System(3, (-2.0,), (2.0,), 7)


def test_a_dict_of_vectors_becomes_one_vector():
    assert cart_env(observations="dict").reset()[0].tolist() == [7, 8, 0]


def test_a_code_file_can_register_an_id(tmp_path):
    file = tmp_path / "registers_cart.py"
    file.write_text("import gymnasium\ngymnasium.register('Cart-v0', 'tests.envs.toys:Cart', max_episode_steps=9)")
    for name in ("Cart-v0", "registers_cart:Cart-v0"):
        assert describe(make_env(TaskSettings(env=name, code=file))).max_episode_steps == 9


def test_the_hash_follows_the_live_simulator_and_not_its_state():
    env = shifted("Hopper-v5")
    before = physics_hash(env)
    env.reset(seed=1)
    env.step(env.action_space.high)
    assert physics_hash(env) == before
    env.unwrapped.model.opt.gravity[2] = -5
    assert physics_hash(env) != before


def test_mujoco_leaves_no_log_file_and_prints_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    shifted("HalfCheetah-v5")
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("env", "config", "message"),
    [
        ("halfcheetah", {}, "Did you mean `HalfCheetah-v5`"),
        ("Pendulum", {}, "Did you mean `Pendulum-v1`"),
        ("Pendulum-v1", {"gravity": 3}, "env_config.*gravity"),
        ("Pendulum-v1", {"max_episode_steps": 0}, "env_config.*positive"),
        ("CartPole-v1", {}, r"CartPole-v1: the action space is Discrete\(2\)"),
        ("tests.envs.toys:Cart", {}, "no episode limit"),
        ("tests.envs.toys:Cart", {"wheels": 3}, "env_config.*wheels"),
        ("tests.envs.toys:Counter", {}, "must return a gymnasium.Env"),
        ("tests.envs.toys:cart", {"actions": "unbounded"}, "finite bounds"),
        ("tests.envs.toys:cart", {"actions": "integers"}, "continuous actions"),
        ("tests.envs.toys:cart", {"observations": "discrete"}, "observation is a Discrete"),
        ("tests.envs.toys:cart", {"observations": "camera"}, r"`camera` is a Box of shape \(8, 8, 3\)"),
    ],
)
def test_what_cannot_run_is_refused_by_name(env, config, message):
    with pytest.raises(InputError, match=message):
        make_env(TaskSettings(env=env, env_config=config))


def test_the_order_of_a_dicts_parts_is_known():
    assert observation_parts(cart_env(observations="dict")) == [("goal", 2), ("position", 1)]
    assert observation_parts(cart_env()) is None


@pytest.mark.parametrize("space", [Box(-0.1, 0.1, (1,), np.float64), Box(-0.7, 0.1, (1,)), Box(-1, 1, (1,))])
def test_rounding_never_takes_an_action_out_of_the_space(space):
    env, sent = Cart(), []
    env.action_space, env.step = space, sent.append
    low, high = np.float32([space.low, space.high])
    for unit in (-1, 1):
        with_exact_bounds(env).step(low + (high - low) / 2 * (1 + unit))
    assert [space.contains(action) for action in sent] == [True, True]
