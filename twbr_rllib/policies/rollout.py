"""Playing episodes, and saying where one failed."""

import math
import signal
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.residual import Steering, limits_of
from twbr_rllib.policies.watchdog import watching
from twbr_rllib.records.episodes import Episode, EpisodeError, Place, Purpose
from twbr_rllib.records.transitions import Transitions

ReadState = Callable[[], NDArray[np.float64]]

_SUCCESS_MARKS = ("is_success", "success")
_MARKS = ("failure", *_SUCCESS_MARKS)


def play_episodes(
    env: gymnasium.Env,
    policy: Policy,
    purpose: Purpose,
    seeds: Sequence[int],
    max_steps: int,
    *,
    steps: int,
    timeout: float,
) -> list[Episode]:
    """A run's episodes. No reset, step or action may take more than `timeout` seconds, unless that is 0."""
    with watching(place := Place(purpose), timeout):
        return [play_episode(env, policy, seed, max_steps, steps=steps, place=place) for seed in seeds]


def play_episode(
    env: gymnasium.Env,
    policy: Policy,
    seed: int,
    max_steps: int | None = None,
    *,
    steps: int = 0,
    read_state: ReadState | None = None,
    place: Place | None = None,
) -> Episode:
    """The same environment, policy and seed give the same episode in any process, whatever was played before.

    It is cut short after `max_steps` steps, at least one. With `read_state`, each row keeps the simulator's state.
    An environment that has the attribute `twbr_drifts` is told `steps`, the budget spent so far, when it is reset.
    `place` is kept up to date, for a watchdog.
    """
    place = place or Place()
    place.seed, place.step = int(seed), 0
    try:
        return _play(env, policy, place, max_steps, steps, read_state)
    except EpisodeError:
        raise
    except (Exception, SystemExit) as error:
        if _is_a_termination(error):
            raise
        origin = traceback.extract_tb(error.__traceback__)[-1]
        raise EpisodeError(
            f"The {place.actor} raised {type(error).__name__} {place} ({origin.filename}, line {origin.lineno}): "
            f"{str(error).rstrip('.') or 'no message'}. Mend the {place.actor}, and run again."
        ) from error


def _is_a_termination(error: BaseException) -> bool:
    """Ray ends a worker from its handler of SIGTERM. That exit is not the environment's, though it lands there."""
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    return any(frame.f_code is handler for frame, _ in traceback.walk_tb(error.__traceback__))


def _play(
    env: gymnasium.Env, policy: Policy, place: Place, max_steps: int | None, steps: int, read_state: ReadState | None
) -> Episode:
    place.actor = "policy"
    # Gymnasium seeds the environment from SeedSequence(seed); a child of that sequence is independent of it.
    act = policy.start_episode(np.random.default_rng(np.random.SeedSequence(place.seed).spawn(1)[0]))
    place.actor, shape = "environment", env.observation_space.shape
    options = {"options": {"twbr_steps": steps}} if env.has_wrapper_attr("twbr_drifts") else {}
    observations = [_observation(env.reset(seed=place.seed, **options)[0], shape, place)]
    actions, rewards, states, costs = [], [], [], []
    terminated, truncated = False, False
    limits = limits_of(policy)
    while not (terminated or truncated):
        place.step += 1
        if read_state is not None:
            states.append(read_state())
        place.actor = "policy"
        action = _finite(act(observations[-1]), "action", place)
        actions.append(action.copy())  # some environments scale the action in place
        place.actor = "environment"
        observation, reward, terminated, truncated, info = _step(env, action, place)
        observations.append(_observation(observation, shape, place))
        rewards.append(_number(reward, "reward", place))
        if "cost" in info:
            costs.append(_number(info["cost"], "cost", place))
        if limits is not None and limits.are_crossed(observations[-1]):
            terminated, info = True, {"failure": True}
        truncated = truncated or (max_steps is not None and place.step >= max_steps)
    rows = _rows(observations, actions, rewards, states, terminated=bool(terminated))
    if isinstance(act, Steering):
        rows = replace(rows, **act.columns())
    cost, is_unmarked = sum(costs) if costs else None, bool(terminated) and not any(mark in info for mark in _MARKS)
    return Episode(place.seed, policy.hash, rows, cost=cost, failed=_failed(terminated, info), is_unmarked=is_unmarked)


def _step(env: gymnasium.Env, action: NDArray[np.float32], place: Place) -> tuple:
    if len(result := env.step(action)) != 5:
        raise EpisodeError(
            f"The environment's `step` gave {len(result)} values {place}. Return (observation, reward, terminated, "
            "truncated, info), as Gymnasium does."
        )
    return result


def _observation(value: Any, shape: tuple[int, ...] | None, place: Place) -> NDArray[np.float32]:
    if (array := _finite(value, "observation", place)).shape != shape:
        method, form = ("step", "") if place.step else ("reset", ", and return (observation, info)")
        raise EpisodeError(
            f"The environment declares observations of shape {shape}, but `{method}` gave {array.shape} {place}. "
            f"Correct its `observation_space`{form}."
        )
    return array


def _number(value: Any, name: str, place: Place) -> float:
    if (array := _finite(value, name, place)).size != 1:
        raise EpisodeError(f"The environment gave a {name} of {array.size} numbers {place}. Combine them into one.")
    return array.item()


def _finite(value: Any, name: str, place: Place) -> NDArray[np.float32]:
    """A copy, since an environment may reuse its arrays. Checked at once, so that no NaN action reaches a system."""
    array = np.array(value, dtype=np.float32)
    if not math.isfinite(sum(array.ravel().tolist())):  # several times faster than np.isfinite on a few numbers
        raise EpisodeError(
            f"The {place.actor} gave a NaN or infinite {name} {place}: {array}. Check the {place.actor} for a "
            "division by zero, or for values that diverge."
        )
    return array


def _rows(observations: list, actions: list, rewards: list, states: list, *, terminated: bool) -> Transitions:
    visited = np.array(observations)
    is_last = np.arange(len(rewards)) == len(rewards) - 1
    return Transitions(
        observations=visited[:-1],
        actions=np.array(actions),
        rewards=np.array(rewards, dtype=np.float32),
        next_observations=visited[1:],
        terminations=is_last & terminated,
        truncations=is_last & (not terminated),
        simulator_states=np.array(states) if states else None,
    )


def _failed(terminated: bool, last_info: dict[str, Any]) -> bool:
    return bool(last_info.get("failure", terminated and not any(map(last_info.get, _SUCCESS_MARKS))))
