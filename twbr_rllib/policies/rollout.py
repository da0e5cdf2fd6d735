"""Playing one episode."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.episodes import Episode
from twbr_rllib.records.transitions import Transitions


def play_episode(
    env: gymnasium.Env,
    policy: Policy,
    seed: int,
    max_steps: int | None = None,
    *,
    steps: int = 0,
    read_state: Callable[[], NDArray[np.float64]] | None = None,
) -> Episode:
    """The same environment, policy and seed give the same episode in any process, whatever was played before.

    It is cut short after `max_steps` steps, at least one. With `read_state`, each row keeps the simulator's state.
    An environment that has the attribute `twbr_drifts` is told `steps`, the budget spent so far, when it is reset.
    """
    # Gymnasium seeds the environment from SeedSequence(seed); a child of that sequence is independent of it.
    act = policy.start_episode(np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0]))
    options = {"options": {"twbr_steps": steps}} if env.has_wrapper_attr("twbr_drifts") else {}
    observations = [_finite(env.reset(seed=int(seed), **options)[0], "observation", 0, seed)]
    if observations[0].shape != env.observation_space.shape:
        raise InputError(
            f"The environment declares observations of shape {env.observation_space.shape}, but `reset` gave "
            f"{observations[0].shape}. Correct its `observation_space`, and return (observation, info)."
        )
    actions, rewards, states, costs = [], [], [], []
    step, terminated, truncated = 0, False, False
    while not (terminated or truncated):
        step += 1
        if read_state is not None:
            states.append(read_state())
        action = _finite(act(observations[-1]), "action", step, seed)
        actions.append(action.copy())  # some environments scale the action in place
        observation, reward, terminated, truncated, info = _step(env, action)
        observations.append(_finite(observation, "observation", step, seed))
        rewards.append(_number(reward, "reward", step, seed))
        if "cost" in info:
            costs.append(_number(info["cost"], "cost", step, seed))
        truncated = truncated or (max_steps is not None and step >= max_steps)
    rows = _rows(observations, actions, rewards, states, terminated=bool(terminated))
    return Episode(seed, policy.hash, rows, cost=sum(costs) if costs else None, failed=_failed(terminated, info))


def _step(env: gymnasium.Env, action: NDArray[np.float32]) -> tuple:
    if len(result := env.step(action)) != 5:
        raise InputError(
            f"The environment's `step` gave {len(result)} values. Return (observation, reward, terminated, truncated, "
            "info), as Gymnasium does."
        )
    return result


def _number(value: Any, name: str, step: int, seed: int) -> float:
    if (array := _finite(value, name, step, seed)).size != 1:
        raise InputError(f"The environment gave a {name} of {array.size} numbers. Combine them into one.")
    return array.item()


def _finite(value: Any, name: str, step: int, seed: int) -> NDArray[np.float32]:
    """A copy, since an environment may reuse its arrays. Checked at once, so that no NaN action reaches a system."""
    array = np.array(value, dtype=np.float32)
    if not math.isfinite(sum(array.ravel().tolist())):  # several times faster than np.isfinite on a few numbers
        source = "policy" if name == "action" else "environment"
        raise InputError(
            f"The {source} gave a NaN or infinite {name} at step {step} of the episode with seed {seed}: {array}. "
            f"Check the {source} for a division by zero, or for values that diverge."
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
    return bool(last_info.get("failure", terminated and not last_info.get("is_success")))
