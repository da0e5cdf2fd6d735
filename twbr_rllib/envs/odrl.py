"""The 80 locomotion tasks of the ODRL benchmark (Lyu et al., 2024), as shifts of Gymnasium's.

docs/odrl.md says where they differ from the originals.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium

from twbr_rllib.envs.bodies import reshaping
from twbr_rllib.envs.shifts.torso_length import stretch_upright

# The original's engine reported no contact forces, so they were neither seen nor charged for.
PLAIN_ANT = {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0.0}

_BODIES: dict[str, tuple[str, dict[str, Any]]] = {
    "halfcheetah": ("HalfCheetah-v5", {}),
    "hopper": ("Hopper-v5", {}),
    "walker2d": ("Walker2d-v5", {"xml_file": "walker2d.xml"}),  # the older model, whose right foot grips less
    "ant": ("Ant-v5", PLAIN_ANT),
}
_FACTORS, _DIFFICULTIES = (0.1, 0.5, 2.0, 5.0), ("easy", "medium", "hard")
_SHRINKING, _IN_TURN = (0.8, 0.5, 0.2), (1, 2, 3)
_LARGER_TORSO = (f"{__name__}:enlarge_torso", _IN_TURN)

# Each one's kind of shift, and its value at each difficulty.
_GRADED: dict[str, dict[str, tuple[str, tuple[float, ...]]]] = {
    "halfcheetah": {
        "kinematic-footjnt": ("ankle_range", _SHRINKING),
        "kinematic-thighjnt": ("hip_range", _SHRINKING),
        "morph-thigh": (f"{__name__}:rebuild_legs", _IN_TURN),
        "morph-torso": ("torso_length", _SHRINKING),
    },
    "hopper": {
        "kinematic-footjnt": ("ankle_range", _SHRINKING),
        "kinematic-legjnt": ("knee_range", _SHRINKING),
        "morph-foot": ("foot_size", (0.8, 0.6, 0.4)),
        "morph-torso": _LARGER_TORSO,
    },
    "walker2d": {
        "kinematic-footjnt": ("ankle_range", _SHRINKING),
        "kinematic-thighjnt": ("hip_range", _SHRINKING),
        "morph-leg": ("thigh_length", (11 / 9, 14 / 9, 17 / 9)),
        "morph-torso": _LARGER_TORSO,
    },
    "ant": {
        "kinematic-anklejnt": ("ankle_range", _SHRINKING),
        "kinematic-hipjnt": ("hip_range", _SHRINKING),
        "morph-alllegs": ("shin_length", _SHRINKING),
        "morph-halflegs": ("front_shin_length", _SHRINKING),
    },
}


@dataclass(frozen=True)
class OdrlTask:
    env: str
    env_config: dict[str, Any]
    kind: str
    value: float


def enlarge_torso(env: gymnasium.Env, difficulty: float) -> None:
    """Hopper's or Walker2d's grows longer and thicker, by factors that follow no one rule."""
    length, radius = ((1.0, 1.0), (1.2, 1.5), (1.6, 2.0), (2.0, 2.5))[round(difficulty)]
    with reshaping(env) as shape:
        stretch_upright(shape, length)
        shape.geom("torso_geom").size[0] *= radius


def rebuild_legs(env: gymnasium.Env, difficulty: float) -> None:
    """HalfCheetah's thighs shorten and turn. Its shins change too, alike at every difficulty."""
    if not (index := round(difficulty)):
        return
    knees = {
        "b": ((0.11, -0.11), (0.08, -0.08), (0.02, -0.02)),
        "f": ((-0.09, -0.1), (-0.07, -0.08), (-0.04, -0.05)),
    }
    ankles = {"b": (-0.13, -0.15), "f": (0.11, -0.13)}
    with reshaping(env) as shape:
        for end in "bf":
            for limb, next_limb, (x, z) in (
                ("thigh", "shin", knees[end][index - 1]),
                ("shin", "foot", ankles[end]),
            ):
                shape.place_capsule(end + limb, (0, 0, 0), (x, 0, z))
                shape.body(end + next_limb).pos = (x, 0, z)


def _tasks() -> Iterator[tuple[str, OdrlTask]]:
    for body, (env, config) in _BODIES.items():
        for family in ("friction", "gravity"):
            kind = "body_friction" if (body, family) == ("hopper", "friction") else family
            for factor in _FACTORS:
                yield f"{body}-{family}-{factor}", OdrlTask(env, config, kind, factor)
        for family, (kind, values) in _GRADED[body].items():
            for difficulty, value in zip(_DIFFICULTIES, values, strict=True):
                yield f"{body}-{family}-{difficulty}", OdrlTask(env, config, kind, value)


ODRL_TASKS = {f"twbr/odrl-{name}-v0": task for name, task in _tasks()}
