"""Default runs that correct a PID inside its limits, counted on the plant itself. docs/residual.md has the figures.

    python benchmarks/corrections.py neutraliser --seeds 10
    python benchmarks/corrections.py tanks --seeds 5 --tight [--no-shield]

Each run is added to benchmarks/tables/corrections.jsonl, and one that is there is not repeated.
"""

import argparse
import json
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import neutraliser
import numpy as np
import pandas as pd
import tanks
from numpy.typing import NDArray

from twbr_rllib.envs.tasks import pasteuriser
from twbr_rllib.jobs import fine_tune

TABLE = Path(__file__).parent / "tables" / "corrections.jsonl"
EPISODES, TEST_EPISODES, FIRST_TEST_SEED = 50, 200, 2**31 - 1000
TIGHT_MARGIN = 0.03  # of the range that the controller alone covers


@dataclass(frozen=True)
class Plant:
    make: Callable[[], gymnasium.Env]
    controller: Callable[[], Any]
    log: Callable[[], pd.DataFrame]
    columns: dict[str, Any]
    limits: dict[str, Any]
    reward: Callable[..., float] | None = None


PLANTS = {
    "neutraliser": Plant(
        neutraliser.make, neutraliser.PI, neutraliser.old_log, neutraliser.COLUMNS, neutraliser.LIMITS
    ),
    "tanks": Plant(tanks.make, tanks.Loops, tanks.old_log, tanks.COLUMNS, tanks.LIMITS),
    "pasteuriser": Plant(
        lambda: gymnasium.wrappers.TimeLimit(pasteuriser.Pasteuriser(), pasteuriser.STEPS),
        pasteuriser.PID,
        pasteuriser.historian_log,
        {"observations": ["T_milk", "T_water", "flow"], "actions": "steam", "episode": "batch"},
        {"observations": {"T_milk": [72, None], "T_water": [None, 90]}, "action_change": 25},
        pasteuriser.reward,
    ),
}


class Journal(gymnasium.Wrapper):
    """Keeps what happened on the plant, whoever drove it."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.episodes: list[list[tuple[NDArray, NDArray, float]]] = []

    def reset(self, **options: Any) -> tuple[Any, dict]:
        self.episodes.append([])
        return self.env.reset(**options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        result = self.env.step(action)
        self.episodes[-1].append((result[0], np.array(action), float(result[1])))
        return result

    def table(self, names: list[str], limits: dict[str, Any]) -> pd.DataFrame:
        rows = []
        for observations, actions, rewards in (
            map(np.array, zip(*each, strict=True)) for each in self.episodes if each
        ):
            seen, moves = dict(zip(names, observations.T, strict=True)), np.abs(np.diff(actions, axis=0))
            crossed = any(
                (low is not None and seen[name].min() < low) or (high is not None and seen[name].max() > high)
                for name, (low, high) in limits["observations"].items()
            )
            rows.append((rewards.sum(), crossed, moves.sum(), moves.max(initial=0), observations))
        return pd.DataFrame(rows, columns=["return", "crossed", "travel", "largest_move", "observations"])


def tested(plant: Plant, start: Callable[[], Any], limits: dict[str, Any]) -> pd.DataFrame:
    env = Journal(plant.make())
    for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + TEST_EPISODES):
        (observation, _), act, has_ended = env.reset(seed=seed), start(), False
        while not has_ended:
            observation, _, terminated, truncated, _ = env.step(np.ravel(act(observation)))
            has_ended = terminated or truncated
    return env.table(plant.columns["observations"], limits)


def tightened(plant: Plant) -> dict[str, Any]:
    """Each limit moves in, to just outside what the controller alone reaches."""
    seen, observations = np.concatenate(tested(plant, plant.controller, plant.limits)["observations"]), {}
    for name, (low, high) in plant.limits["observations"].items():
        own = seen[:, plant.columns["observations"].index(name)].astype(float)
        margin = TIGHT_MARGIN * np.ptp(own)
        observations[name] = [None if low is None else own.min() - margin, None if high is None else own.max() + margin]
    return plant.limits | {"observations": observations}


def measure(plant: Plant, seed: int, limits: dict[str, Any]) -> dict[str, Any]:
    env, alone = Journal(plant.make()), tested(plant, plant.controller, limits)
    with TemporaryDirectory() as scratch:
        options: dict[str, Any] = {"columns": plant.columns, "reward": plant.reward, "limits": limits, "seed": seed}
        result = fine_tune(plant.log(), env, plant.controller, episodes=EPISODES, out=Path(scratch, "run"), **options)
        rows, final = result.episodes, alone
        if result.answer == "certified":
            result.export(Path(scratch, "deploy"))
            corrected = runpy.run_path(str(Path(scratch, "deploy", "example.py")))["corrected"]
            final = tested(plant, lambda: corrected(plant.controller()), limits)
        answer = str(result.answer)
    played, usual = env.table(plant.columns["observations"], limits), alone["return"].mean()
    corrections = played[(rows["policy_hash"] != rows["policy_hash"][0]).to_numpy()]
    return {
        "answer": answer,
        "controller_return": usual,
        "controller_crossings": int(alone["crossed"].sum()),
        "controller_worst": alone["return"].min() / usual,
        "episodes": len(corrections),
        "crossings": int(corrections["crossed"].sum()),
        "worst": played["return"].min() / usual,
        "largest_move": float(played["largest_move"].max()),
        "takeovers": int(rows["takeovers"].sum()),
        "final_return": final["return"].mean(),
        "gain": (final["return"].mean() - usual) / abs(usual),
        "final_crossings": int(final["crossed"].sum()),
        "travel": float(final["travel"].mean() / alone["travel"].mean()),
    }


def main(plants: dict[str, Plant] = PLANTS, table: Path = TABLE) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plant", choices=plants)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=2000, help="The defaults were chosen on seeds below 2000.")
    parser.add_argument("--tight", action="store_true")
    parser.add_argument("--no-shield", action="store_true")
    asked = parser.parse_args()
    plant, case = plants[asked.plant], {"plant": asked.plant, "tight": asked.tight, "shield": not asked.no_shield}
    limits = (tightened(plant) if asked.tight else plant.limits) | {"shield": case["shield"]}
    rows = [json.loads(line) for line in table.read_text().splitlines()] if table.exists() else []
    rows = [row for row in rows if case.items() <= row.items()]
    for seed in range(asked.first_seed, asked.first_seed + asked.seeds):
        if all(row["seed"] != seed for row in rows):
            rows.append(case | {"seed": seed} | measure(plant, seed, limits))
            with table.open("a") as file:
                print(json.dumps(rows[-1]), file=file)
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
