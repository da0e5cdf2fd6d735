from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from scipy import stats

from tests.envs.toys import shifted
from twbr_rllib.data.loading import load_offline
from twbr_rllib.data.recipes import recipe_policies
from twbr_rllib.envs.factory import describe
from twbr_rllib.envs.tasks.pasteuriser import PID
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.oracle import Oracle
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.task import TaskSettings

DRONE = "twbr/Drone-v0"


def returns_of(name, episodes):
    """Of `medium` and `expert`, with their noise."""
    env = shifted(name)
    policies = recipe_policies(TaskSettings(env=name, data="mixed"), describe(env))
    return np.array(
        [[play_episode(env, each, seed).total_reward(1.0) for seed in range(episodes)] for each in policies]
    )


def drone_task(source, **target):
    data = {"recipe": "mixed", "rows": 1280, "shift": source}
    return validated(TaskSettings, {"env": DRONE, "data": data, "shift": target})


def episodes_from(rows, kind, level):
    """Which of the episodes the simulator repeats exactly at this level."""
    twins = twin_rows(shifted(DRONE, kind, level), rows)
    return (twins.next_observations == rows.next_observations).reshape(-1, 32 * 6).all(axis=1)


@pytest.mark.parametrize(
    ("name", "least", "episodes"), [("Hopper-v5", 2500, 20), ("Walker2d-v5", 3000, 20), ("HalfCheetah-v5", 5000, 5)]
)
def test_the_expert_is_good_and_the_medium_policy_scores_a_third_to_a_half_of_it(name, least, episodes):
    medium, expert = returns_of(name, episodes)
    assert expert.mean() >= least
    slack = 2 * stats.sem(medium)  # another CPU's rounding gives other falls
    assert expert.mean() / 3 - slack <= medium.mean() <= expert.mean() / 2 + slack


@pytest.mark.parametrize("name", [DRONE, "twbr/Dosing-v0"])
def test_a_small_tasks_expert_beats_its_medium_controller(name):
    medium, expert = returns_of(name, 10).mean(axis=1)
    assert expert > 0.8 * medium  # returns are negative


@pytest.mark.parametrize(
    ("source", "target"), [({}, {"kind": "payload"}), ({"kind": "payload"}, {"kind": "local", "level": 1})]
)
def test_a_populations_episodes_each_come_from_one_of_its_levels(source, target, tmp_path):
    rows = load_offline(drone_task({"levels": [0, 0, 0, 1], **source}, **target), tmp_path).transitions
    light, heavy = (episodes_from(rows, "payload", level) for level in (0, 1))
    np.testing.assert_array_equal(light, ~heavy)
    assert 3 <= heavy.sum() <= 18  # of 40: this holds for 99.7% of seeds


def test_the_targets_level_leaves_the_data_alone_and_the_sources_do_not(tmp_path):
    tasks = [([0, 1], 0), ([0, 1], 1), ([0, 0.5], 1), ([], 1)]
    hashes = [load_offline(drone_task({"levels": of}, kind="payload", level=at), tmp_path).hash for of, at in tasks]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


@pytest.mark.parametrize(("step", "level"), [(0, 0), (500, 1)])
def test_the_oracle_follows_a_drifting_target(step, level, tmp_path):
    task = drone_task({"levels": [0, 1]}, kind="payload", drift={"to": 1, "start": 100})
    rows = load_offline(task, tmp_path).transitions
    gaps = Oracle(task).score(SimpleNamespace(recorded=rows, step=step)).gap.numpy()
    np.testing.assert_array_equal((gaps.reshape(-1, 32) == 0).all(axis=1), episodes_from(rows, "payload", level))


def test_the_oracle_takes_a_randomised_target_by_its_mean_step(tmp_path):
    task = drone_task({"levels": [0.5]}, kind="actuator", level=0.5, spread=0.5)  # a step is linear in the thrust
    rows = load_offline(task, tmp_path).transitions
    assert Oracle(task).score(SimpleNamespace(recorded=rows, step=0)).gap.max() < 1e-4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"levels": [0, 1]}, "levels of no kind"),
        ({"spread": 0.5}, "it needs levels"),
        ({"levels": [0], "spread": 0.1, "kind": "payload"}, "leaves 0 to 1"),
        ({"levels": [1], "kind": "paylod"}, "Did you mean `payload`"),
    ],
)
def test_a_population_that_cannot_be_recorded_is_refused(source, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_offline(drone_task(source), tmp_path)


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5"])
def test_medium_replay_goes_from_a_random_policy_to_the_medium_one(name, tmp_path):
    task, system = TaskSettings(env=name, data={"recipe": "medium-replay", "rows": 600}), describe(shifted(name))
    random, *stages, last = recipe_policies(task, system)
    assert (type(random), len(stages)) == (UniformPolicy, 4)
    assert [last.hash] == [policy.hash for policy in recipe_policies(TaskSettings(env=name), system)]
    assert len(load_offline(task, tmp_path).transitions) == 600


def test_medium_replay_is_refused_where_no_stages_are_shipped(tmp_path):
    with pytest.raises(InputError, match="is for HalfCheetah, Hopper, Walker2d and Ant"):
        load_offline(TaskSettings(env="Pendulum-v1", data="medium-replay"), tmp_path)


def test_ants_policies_act_alike_with_and_without_its_contact_forces(tmp_path):
    names = ("Ant-v5", "twbr/odrl-ant-gravity-5.0-v0")
    full, plain = (load_offline(TaskSettings(env=name, data={"rows": 10}), tmp_path).transitions for name in names)
    assert (full.observations.shape[1], plain.observations.shape[1]) == (105, 27)
    np.testing.assert_allclose(full.actions, plain.actions, atol=1e-3)


def test_ants_expert_walks_and_beats_its_medium_policy():
    medium, expert = returns_of("Ant-v5", 6).mean(axis=1)
    assert expert > max(medium, 1000)  # standing still earns 1,000


@pytest.mark.parametrize("force", [0.0, 0.5])
def test_d4rls_ant_fits_odrls_only_while_its_contact_forces_are_all_zero(force, tmp_path):
    name = "twbr/odrl-ant-gravity-5.0-v0"
    rows = load_offline(TaskSettings(env=name, data={"rows": 50}), tmp_path).transitions
    with h5py.File(tmp_path / "ant.hdf5", "w") as file:
        for key in ("observations", "next_observations"):
            file[key] = np.pad(getattr(rows, key), ((0, 0), (0, 84)))
        file["observations"][7, 30] = force
        file.update(actions=rows.actions, rewards=rows.rewards, terminals=rows.terminations, timeouts=rows.truncations)
    task = TaskSettings(env=name, data=str(tmp_path / "ant.hdf5"))
    if force:
        with pytest.raises(InputError, match="has 111 numbers"):
            load_offline(task, tmp_path)
    else:
        dataset = load_offline(task, tmp_path)
        np.testing.assert_array_equal(dataset.transitions.next_observations, rows.next_observations)
        assert any("last 84 numbers" in warning for warning in dataset.warnings)


def test_the_pasteurisers_recipe_is_its_pid_started_afresh_in_each_batch(tmp_path):
    task = validated(TaskSettings, {"env": "twbr/Pasteuriser-v0", "data": {"recipe": "medium", "rows": 240}})
    rows = load_offline(task, tmp_path).transitions
    for observations, valves in zip(rows.observations.reshape(2, 120, 3), rows.actions.reshape(2, 120), strict=True):
        assert valves == pytest.approx(list(map(PID(), observations)), abs=1e-3)
    with pytest.raises(InputError, match="No `expert` policy is shipped for twbr/Pasteuriser-v0"):
        load_offline(validated(TaskSettings, {"env": "twbr/Pasteuriser-v0", "data": "expert"}), tmp_path)
