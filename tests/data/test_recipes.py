from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from tests.envs.toys import shifted
from twbr_rllib.data.loading import load_offline
from twbr_rllib.data.recipes import recipe_policies
from twbr_rllib.envs.factory import describe
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.oracle import Oracle
from twbr_rllib.policies.rollout import play_episode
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
