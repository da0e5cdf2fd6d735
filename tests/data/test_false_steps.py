"""Rows that are no transitions are dropped, and real jumps are kept."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

from tests.data.logs import FELL, LENGTHS, assert_only_true_steps, cart, episodes_of, following, played
from tests.data.rows import read
from twbr_rllib.data.frames import read_frame

ENDS = ["terminated", "truncated"]


@pytest.mark.parametrize("with_next", [True, False])
@pytest.mark.parametrize("copies", [1, 3])
def test_the_reset_steps_of_a_vector_environment_are_dropped(tmp_path, with_next, copies):
    envs, steps = gymnasium.make_vec("Pendulum-v1", copies, max_episode_steps=30), []
    observations, _ = envs.reset(seed=0)
    for actions in np.random.default_rng(0).uniform(-2, 2, (123, copies, 1)):
        steps.append((observations, actions, *envs.step(actions)[:4], np.arange(copies)))
        observations = steps[-1][2]
    names = ("obs", "action", "next_obs", "reward", *ENDS, "env")
    arrays = {name: np.concatenate(column) for name, column in zip(names, zip(*steps, strict=True), strict=True)}
    np.savez(tmp_path / "log.npz", **{name: one for name, one in arrays.items() if with_next or name != "next_obs"})
    reading = read(tmp_path / "log.npz", None, columns={"episode": "env"} if copies > 1 else {})
    assert (reading.files[0].lengths.tolist(), reading.transitions.rewards.all()) == ([30] * 4 * copies, True)
    assert f"{3 * copies} of {123 * copies} rows" in reading.warnings[0]


def test_an_episode_that_starts_with_no_reward_keeps_its_first_step():
    frame = cart().assign(reward=lambda rows: rows.terminated * 1.0).drop(columns="episode")
    assert episodes_of(read_frame(following(frame, "none"))) == (LENGTHS, FELL)


@pytest.mark.parametrize("kind", ["true", "next row", "none"])
@pytest.mark.parametrize("seed", range(3))
def test_a_reset_that_nothing_marks_ends_its_episode(kind, seed):
    reading = read_frame(following(cart(seed).drop(columns=["episode", *ENDS]), kind))
    assert episodes_of(reading)[0] == LENGTHS
    assert_only_true_steps(reading, cart(seed))
    assert "split there" in reading.warnings[0]


@pytest.mark.parametrize("kind", ["next row", "none"])
@pytest.mark.parametrize("labels", ["none", "right", "moved too"])
@pytest.mark.parametrize("shift", [-1, 1])
def test_flags_that_are_a_row_out_of_step_are_moved(kind, labels, shift):
    frame = cart()
    frame[ENDS] = frame[ENDS].shift(shift, fill_value=False)
    frame.loc[len(frame) - 2, ENDS] = False
    if labels == "moved too":
        frame["episode"] = frame.episode.shift(shift).bfill().ffill()
    reading = read_frame(following(frame.drop(columns="episode") if labels == "none" else frame, kind))
    assert episodes_of(reading) == (LENGTHS, FELL)
    assert_only_true_steps(reading)
    assert "5 end flags stand one row" in reading.warnings[0]


@pytest.mark.parametrize("kind", ["true", "none"])
@pytest.mark.parametrize("fill", [0, np.nan])
def test_the_unfilled_end_of_a_buffer_is_dropped_however_long(kind, fill):
    frame = following(cart().astype(float), kind)
    reading = read_frame(frame.reindex(range(1000), fill_value=fill))
    assert reading.transitions.content_hash() == read_frame(frame).transitions.content_hash()
    assert "758 of 1,000 rows (first at row 242) hold only zeros or blanks" in reading.warnings[0]


def test_a_system_that_rests_at_zero_is_no_unfilled_buffer():
    actions = np.repeat([0, 1, -1, 0], [30, 20, 20, 30]) / 4
    frame = pd.DataFrame({"obs": np.cumsum(actions) - actions, "action": actions, "reward": -np.abs(actions)})
    assert len(read_frame(frame).transitions) == 99


@pytest.mark.parametrize("kind", ["next row", "none"])
def test_a_step_across_a_gap_in_time_is_dropped(kind):
    frame = cart(lengths=[80], fell=[False]).assign(time=np.arange(80) / 10).drop(index=range(30, 34))
    reading = read_frame(following(frame, kind))
    assert 29 not in reading.files[0].places
    assert len(reading.transitions) == (75 if kind == "next row" else 74)


def test_a_pause_in_which_the_system_stood_still_loses_no_step():
    frame = cart(lengths=[80], fell=[False]).assign(time=np.arange(80) + 50 * (np.arange(80) // 20))
    assert len(read_frame(frame).transitions) == 80


def bounce(height, speed, push, row):
    speed += (push - 9.8) / 50
    return (height + speed / 50, speed) if height + speed / 50 > 0 else (0, -0.8 * speed)


REAL_JUMPS = {
    "a bouncing ball": played(bounce, (2, 0)),
    "an angle and its speed": played(
        lambda q, v, u, row: ((q + v / 20 + np.pi) % (2 * np.pi) - np.pi, v + u / 20), (0, 4)
    ),
    "a heading in degrees": played(lambda q, u, row: ((q + 5 + u) % 360,), (0,)),
    "an encoder's count": played(lambda q, v, u, row: ((q + v) % 4096, v + u), (0, 60)),
    "a set point": played(lambda x, aim, u, row: (x + (aim - x) / 30 + u / 20, 30 + 10 * (row // 70 % 3)), (30, 30)),
    "sensors that measure every tenth row": played(lambda x, y, u, row: (x + u, y + x / 9), (0, 0)).pipe(
        lambda frame: frame.assign(**frame[["obs_0", "obs_1"]].where(frame.index.to_series() % 10 == 0).ffill())
    ),
}


@pytest.mark.parametrize("system", REAL_JUMPS)
def test_real_jumps_stay(system):
    frame = REAL_JUMPS[system]
    reading = read_frame(frame.assign(contact=frame.iloc[:, -3].diff(-1) < -1 if "ball" in system else 0))
    assert (episodes_of(reading)[0], len(reading.transitions)) == ((400,), 399)
