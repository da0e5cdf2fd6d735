import numpy as np
import pytest

from tests.envs.toys import shifted
from twbr_rllib.data.collection import collect
from twbr_rllib.envs.factory import describe, make_env, physics_hash
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.errors import InputError
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.settings.task import TaskSettings

MUJOCO_TASKS = ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"]


def random_rows(env, steps=120):
    return collect(env, [UniformPolicy(describe(env))], steps, seed=0)


@pytest.fixture(scope="module", params=MUJOCO_TASKS)
def nominal(request):
    env = shifted(request.param)
    return request.param, env, random_rows(env)


@pytest.mark.parametrize("kind", ["mass", "friction", "damping", "actuator"])
def test_level_zero_is_nominal_and_the_error_grows_with_the_level(nominal, kind):
    name, env, rows = nominal
    targets = [shifted(name, kind, level) for level in (0, 0.3, 1)]
    errors = [np.abs(twin_rows(target, rows).next_observations - rows.next_observations).mean() for target in targets]
    assert errors[0] < 1e-6
    assert 1e-4 < errors[1] < errors[2]
    assert [physics_hash(target) == physics_hash(env) for target in targets] == [True, False, False]


def test_twin_rows_on_the_same_physics_repeat_rewards_and_falls_in_any_order(nominal):
    _, env, rows = nominal
    twins = twin_rows(env, rows[::-1])[::-1]
    np.testing.assert_allclose(twins.rewards, rows.rewards, atol=1e-5)
    np.testing.assert_array_equal(twins.terminations, rows.terminations)


def test_a_half_strength_cheetah_moves_as_if_given_half_the_action():
    weak, normal = shifted("HalfCheetah-v5", "actuator", 1), shifted("HalfCheetah-v5")
    rows = random_rows(weak, 30)
    rows.actions[:] /= 2
    np.testing.assert_allclose(twin_rows(normal, rows).next_observations, rows.next_observations, atol=1e-5)


@pytest.mark.parametrize(("level", "kilograms"), [(0, 14), (0.5, 21), (1, 28)])
def test_the_cheetahs_mass_is_linear_in_the_level(level, kilograms):
    # The root's subtree mass is derived, so it is right only if MuJoCo's constants were recomputed.
    assert shifted("HalfCheetah-v5", "mass", level).unwrapped.model.body_subtreemass[0] == pytest.approx(kilograms)


@pytest.mark.parametrize(
    ("kind", "level", "fall", "motor"),
    [
        ("actuator", 1, 15, -3),
        ("actuator", 0.5, 15, 0),
        ("actuator", 0.25, 15, 1.5),
        ("mass", 1, 15, 1.5),
        ("gravity", 1, 22.5, 3),
        ("length", 1, 10, 4 / 3),
    ],
)
def test_pendulum_follows_its_equation_of_motion_and_keeps_its_reward(kind, level, fall, motor):
    rows = random_rows(shifted("Pendulum-v1"))
    twins = twin_rows(shifted("Pendulum-v1", kind, level), rows)
    angle, speed = rows.simulator_states.T
    expected = np.clip(speed + 0.05 * (fall * np.sin(angle) + motor * rows.actions[:, 0]), -8, 8)
    np.testing.assert_allclose(twins.next_observations[:, 2], expected, atol=1e-5)
    np.testing.assert_array_equal(twins.rewards, rows.rewards)


def test_a_users_shift_is_given_its_place_in_the_range():
    shifts = [{"kind": "tests.envs.toys:push", "level": level, "range": [1, 5]} for level in (0.25, 1)]
    mild, strong = (make_env(TaskSettings(env="tests.envs.toys:cart", shift=shift)) for shift in shifts)
    mild.reset()
    assert mild.step(np.zeros(1, np.float32))[0] == [2]
    assert physics_hash(mild) != physics_hash(strong)


@pytest.mark.parametrize(
    ("env", "kind", "message"),
    [
        ("Hopper-v5", "frction", "Did you mean `friction`"),
        ("Pendulum-v1", "friction", "Pendulum-v1.*actuator, gravity, length, local, mass"),
        ("Pendulum-v1", "tests.envs.toys:two", r"must take \(env, value\)"),
        ("tests.envs.toys:cart", "mass", "none. Name your own"),
    ],
)
def test_a_shift_that_the_task_lacks_is_refused(env, kind, message):
    with pytest.raises(InputError, match=message):
        shifted(env, kind)
