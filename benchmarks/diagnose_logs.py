"""The logs that diagnose_calibration.py compares: three simulated bodies, and an oven with coarse, noisy sensors."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.collection import collect
from twbr_rllib.data.named_policies import named_policy
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.shifts.mass import END_POINTS
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.files import build_once
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.paths import content_key
from twbr_rllib.settings.resolve import resolve_run

OVEN, OVEN_STEPS, WEAKER, HEAVIER = "oven", 200, 0.75, 1.25
Controller = Callable[[NDArray, float], float]  # the measured temperatures and the setpoint -> percent of full power


def log(folder: Path, system: str, policy: str, rows: int, seed: int, change: str) -> Transitions:
    """`change` is `none`, `dynamics` or `reward`. The log is kept under `folder`."""

    def store(entry: Path) -> None:
        recorded = (oven if system == OVEN else partial(body, system))(policy, rows, seed, change)
        np.savez(entry / "log.npz", allow_pickle=False, **recorded.columns())

    with np.load(build_once(folder / content_key(system, policy, rows, seed, change), store) / "log.npz") as columns:
        return Transitions(**columns)


def body(system: str, policy: str, rows: int, seed: int, change: str) -> Transitions:
    changes = {
        "none": {},
        "dynamics": {"shift": {"kind": "mass", "level": (HEAVIER - 1) / (END_POINTS[system] - 1)}},
        "reward": {"env_config": {"ctrl_cost_weight": 0.5}},
    }
    name = f"{system}-v5"
    with make_env(resolve_run({"env": name, **changes[change]})) as env:
        described = describe(env)
        if policy == "push":
            return collect(env, [ScriptedPolicy.named(f"{__name__}:push", 0.3, described)], rows, seed)
        skill, _, manner = policy.partition(", ")
        return collect(env, [named_policy(skill, name, described, deterministic=bool(manner), noise=None)], rows, seed)


def push(observation: NDArray) -> list[float]:
    return [0.5] * (3 if len(observation) == 11 else 6)


def oven(policy: str, rows: int, seed: int, change: str) -> Transitions:
    """An element warms the air, and a draught that nobody measures cools it. A sensor's step is 0.5 °C."""
    rng, gain = np.random.default_rng(seed), WEAKER if change == "dynamics" else 1.0
    effort_cost, episodes = 0.1 if change == "reward" else 0.02, []
    for _ in range(rows // OVEN_STEPS):
        control, state, draught = CONTROLLERS[policy](rng), rng.uniform(30, 60) + np.array([rng.uniform(0, 10), 0]), 0.0
        seen, powers = np.zeros((OVEN_STEPS + 1, 2), np.float32), np.zeros(OVEN_STEPS + 1, np.float32)
        for step in range(OVEN_STEPS + 1):
            if step % 100 == 0:
                setpoint = rng.uniform(35, 60)
            seen[step] = np.round((state + rng.normal(0, 0.2, 2)) * 2) / 2
            powers[step] = np.clip(control(seen[step], setpoint), 0, 100)
            flow, draught = state[0] - state[1], 0.9 * draught + rng.normal(0, 0.005)
            state += [0.008 * gain * powers[step] - 0.03 * flow, 0.015 * flow - 0.007 * (state[1] - 20) + draught]
        rewards, ends = -np.abs(seen[1:, 1] - 50) - effort_cost * powers[:-1], np.arange(OVEN_STEPS) == OVEN_STEPS - 1
        episodes.append(Transitions(seen[:-1], powers[:-1, None], rewards, seen[1:], np.zeros_like(ends), ends))
    return Transitions.concatenate(episodes)


def steps(rng: np.random.Generator) -> Controller:
    powers = iter(rng.uniform(0, 100, OVEN_STEPS).repeat(rng.integers(10, 60, OVEN_STEPS)))
    return lambda seen, setpoint: next(powers)


def proportional_integral(rng: np.random.Generator) -> Controller:
    integral = rng.uniform(30, 60)

    def control(seen: NDArray, setpoint: float) -> float:
        nonlocal integral
        integral = np.clip(integral + 0.05 * (setpoint - seen[1]), 0, 100)
        return integral + 4 * (setpoint - seen[1])

    return control


CONTROLLERS: dict[str, Callable[[np.random.Generator], Controller]] = {
    "steps": steps,
    "PI": proportional_integral,
    "thermostat": lambda rng: lambda seen, setpoint: 100.0 * (seen[1] < setpoint),
    "random": lambda rng: lambda seen, setpoint: rng.uniform(0, 100),
}
