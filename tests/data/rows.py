"""One small dataset that fits Pendulum's spaces, for each format to store."""

import numpy as np
import pandas as pd

from twbr_rllib.data.reading import read_files
from twbr_rllib.data.recording import Target
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings

TARGET = Target("Toy-v0", System(3, (-2.0,), (2.0,), max_episode_steps=5))
TILT_FIRST = Target(TARGET.name, TARGET.system, observation_parts=(("tilt", 2), ("speed", 1)))


def _episode(number, steps, terminated):
    """Multiples of 1/16, which every format and every scaling keeps exactly."""
    step = np.arange(steps + 1, dtype=np.float32)
    return {
        "observations": np.column_stack([step / 8 - 0.5, (number - step) / 16, number + step**2 / 8]),
        "actions": (step[:-1, None] - number) / 2 - 0.25,
        "rewards": -step[:-1] / 4 - number,
        "terminations": (step[1:] == steps) & terminated,
        "truncations": (step[1:] == steps) & (not terminated),
    }


EPISODES = [_episode(0, 5, False), _episode(1, 3, True), _episode(2, 5, False)]
RETURNS = [-2.5, -3.75, -12.5]
EPISODE_OF_ROW = np.repeat([0, 1, 2], [5, 3, 5])


def flat():
    parts = [
        one | {"observations": one["observations"][:-1], "next_observations": one["observations"][1:]}
        for one in EPISODES
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def without_last_observations():
    """What can be known of the rows when no episode's last observation is stored."""
    columns = flat()
    columns["next_observations"][7] = columns["observations"][7]
    columns["truncations"][[3, 11]] = True
    return {name: np.delete(column, [4, 12], axis=0) for name, column in columns.items()}


def log():
    """As a robot writes it: a column a number, and a closing row with each episode's last observation."""
    frames = []
    for number, episode in enumerate(EPISODES):
        frame = pd.DataFrame(episode["observations"], columns=["obs_0", "obs_1", "obs_2"])
        frame.insert(0, "time", frame.index / 20)
        frame.insert(0, "episode", number)
        steps = {"action": episode["actions"][:, 0], "reward": episode["rewards"]}
        frames.append(frame.join(pd.DataFrame(steps | {"terminated": episode["terminations"].astype(int)})))
    return pd.concat(frames, ignore_index=True)


def read(path, target=TARGET, **settings):
    return read_files(DataSettings(paths=path, **settings), target)


def assert_rows(reading, expected=None):
    rows = Transitions(**(expected or flat()))
    for name, column in rows.columns().items():
        np.testing.assert_array_equal(getattr(reading.transitions, name), column, strict=True, err_msg=name)
