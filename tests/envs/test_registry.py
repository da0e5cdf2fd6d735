import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from twbr_rllib.data.loading import load_offline
from twbr_rllib.envs.factory import make_env, physics_hash
from twbr_rllib.envs.registry import SHIFTED, SMALL_TASKS
from twbr_rllib.errors import InputError
from twbr_rllib.settings.task import TaskSettings


def first_steps(env):
    env.reset(seed=0)
    return [env.step(np.full(env.action_space.shape, 0.5, np.float32))[0] for _ in range(3)]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized|different from the unwrapped)")
@pytest.mark.parametrize("name", [*SMALL_TASKS, *(name for name in SHIFTED if "odrl" not in name or "hard" in name)])
def test_each_id_passes_gymnasiums_checker(name):
    check_env(gymnasium.make(name), skip_render_check=True)


@pytest.mark.parametrize(("config", "level"), [({}, 1), ({"level": 0.5}, 0.5)])
def test_an_id_is_its_task_under_its_shift_also_when_made_again_from_its_spec(config, level):
    expected = first_steps(make_env(TaskSettings(env="Hopper-v5", shift={"kind": "mass", "level": level})))
    env = gymnasium.make("twbr/HopperMass-v0", **config)
    np.testing.assert_array_equal(first_steps(env), expected)
    np.testing.assert_array_equal(first_steps(gymnasium.make(env.spec)), expected)
    assert not np.array_equal(first_steps(gymnasium.make("Hopper-v5")), expected)


def test_in_a_sweep_an_id_has_the_physics_and_the_unshifted_data_of_its_long_form(tmp_path):
    short = TaskSettings(env="twbr/DronePayload-v0", data={"rows": 40})
    long = TaskSettings(env="twbr/Drone-v0", data={"rows": 40}, shift={"kind": "payload", "level": 1})
    assert physics_hash(make_env(short)) == physics_hash(make_env(long))
    assert load_offline(short, tmp_path / "short").hash == load_offline(long, tmp_path / "long").hash


def test_a_second_shift_on_a_shifted_id_is_refused():
    with pytest.raises(InputError, match="use `env: Hopper-v5`"):
        make_env(TaskSettings(env="twbr/HopperMass-v0", shift={"kind": "friction"}))
