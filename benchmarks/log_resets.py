"""How well resets are told from real jumps, in logs that mark them badly:  python benchmarks/log_resets.py

Each system's episodes are saved in five ways, each with and without next observations, and read with no environment.
A cell gives the false steps that were kept, of those stored, and then the real steps that were lost.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from twbr_rllib.data.collection import collect
from twbr_rllib.data.named_policies import named_policy
from twbr_rllib.data.reading import read_files
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.task import TaskSettings

STEPS = 6000
LAYOUTS = ("Rightly flagged", "No flags", "Flags a row late", "Flags a row early", "Vector autoreset")
SIMULATORS = [
    *((env, policy) for env in ("Pendulum-v1", "Hopper-v5", "Walker2d-v5") for policy in ("random", "medium")),
    *(
        ("HalfCheetah-v5", "medium"),
        ("Ant-v5", "random"),
        ("Reacher-v5", "random"),
    ),
    *((env, "medium") for env in ("twbr/Drone-v0", "twbr/Dosing-v0")),
]
Step = Callable[[np.ndarray, float, np.random.Generator], list[float]]


@dataclass(frozen=True)
class Episode:
    observations: np.ndarray  # one more than the actions
    actions: np.ndarray
    rewards: np.ndarray


def ball(state: np.ndarray, push: float, random: np.random.Generator) -> list[float]:
    speed = state[1] + 0.02 * (push - 9.8)
    height = state[0] + 0.02 * speed
    return [height, speed] if height > 0 else [-height, -0.9 * speed]


def wheel(state: np.ndarray, torque: float, random: np.random.Generator) -> list[float]:
    return [(state[0] + 0.05 * state[1] + np.pi) % (2 * np.pi) - np.pi, 0.99 * state[1] + 0.1 * torque]


def heater(state: np.ndarray, power: float, random: np.random.Generator) -> list[float]:
    target = state[1] if random.random() > 0.02 else random.uniform(30, 60)
    return [state[0] + (state[1] - state[0]) / 60 + 0.2 * power + random.normal(0, 0.05), target]


TOYS: dict[str, tuple[Step, list[float], list[float]]] = {
    "A bouncing ball": (ball, [1, -1], [2, 1]),
    "A wheel whose angle wraps": (wheel, [-3, -8], [3, 8]),
    "A heater whose set point jumps": (heater, [18, 30], [22, 60]),
}


def toy_episodes(step: Step, low: list[float], high: list[float], seed: int) -> Iterator[Episode]:
    random = np.random.default_rng(seed)
    for length in random.integers(100, 300, STEPS // 200):
        states, actions = [random.uniform(low, high)], random.uniform(-1, 1, length)
        for action in actions:
            states.append(np.array(step(states[-1], action, random)))
        yield Episode(np.array(states, np.float32), actions[:, None], -1 - actions**2)


def simulated_episodes(name: str, policy: str, seed: int) -> Iterator[Episode]:
    with make_env(TaskSettings(env=name)) as env:
        rows = collect(env, [named_policy(policy, name, describe(env), deterministic=False, noise=None)], STEPS, seed)
    for start, end in pairwise([*rows.episode_starts(), len(rows)]):
        one = rows[start:end]
        yield Episode(np.vstack([one.observations, one.next_observations[-1:]]), one.actions, one.rewards)


def saved(episodes: list[Episode], layout: str, *, with_next: bool) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The arrays, and the rows that are false steps unless something is done."""
    extra = int(layout == "Vector autoreset")
    observations = np.vstack([one.observations[: len(one.actions) + extra] for one in episodes])
    actions = np.vstack([np.vstack([one.actions, one.actions[:extra]]) for one in episodes])
    rewards = np.concatenate([np.append(one.rewards, [0] * extra) for one in episodes])
    last = np.isin(np.arange(len(actions)), np.cumsum([len(one.actions) + extra for one in episodes]) - 1)
    shift = {"Flags a row late": 1, "Flags a row early": -1, "Vector autoreset": -1}.get(layout, 0)
    flags = np.roll(last, shift) & (layout != "No flags") & (np.arange(len(last)) > 0)
    arrays = {"observations": observations, "actions": actions, "rewards": rewards, "truncations": flags}
    if with_next and layout == "Rightly flagged":
        return arrays | {"next_observations": np.vstack([one.observations[1:] for one in episodes])}, last & False
    if with_next:
        arrays["next_observations"] = np.roll(observations, -1, axis=0)
    return {name: column[:-1] for name, column in arrays.items()}, last[:-1]


def errors(episodes: list[Episode], layout: str, path: Path) -> np.ndarray:
    counts = np.zeros(3, int)
    for with_next in (False, True):
        arrays, is_false = saved(episodes, layout, with_next=with_next)
        np.savez(path, **arrays)
        kept = np.isin(np.arange(len(is_false)), read_files(DataSettings(paths=path)).files[0].places)
        counts += [(kept & is_false).sum(), is_false.sum(), (~kept & ~is_false)[:-1].sum()]
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    systems = {f"{env}, {policy}": simulated_episodes(env, policy, seed) for env, policy in SIMULATORS}
    systems |= {name: toy_episodes(*toy, seed) for name, toy in TOYS.items()}
    print(f"| System | {' | '.join(LAYOUTS)} |\n|---|{'---|' * len(LAYOUTS)}")
    with TemporaryDirectory() as folder:
        for name, played in systems.items():
            episodes = list(played)
            cells = ["{} of {}; {}".format(*errors(episodes, layout, Path(folder) / "log.npz")) for layout in LAYOUTS]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
