"""Drones, as point masses, each fly to a waypoint of their own and hold it. Their autopilots keep the attitude."""

import math

import numpy as np

from twbr_rllib.envs.tasks.base import SmallTask, Vector, checked_count, checked_deviation

_STEP_SECONDS = 0.1
_START_METRES = 1.5
_WEIGHT = np.array([0.0, 0.0, 9.81])  # newtons of the nominal kilogram; an action of zero gives this thrust
_AUTHORITY = np.array([5.0, 5.0, 7.0])  # newtons that a full action adds
_DRAG = 0.8  # newtons for each metre a second
_ACTION_COST = 0.02
_VENT, _VENT_RADIUS = np.array([0.4, 0.0]), 1.0  # from the waypoint: a downdraught's centre, and its reach


class Drone(SmallTask):
    """The state is each drone's position and then its velocity, with z up. The action is its thrust along each axis."""

    def __init__(self, drones: int = 1, gusts: float = 0.5) -> None:
        """`gusts` is the standard deviation of the wind's force along each axis, in newtons."""
        size = 3 * checked_count("drones", drones)
        super().__init__(size, gusts=checked_deviation("gusts", gusts), mass=1.0, thrust=1.0, downdraught=0.0)

    def start(self, direction: Vector) -> Vector:
        return np.concatenate([_START_METRES * math.sqrt(self.size / 3) * direction, np.zeros(self.size)])

    def advance(self, position: Vector, velocity: Vector, gust: Vector, action: Vector, /) -> tuple[Vector, float]:
        physics = self.physics
        position, velocity, gust, action = (each.reshape(-1, 3) for each in (position, velocity, gust, action))
        force = physics["thrust"] * (_WEIGHT + _AUTHORITY * action) - _DRAG * velocity + physics["gusts"] * gust
        nearness = np.maximum(0.0, 1 - np.square(position[:, :2] - _VENT).sum(axis=1) / _VENT_RADIUS**2)
        force[:, 2] -= physics["downdraught"] * _WEIGHT[2] * nearness
        velocity = velocity + _STEP_SECONDS * (force / physics["mass"] - _WEIGHT)
        position = position + _STEP_SECONDS * velocity
        cost = np.linalg.norm(position, axis=1).sum() + _ACTION_COST * np.vdot(action, action)
        return np.concatenate([position, velocity], axis=None), -float(cost) / len(position)


def medium(observation: Vector) -> Vector:
    """A soft proportional-derivative controller."""
    position, velocity = observation.reshape(2, -1)
    return -0.8 * position - 0.3 * velocity


def expert(observation: Vector) -> Vector:
    """A stiff one."""
    position, velocity = observation.reshape(2, -1)
    return -2.0 * position - 0.8 * velocity
