"""Each expected value is the benchmark's own, in the frame that its model files use."""

import gymnasium
import mujoco
import numpy as np
import pytest

import twbr_rllib.envs  # noqa: F401
from twbr_rllib.envs.factory import make_env, make_source, physics_hash
from twbr_rllib.envs.odrl import ODRL_TASKS
from twbr_rllib.errors import InputError
from twbr_rllib.settings.task import TaskSettings

pytestmark = pytest.mark.filterwarnings("error:.*settotalmass")

BODIES = ("halfcheetah", "hopper", "walker2d", "ant")
FACTORS, LEVELS = ("0.1", "0.5", "2.0", "5.0"), ("easy", "medium", "hard")
FEET, BENDS = [(-36, 36), (-22.5, 22.5), (-9, 9)], [(-120, 0), (-75, 0), (-30, 0)]
OUTWARD, INWARD = [(30, 62), (30, 50), (30, 38)], [(-62, -30), (-50, -30), (-38, -30)]
RANGES = {
    "halfcheetah-kinematic-footjnt": {
        "bfoot": [(-0.32, 0.628), (-0.2, 0.3925), (-0.08, 0.157)],
        "ffoot": [(-0.4, 0.4), (-0.25, 0.25), (-0.1, 0.1)],
    },
    "halfcheetah-kinematic-thighjnt": {
        "bthigh": [(-0.416, 0.84), (-0.26, 0.525), (-0.104, 0.21)],
        "fthigh": [(-0.8, 0.56), (-0.5, 0.35), (-0.2, 0.14)],
    },
    "hopper-kinematic-footjnt": {"foot_joint": FEET},
    "hopper-kinematic-legjnt": {"leg_joint": BENDS},
    "walker2d-kinematic-footjnt": {"foot_joint": FEET, "foot_left_joint": FEET},
    "walker2d-kinematic-thighjnt": {"thigh_joint": BENDS, "thigh_left_joint": BENDS},
    "ant-kinematic-anklejnt": {"ankle_1": OUTWARD, "ankle_2": INWARD, "ankle_3": INWARD, "ankle_4": OUTWARD},
    "ant-kinematic-hipjnt": {f"hip_{leg}": [(-24, 24), (-15, 15), (-6, 6)] for leg in "1234"},
}
SLIDING = {  # each geom's, or that of all the others
    "halfcheetah": {None: 0.4},
    "hopper": {"foot_geom": 2.0, None: 0.9},
    "walker2d": {"floor": 0.7, "foot_left_geom": 1.9, None: 0.9},
    "ant": {None: 1.0},
}


def task(name):
    return TaskSettings(env=f"twbr/odrl-{name}-v0")


def models(name):
    return make_env(task(name)).unwrapped.model, make_source(task(name)).unwrapped.model


def capsule(model, name, *, in_world=False):
    """Its two ends, in sorted order, and its radius."""
    data, geom = mujoco.MjData(model), model.geom(name)
    mujoco.mj_kinematics(model, data)
    centre = data.geom(name).xpos - (0 if in_world else data.xpos[geom.bodyid[0]])
    half = geom.size[1] * data.geom(name).xmat.reshape(3, 3)[:, 2]
    return ends(centre - half, centre + half, geom.size[0])


def ends(start, end, radius):
    return [*np.ravel(sorted(np.round([start, end], 9).tolist())), round(float(radius), 9)]


def reshaped(target, source):
    is_other = ~np.isclose(target.geom_size, source.geom_size).all(1) | ~np.isclose(
        target.geom_pos, source.geom_pos
    ).all(1)
    return {target.geom(index).name for index in np.flatnonzero(is_other)}


def test_there_are_twenty_tasks_for_each_body():
    graded = [*RANGES, "halfcheetah-morph-thigh", "halfcheetah-morph-torso", "hopper-morph-foot", "hopper-morph-torso"]
    graded += ["walker2d-morph-leg", "walker2d-morph-torso", "ant-morph-alllegs", "ant-morph-halflegs"]
    names = [f"{body}-{kind}-{factor}" for body in BODIES for kind in ("friction", "gravity") for factor in FACTORS]
    names += [f"{name}-{level}" for name in graded for level in LEVELS]
    assert len(names) == 80
    assert {name for name in gymnasium.registry if "odrl" in name} == {f"twbr/odrl-{name}-v0" for name in names}


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("factor", FACTORS)
def test_gravity_and_friction(body, factor):
    assert models(f"{body}-gravity-{factor}")[0].opt.gravity == pytest.approx([0, 0, -9.81 * float(factor)])
    model, source = models(f"{body}-friction-{factor}")
    for geom in map(model.geom, range(model.ngeom)):
        expected = float(factor) * SLIDING[body].get(geom.name, SLIDING[body][None])
        assert geom.friction[0] == pytest.approx(1.0 if (body, geom.name) == ("hopper", "floor") else expected)
    assert model.geom_friction[:, 1:] == pytest.approx(
        source.geom_friction[:, 1:] * (body == "hopper" or float(factor))
    )


@pytest.mark.parametrize("name", RANGES)
@pytest.mark.parametrize("level", range(3))
def test_joint_ranges(name, level):
    model, source = models(f"{name}-{LEVELS[level]}")
    expected = source.jnt_range.copy()
    for joint, ranges in RANGES[name].items():
        expected[model.joint(joint).id] = ranges[level] if "halfcheetah" in name else np.radians(ranges[level])
    assert model.jnt_range == pytest.approx(expected)


@pytest.mark.parametrize(
    ("level", "back", "front"),
    [
        ("easy", (0.11, 0, -0.11), (-0.09, 0, -0.1)),
        ("medium", (0.08, 0, -0.08), (-0.07, 0, -0.08)),
        ("hard", (0.02, 0, -0.02), (-0.04, 0, -0.05)),
    ],
)
def test_halfcheetahs_thighs(level, back, front):
    model, source = models(f"halfcheetah-morph-thigh-{level}")
    limbs = {("bthigh", "bshin"): back, ("fthigh", "fshin"): front}
    limbs |= {("bshin", "bfoot"): (-0.13, 0, -0.15), ("fshin", "ffoot"): (0.11, 0, -0.13)}
    for (limb, following), end in limbs.items():
        assert capsule(model, limb) == ends((0, 0, 0), end, 0.046)
        assert model.body(following).pos == pytest.approx(end)
    assert reshaped(model, source) == {"bthigh", "bshin", "fthigh", "fshin"}
    assert model.body_mass.sum() == pytest.approx(14)


@pytest.mark.parametrize(("level", "half", "head"), [("easy", 0.4, 0.5), ("medium", 0.25, 0.35), ("hard", 0.1, 0.2)])
def test_halfcheetahs_torso(level, half, head):
    model, source = models(f"halfcheetah-morph-torso-{level}")
    assert capsule(model, "torso") == ends((-half, 0, 0), (half, 0, 0), 0.046)
    assert model.geom("head").pos == pytest.approx([head, 0, 0.1])
    assert [*model.body("bthigh").pos, *model.body("fthigh").pos] == pytest.approx([-half, 0, 0, half, 0, 0])
    assert reshaped(model, source) == {"torso", "head"}


@pytest.mark.parametrize(
    ("level", "heel", "toe", "radius"),
    [("easy", -0.104, 0.208, 0.048), ("medium", -0.078, 0.156, 0.036), ("hard", -0.052, 0.104, 0.024)],
)
def test_hoppers_foot(level, heel, toe, radius):
    model, source = models(f"hopper-morph-foot-{level}")
    assert capsule(model, "foot_geom", in_world=True) == ends((heel, 0, 0.1), (toe, 0, 0.1), radius)
    assert reshaped(model, source) == {"foot_geom"}


@pytest.mark.parametrize("body", ["hopper", "walker2d"])
@pytest.mark.parametrize(
    ("level", "top", "radius"), [("easy", 1.53, 0.075), ("medium", 1.69, 0.1), ("hard", 1.85, 0.125)]
)
def test_upright_torsos(body, level, top, radius):
    model, source = models(f"{body}-morph-torso-{level}")
    assert capsule(model, "torso_geom", in_world=True) == ends((0, 0, top), (0, 0, 1.05), radius)
    assert model.body("torso").mass == pytest.approx(1000 * np.pi * radius**2 * (top - 1.05 + 4 / 3 * radius))
    assert reshaped(model, source) == {"torso_geom"}


@pytest.mark.parametrize(("level", "knee"), [("easy", 0.5), ("medium", 0.35), ("hard", 0.2)])
def test_walkers_legs(level, knee):
    model, source = models(f"walker2d-morph-leg-{level}")
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    for side in ("", "_left"):
        assert capsule(model, f"thigh{side}_geom", in_world=True) == ends((0, 0, 1.05), (0, 0, knee), 0.05)
        assert capsule(model, f"leg{side}_geom", in_world=True) == ends((0, 0, knee), (0, 0, 0.1), 0.04)
        assert data.joint(f"leg{side}_joint").xanchor == pytest.approx([0, 0, knee])
    assert len(reshaped(model, source)) == 4


@pytest.mark.parametrize(("name", "count"), [("alllegs", 4), ("halflegs", 2)])
@pytest.mark.parametrize(("level", "reach"), [("easy", 0.32), ("medium", 0.2), ("hard", 0.08)])
def test_ants_legs(name, count, level, reach):
    model, source = models(f"ant-morph-{name}-{level}")
    legs = {"left": (1, 1), "right": (-1, 1), "third": (-1, -1), "fourth": (1, -1)}
    for leg, (x, y) in list(legs.items())[:count]:
        assert capsule(model, f"{leg}_ankle_geom") == ends((0, 0, 0), (x * reach, y * reach, 0), 0.08)
    assert len(reshaped(model, source)) == count


def states_under_full_torque(env, folded):
    """Every joint meets a limit, and the body lands on the floor, also under low gravity."""
    env.reset(seed=0)
    simulator, states = env.unwrapped, []
    for sign in (1, -1):
        for _ in range(30):
            simulator.do_simulation(np.full(simulator.model.nu, sign), simulator.frame_skip)
        states.append(simulator.state_vector())
    simulator.data.qpos[-len(folded) :] = folded  # no torque takes Hopper's knee this far
    simulator.do_simulation(np.zeros(len(folded)), simulator.frame_skip)
    return np.concatenate([*states, simulator.state_vector()]).tobytes()


@pytest.mark.parametrize("body", BODIES)
def test_every_task_moves_differently_but_for_hoppers_two_lowest_frictions(body):
    tasks = {name: TaskSettings(env=name) for name in ODRL_TASKS if f"-{body}-" in name}
    sources = [make_source(each) for each in tasks.values()]
    model = sources[0].unwrapped.model
    folded = model.jnt_range[-model.nu :, 0]
    moves = {name: states_under_full_torque(make_env(each), folded) for name, each in tasks.items()}
    assert len(set(map(physics_hash, sources))) == 1
    assert states_under_full_torque(sources[0], folded) not in moves.values()
    alike = [name for name, move in moves.items() if list(moves.values()).count(move) > 1]
    assert alike == [f"twbr/odrl-hopper-friction-{factor}-v0" for factor in ("0.1", "0.5") if body == "hopper"]


def test_ant_has_no_contact_forces_unless_they_are_asked_for():
    name = "twbr/odrl-ant-gravity-5.0-v0"
    assert gymnasium.make(name).observation_space.shape == (27,)
    assert gymnasium.make(name, include_cfrc_ext_in_observation=True).observation_space.shape == (105,)


def test_a_task_of_the_benchmark_has_no_level():
    with pytest.raises(InputError, match="level"):
        gymnasium.make("twbr/odrl-hopper-morph-torso-hard-v0", level=0.5)


@pytest.mark.parametrize("name", ["hopper-morph-torso-hard", "halfcheetah-morph-thigh-easy"])
def test_a_recipes_level_zero_is_the_nominal_body(name):
    at_zero = make_source(TaskSettings(env=task(name).env, data={"shift": {"levels": [0]}}))
    assert not reshaped(at_zero.unwrapped.model, models(name)[1])
