import numpy as np
import pytest

from tests.envs.toys import shifted
from twbr_rllib.data.collection import collect
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.simulators import set_state
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.errors import InputError
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.settings.task import TaskSettings

DRONE, DOSING = "twbr/Drone-v0", "twbr/Dosing-v0"


def one_step(name, state, action, kind=None, **config):
    env = make_env(TaskSettings(env=name, env_config=config, shift={"kind": kind, "level": 1} if kind else {}))
    env.reset(seed=0)
    set_state(env, np.array(state, float))
    return env.step(np.array(action, np.float32))[:2]


@pytest.mark.parametrize(
    ("kind", "x", "climb"),
    [
        (None, 0.4, 0),
        ("payload", 0.4, -9.81 / 3),
        ("actuator", 0.4, -0.33 * 9.81),
        ("local", 0.4, -0.6 * 9.81),
        ("local", 0.9, -0.45 * 9.81),
        ("local", -0.7, 0),
    ],
)
def test_a_drone_at_its_hover_thrust_sinks_as_newton_says(kind, x, climb):
    observation, _ = one_step(DRONE, [x, *[0] * 8], [0, 0, 0], kind)
    assert observation == pytest.approx([x, 0, 0.01 * climb, 0, 0, 0.1 * climb], abs=1e-6)


def test_thrust_drag_and_gusts_add_and_the_reward_is_the_mean_over_drones():
    # The first drone gets 5 N of thrust, -0.8 N of drag and 1 N of wind along x. The second hovers 2 m too high.
    positions, velocities, gusts = [0, 0, 0, 0, 0, 2], [1, 0, 0, 0, 0, 0], [2, 0, 0, 0, 0, 0]
    observation, reward = one_step(DRONE, positions + velocities + gusts, [1, 0, 0, 0, 0, 0], drones=2)
    assert observation == pytest.approx([0.152, 0, 0, 0, 0, 2, 1.52, 0, 0, 0, 0, 0], abs=1e-6)
    assert reward == pytest.approx(-(0.152 + 0.02 + 2) / 2)


@pytest.mark.parametrize(("speed", "fine"), [(0.5, 0), (2, 5 * (1.84 - 1))])
def test_a_drones_speed_limit_changes_only_its_reward(speed, fine):
    state = [0, 0, 0, 0, speed, 0, 0, 0, 0]
    (plain, reward), (limited, fined) = (one_step(DRONE, state, [0, 0, 0], kind) for kind in (None, "reward"))
    np.testing.assert_array_equal(limited, plain)
    assert reward - fined == pytest.approx(fine, abs=1e-5)


def test_each_drone_has_a_speed_limit_of_its_own():
    state = [0] * 6 + [0.5, 0, 0, 0, 2, 0] + [0] * 6
    (_, reward), (_, fined) = (one_step(DRONE, state, [0] * 6, kind, drones=2) for kind in (None, "reward"))
    assert reward - fined == pytest.approx(5 * (1.84 - 1) / 2, abs=1e-5)


@pytest.mark.parametrize(("kind", "markers"), [(None, [0.08, 0, 0]), ("patient", [0.6, -0.4, 0])])
def test_a_drug_moves_its_own_marker_or_in_the_other_patient_the_next(kind, markers):
    observation, reward = one_step(DOSING, [0.5, 0, 0, 1, 0, 0, 0, 0, 0], [1, 0, 0], kind, drugs=3)
    assert observation == pytest.approx([*markers, 1, 0, 0], abs=1e-6)
    assert reward == pytest.approx(-np.linalg.norm(markers) - 0.05)


@pytest.mark.parametrize("name", [DRONE, DOSING])
def test_a_replayed_row_meets_the_same_disturbance(name):
    env = shifted(name)
    rows = collect(env, [UniformPolicy(describe(env))], 70, seed=0)
    assert rows.truncations.nonzero()[0].tolist() == [31, 63, 69]
    np.testing.assert_array_equal(twin_rows(env, rows).next_observations, rows.next_observations)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [(DRONE, "drones", 0), (DRONE, "drones", 1.5), (DRONE, "gusts", "low"), (DOSING, "drugs", 10**9)],
)
def test_a_bad_argument_is_refused_by_name(name, key, value):
    with pytest.raises(InputError, match=f"{key} must be"):
        make_env(TaskSettings(env=name, env_config={key: value}))
