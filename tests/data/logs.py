"""Logs of small systems, long enough for their usual step to show."""

import numpy as np
import pandas as pd

from twbr_rllib.data.frames import read_frame

LENGTHS = (40, 25, 60, 32, 47, 38)
FELL = (False, True, False, True, False, False)


def cart(seed=0, lengths=LENGTHS, fell=FELL):
    """A row a step, with every column right. Each episode starts far from where the last one ended."""
    random, episodes = np.random.default_rng(seed), []
    for number, (length, falls) in enumerate(zip(lengths, fell, strict=True)):
        actions = random.uniform(-1, 1, length)
        speeds = np.cumsum([(-1) ** number * random.uniform(1, 2), *(actions / 20)])
        places = np.cumsum([(-1) ** number * random.uniform(3, 6), *(speeds[1:] / 20)])
        last = np.arange(length) == length - 1
        columns = {"obs_0": places[:-1], "obs_1": speeds[:-1], "next_obs_0": places[1:], "next_obs_1": speeds[1:]}
        columns |= {"action": actions, "reward": -1 - actions**2, "episode": number}
        episodes.append(pd.DataFrame(columns | {"terminated": last & falls, "truncated": last & (not falls)}))
    return pd.concat(episodes, ignore_index=True)


def following(frame, kind):
    """With next observations as the system gave them, as the next row shows them, or with none."""
    if kind == "none":
        return frame.drop(columns=["next_obs_0", "next_obs_1"])
    if kind == "next row":
        return frame.assign(
            **{f"next_obs_{at}": frame[f"obs_{at}"].shift(-1).fillna(frame[f"next_obs_{at}"]) for at in (0, 1)}
        )
    return frame


def played(step, start, rows=400):
    states, actions = [start], np.random.default_rng(0).uniform(-1, 1, rows)
    for row, action in enumerate(actions[:-1]):
        states.append(step(*states[-1], action, row))
    return pd.DataFrame(states).add_prefix("obs_").assign(action=actions, reward=-1 - actions**2)


def episodes_of(reading):
    [file] = reading.files
    return tuple(file.lengths.tolist()), tuple(file.terminated.tolist())


def assert_only_true_steps(reading, truth=None):
    """All but at most one of each episode's. A terminal row may have its own observation as the next."""
    true = read_frame(cart() if truth is None else truth).transitions
    rows, known = (
        reading.transitions,
        {step.tobytes() for step in np.hstack([true.observations, true.next_observations])},
    )
    stands_in = rows.terminations & (rows.observations == rows.next_observations).all(axis=1)
    assert all(step.tobytes() in known for step in np.hstack([rows.observations, rows.next_observations])[~stands_in])
    assert len(true) - len(true.episode_starts()) <= len(rows) <= len(true)
