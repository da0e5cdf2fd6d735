import gymnasium
import numpy as np
import pytest

from tests.envs.toys import shifted
from twbr_rllib.data.collection import collect
from twbr_rllib.envs.factory import describe, make_env, make_source, physics_hash
from twbr_rllib.envs.shifts import built_in_shifts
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


@pytest.mark.parametrize("kind", ["mass", "friction", "damping", "actuator", "gravity", "payload", "stiffness"])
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


def test_gravity_payload_and_stiffness_have_their_stated_sizes(nominal):
    name, env, _ = nominal
    gravity, share, spring = {
        "HalfCheetah-v5": (2, 0.5, 120),
        "Hopper-v5": (1.25, 0.1, 40),
        "Walker2d-v5": (1.5, 0.25, 40),
    }[name]
    plain = env.unwrapped.model
    heavy, loaded, stiff = (shifted(name, kind, 1).unwrapped.model for kind in ("gravity", "payload", "stiffness"))
    assert heavy.opt.gravity == pytest.approx([0, 0, -9.81 * gravity])
    assert loaded.body_subtreemass[0] == pytest.approx((1 + share) * plain.body_subtreemass[0])
    assert stiff.jnt_stiffness - plain.jnt_stiffness == pytest.approx([0, 0, 0] + [spring] * plain.nu)


def test_a_local_shift_weakens_the_motors_in_its_region_and_changes_nothing_elsewhere(nominal):
    name, env, _ = nominal
    loss, angle = {"HalfCheetah-v5": (0.75, -0.25), "Hopper-v5": (0.5, -0.6), "Walker2d-v5": (0.5, -0.5)}[name]
    rows = random_rows(env)
    rows.simulator_states[:, 3] += angle - np.median(rows.simulator_states[:, 3])
    is_inside = rows.simulator_states[:, 3] < angle
    twins = twin_rows(shifted(name, "local", 1), rows)
    rows.actions[is_inside] *= 1 - loss
    np.testing.assert_allclose(twins.next_observations, twin_rows(env, rows).next_observations, atol=1e-4)


def test_pendulums_local_shift_reverses_its_motor_on_one_side():
    rows = random_rows(shifted("Pendulum-v1"), 600)
    angle, speed = rows.simulator_states.T
    motor = np.where(np.sin(angle) > 0.5, -3, 3)
    expected = np.clip(speed + 0.05 * (15 * np.sin(angle) + motor * rows.actions[:, 0]), -8, 8)
    assert set(motor) == {-3, 3}
    twins = twin_rows(shifted("Pendulum-v1", "local", 1), rows)
    np.testing.assert_allclose(twins.next_observations[:, 2], expected, atol=1e-5)


@pytest.mark.parametrize(("name", "limit"), [("HalfCheetah-v5", 4), ("Hopper-v5", 1.5), ("Walker2d-v5", 2)])
@pytest.mark.parametrize("excess", [-1, 3])
def test_a_reward_shift_fines_only_the_speed_above_its_limit(name, limit, excess):
    steps = []
    for env in (shifted(name), shifted(name, "reward", 1)):
        env.reset(seed=0)
        env.unwrapped.data.qvel[0] = limit + excess
        steps.append(env.step(np.zeros(env.action_space.shape, np.float32)))
    (plain, reward, *_, info), (limited, fined, *_) = steps
    np.testing.assert_array_equal(limited, plain)
    assert reward - fined == pytest.approx(2 * (info["x_velocity"] - limit) if excess > 0 else 0)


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


def test_a_value_takes_the_place_of_the_end_point_and_is_reached_unless_a_level_is_given():
    def gravity(**shift):
        return make_env(TaskSettings(env="Hopper-v5", shift={"kind": "gravity", **shift})).unwrapped.model.opt.gravity[
            2
        ]

    assert [gravity(value=5), gravity(value=5, level=0.5), gravity(value=0)] == pytest.approx([-49.05, -29.43, 0])


def test_a_recipes_population_shares_the_targets_value():
    task = TaskSettings(env="Hopper-v5", shift={"kind": "gravity", "value": 5}, data={"shift": {"levels": [0.5]}})
    assert make_source(task).unwrapped.model.opt.gravity[2] == pytest.approx(-29.43)


@pytest.mark.parametrize(("kind", "value"), [("mass", 0), ("friction", -1), ("thigh_length", 2.2), ("knee_range", 0)])
def test_a_value_that_leaves_no_body_is_refused(kind, value):
    with pytest.raises(InputError, match=f"`{kind}` takes a value"):
        make_env(TaskSettings(env="Hopper-v5", shift={"kind": kind, "value": value}))


@pytest.mark.parametrize("name", [*MUJOCO_TASKS, "Ant-v5"])
def test_every_kind_leaves_the_body_as_it_was_at_level_zero(name):
    def numbers(model):
        parts = (model.body_mass, model.body_inertia, model.body_pos, model.geom_pos, model.geom_size, model.jnt_range)
        return np.concatenate([*parts, model.jnt_pos, model.geom_friction], axis=None)

    nominal = numbers(shifted(name).unwrapped.model)
    for kind in built_in_shifts(name.removesuffix("-v5")):
        assert numbers(shifted(name, kind, 0).unwrapped.model) == pytest.approx(nominal), kind


def hopper_on_mars():
    env = gymnasium.make("Hopper-v5")
    env.unwrapped.model.opt.gravity[2] = -3.7
    return env


def test_a_new_shape_never_undoes_the_users_own_edits():
    with pytest.raises(InputError, match="edited after it was loaded"):
        shifted(f"{__name__}:hopper_on_mars", "foot_size", 0)


def test_a_test_bed_refuses_a_value_that_it_would_ignore():
    with pytest.raises(InputError, match="only a level"):
        make_env(TaskSettings(env="twbr/RandomLinear-v0", shift={"kind": "global", "value": 0.01}))


def test_fouling_takes_its_share_of_what_the_plates_still_pass():
    def plant(fouling, level):
        return make_env(
            TaskSettings(
                env="twbr/Pasteuriser-v0", env_config={"fouling": fouling}, shift={"kind": "fouling", "level": level}
            )
        )

    clean, shifted_clean, fouled, twice = plant(0, 0), plant(0, 1), plant(0.25, 0), plant(0.25, 1)
    assert np.array_equal(random_rows(shifted_clean).next_observations, random_rows(fouled).next_observations)
    assert not np.allclose(random_rows(clean).next_observations, random_rows(fouled).next_observations)
    assert twice.unwrapped.fouling == pytest.approx(1 - 0.75**2)
    assert physics_hash(clean) != physics_hash(shifted_clean)
