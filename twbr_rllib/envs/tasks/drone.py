"""A drone, as a point mass, flies to a waypoint at the origin and holds it. Its autopilot keeps the attitude."""

import math

import numpy as np

from twbr_rllib.envs.tasks.base import SmallTask, Vector

_STEP_SECONDS = 0.1
_START_METRES = 1.5
_WEIGHT = np.array([0.0, 0.0, 9.81])  # newtons of the nominal kilogram; an action of zero gives this thrust
_AUTHORITY = np.array([5.0, 5.0, 7.0])  # newtons that a full action adds
_DRAG = 0.8  # newtons for each metre a second
_ACTION_COST = 0.02
_VENT, _VENT_RADIUS = (0.4, 0.0), 1.0  # where a downdraught is strongest, and where it has died away


class Drone(SmallTask):
    """The state is the position and the velocity, with z up. The action is the thrust along each axis."""

    def __init__(self, gusts: float = 1.0) -> None:
        """`gusts` is the standard deviation of the wind's force along each axis, in newtons."""
        super().__init__(3, gusts=gusts, mass=1.0, thrust=1.0, downdraught=0.0)

    def start(self, direction: Vector) -> Vector:
        return np.concatenate([_START_METRES * direction, np.zeros(3)])

    def advance(self, position: Vector, velocity: Vector, gust: Vector, action: Vector, /) -> tuple[Vector, float]:
        force = (
            self.physics["thrust"] * (_WEIGHT + _AUTHORITY * action) - _DRAG * velocity + self.physics["gusts"] * gust
        )
        nearness = max(0.0, 1 - (math.dist(position[:2], _VENT) / _VENT_RADIUS) ** 2)
        force[2] -= self.physics["downdraught"] * _WEIGHT[2] * nearness
        velocity = velocity + _STEP_SECONDS * (force / self.physics["mass"] - _WEIGHT)
        position = position + _STEP_SECONDS * velocity
        return np.concatenate([position, velocity]), -math.hypot(*position) - _ACTION_COST * float(action @ action)


def medium(observation: Vector) -> Vector:
    """A soft proportional-derivative controller."""
    return -0.8 * observation[:3] - 0.3 * observation[3:]


def expert(observation: Vector) -> Vector:
    """A stiff one."""
    return -2.0 * observation[:3] - 0.8 * observation[3:]
