"""How long it takes to find a policy with a stated return: ours at its defaults, and the peers at theirs.

The test episodes cost neither side any time or steps. Nor do imports, or making the old data.
"""

import importlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation
from numpy.typing import NDArray

from twbr_rllib.data.loading import load_offline
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.tasks import pasteuriser
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.run import RunSettings

SEED = 3000  # the defaults were chosen on lower ones
TIME_CAP, STEP_CAP = 3, 5  # a peer's, as multiples of what we took
_TEST_SEEDS = range(2**31 - 10, 2**31)


@dataclass(frozen=True)
class Goal:
    episode_return: float
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Peer:
    package: str
    algorithm: str
    runs_to_the_step_cap: bool = False  # the slower ones would take hours


_PLANT = {
    "env": "twbr/Pasteuriser-v0",
    "data.columns": {"observations": ["T_milk", "T_water", "flow"], "actions": "steam", "episode": "batch"},
    "data.reward": f"{pasteuriser.__name__}:reward",
    "priors": {"pid": {"policy": f"{pasteuriser.__name__}:PID"}},
    "limits": {"observations": {"T_milk": [72, None], "T_water": [None, 90]}, "action_change": 25},
    "budget": 3000,
}
GOALS = {
    "HalfCheetah, motors ×0.5": Goal(
        2650, {"env": "HalfCheetah-v5", "shift": {"kind": "actuator", "value": 0.5}, "data": "mixed", "budget": 15_000}
    ),
    "Walker2d, mass ×1.25": Goal(
        3000, {"env": "Walker2d-v5", "shift": {"kind": "mass", "value": 1.25}, "data": "medium", "budget": 30_000}
    ),
    "the pasteuriser": Goal(-75, _PLANT),  # half of its PID's cost
}
PEERS = {
    "SBX's SAC": Peer("sbx", "SAC", runs_to_the_step_cap=True),
    "SBX's CrossQ": Peer("sbx", "CrossQ"),
    "Stable-Baselines3's SAC": Peer("stable_baselines3", "SAC"),
}


@dataclass(frozen=True)
class Arrival:
    """What had been spent when a policy first had the return, or else in all."""

    has_arrived: bool = False
    seconds: float = 0.0
    steps: int = 0
    best_episode: float = -math.inf  # among the tests
    pretraining_seconds: float = 0.0
    whole_run: dict[str, Any] | None = None  # ours goes on, to certify a policy


def lead(own: Arrival, *peers: Arrival) -> tuple[float, float]:
    """The least time of any peer, over ours; and the fewest steps of one that arrived, or ran the longest."""
    if not own.has_arrived:
        return 0.0, 0.0
    steps = min([max(peer.steps for peer in peers), *(peer.steps for peer in peers if peer.has_arrived)])
    return min(peer.seconds for peer in peers) / own.seconds, steps / own.steps


def ours(goal: Goal) -> Arrival:
    """Each policy that the run freezes is tested, without its noise."""
    from twbr_rllib.loop.assembly import build_learner
    from twbr_rllib.loop.derivation import with_derived
    from twbr_rllib.loop.run import Run
    from twbr_rllib.loop.sampler import LocalEpisodes

    with _task(goal) as (given, _, cache), make_env(given) as env, make_env(given) as bench:

        def test(policy: Policy) -> Callable[[int], float]:
            return lambda seed: play_episode(bench, without_noise(policy), seed).total_reward()

        start = time.process_time()
        settings = with_derived(given, cache)
        run = Run(settings, describe(env).max_episode_steps, build_learner(settings, cache), LocalEpisodes(env))
        seconds = time.process_time() - start
        arrival, tested = Arrival(pretraining_seconds=seconds), set[str]()
        while not run.done:
            seconds += _seconds_of(run.step)
            for name, policy in run.state.policies.items():
                if not arrival.has_arrived and name not in tested:
                    arrival = _tested(replace(arrival, seconds=seconds, steps=run.steps), goal, test(policy))
            tested |= run.state.policies.keys()
        final = fmean(map(test(run.deployed), _TEST_SEEDS))
    arrival = arrival if arrival.has_arrived else replace(arrival, seconds=seconds, steps=run.steps)
    return replace(arrival, whole_run={"answer": str(run.summary().answer), "seconds": seconds, "final_return": final})


def theirs(peer: Peer, goal: Goal, own: Arrival) -> Arrival:
    """With its library's defaults, the old rows in its buffer, and observations standardised as ours are."""
    algorithm = getattr(importlib.import_module(peer.package), peer.algorithm)
    with _task(goal) as (settings, old, _):
        mean, std = old.observations.mean(axis=0), old.observations.std(axis=0) + 1e-6
        space = gymnasium.spaces.Box(-np.inf, np.inf, mean.shape, np.float32)

        def standardised(observations: NDArray) -> NDArray:
            return ((observations - mean) / std).astype(np.float32)

        env, bench = (TransformObservation(make_env(settings), standardised, space) for _ in range(2))
        model = algorithm("MlpPolicy", env, seed=SEED)
        _fill_buffer(model, old, standardised)
    arrival, horizon = Arrival(), describe(bench).max_episode_steps
    steps = own.steps * STEP_CAP * peer.runs_to_the_step_cap
    while not arrival.has_arrived and (arrival.seconds < TIME_CAP * own.seconds or arrival.steps < steps):
        seconds = _seconds_of(lambda: model.learn(horizon, reset_num_timesteps=False))
        arrival = replace(arrival, seconds=arrival.seconds + seconds, steps=model.num_timesteps)
        arrival = _tested(arrival, goal, lambda seed: _peers_return(model, bench, seed))
    return arrival


@contextmanager
def _task(goal: Goal) -> Iterator[tuple[RunSettings, Transitions, Path]]:
    """With a cache that holds the old data, and nothing trained."""
    with TemporaryDirectory() as scratch:
        values = {**goal.settings, "seed": SEED, "audit.episodes": 0}
        if "data.columns" in values:
            values["data.paths"] = log = str(Path(scratch, "history.csv"))
            pasteuriser.historian_log().to_csv(log, index=False)
        settings = resolve_run(values)
        yield settings, load_offline(settings, Path(scratch)).transitions, Path(scratch)


def _tested(arrival: Arrival, goal: Goal, play: Callable[[int], float]) -> Arrival:
    """One episode first, since most policies are far from the goal."""
    returns = [play(_TEST_SEEDS[0])]
    if returns[0] >= goal.episode_return:
        returns += map(play, _TEST_SEEDS[1:])
    has_arrived = len(returns) > 1 and fmean(returns) >= goal.episode_return
    return replace(arrival, has_arrived=has_arrived, best_episode=max(arrival.best_episode, *returns))


def _fill_buffer(model: Any, old: Transitions, standardised: Callable[[NDArray], NDArray]) -> None:
    states, actions = (standardised(old.observations), standardised(old.next_observations)), old.actions
    for row in zip(*states, model.policy.scale_action(actions), old.rewards, old.terminations, strict=True):
        model.replay_buffer.add(*row, [{}])


def _peers_return(model: Any, env: gymnasium.Env, seed: int) -> float:
    (observation, _), total, has_ended = env.reset(seed=seed), 0.0, False
    while not has_ended:
        observation, reward, terminated, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
        total, has_ended = total + float(reward), terminated or truncated
    return total


def _seconds_of(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
