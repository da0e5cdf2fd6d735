"""A description in place of an environment."""

import json

import numpy as np
import pytest

from tests.algorithm.tiny import TINY
from twbr_rllib.data.loading import load_offline, system_of
from twbr_rllib.envs.factory import make_env
from twbr_rllib.errors import InputError
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.records.messages import System
from twbr_rllib.settings.resolve import resolve_run

ROBOT = {"action_low": [-2], "action_high": [0.5], "max_episode_steps": 40}


@pytest.fixture
def log(tmp_path):
    """Three episodes of 40 steps with two sensors. The first action is out of range."""
    numbers = np.random.default_rng(0).uniform(-0.5, 0.5, (120, 4))
    numbers[0, 2] = 3
    table = np.column_stack([np.arange(120) // 40, numbers])
    np.savetxt(tmp_path / "log.csv", table, "%g", ",", header="episode,obs_0,obs_1,action,reward", comments="")
    return tmp_path / "log.csv"


def test_the_data_gives_the_observations_size_and_the_description_its_action_range(log, cache_dir):
    task = resolve_run({"env": ROBOT, "data": str(log)})
    assert system_of(task, cache_dir) == System(2, (-2,), (0.5,), 40)
    assert load_offline(task, cache_dir).transitions.actions.max() == 0.5
    assert system_of(resolve_run({"env": "Pendulum-v1"}), cache_dir) == System(3, (-2,), (2,), 200)


def test_a_learner_is_built_on_histories(log, cache_dir):
    settings = resolve_run({**TINY, "env": ROBOT, "data": str(log), "history": 2})
    assert system_of(settings, cache_dir).observation_size == 2 + 1 + 2
    assert len(build_learner(settings, cache_dir).priors()["cloned"].observation_mean) == 2 + 1 + 2


def test_pretraining_and_the_data_commands_take_it_and_a_run_points_to_batch(log, twbr, tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text(json.dumps({**TINY, "env": ROBOT, "data": log.name}))
    checked = json.loads(twbr("data", "check", "--config", config, "--json")[1])
    assert (checked["observation_size"], checked["episodes"]) == (2, 3)
    assert twbr("pretrain", "--config", config, "--out", tmp_path / "priors")[0] == 0
    status, _, errors = twbr("run", config, "--out", tmp_path / "run")
    assert (status, "`twbr batch`" in errors) == (2, True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env": ROBOT | {"action_high": [1, 1]}}, "action_low has 1 numbers and action_high 2"),
        ({"env": ROBOT | {"action_high": -2}}, "must be below"),
        ({"env": {"action_low": [0], "action_high": [1]}}, "`env.max_episode_steps` is missing"),
        ({"env": ROBOT | {"action_hihg": [1]}}, "Did you mean `env.action_high`"),
        ({"env": ROBOT | {"action_low": [0, 0], "action_high": [1, 1]}}, "in the described system it has 2"),
        ({"shift": {"kind": "mass"}}, "remove `env_config` and `shift`"),
        ({"data": "medium"}, "recipe needs a simulator"),
    ],
)
def test_a_description_that_cannot_work_is_refused(log, cache_dir, values, message):
    with pytest.raises(InputError, match=message):
        system_of(resolve_run({"env": ROBOT, "data": str(log), **values}), cache_dir)


def test_no_environment_is_made_from_a_description():
    with pytest.raises(InputError, match="twbr batch"):
        make_env(resolve_run({"env": ROBOT}))
