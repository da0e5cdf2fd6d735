import re
import shlex

import numpy as np
import pandas as pd
import pytest

from tests.data.logs import FELL, LENGTHS, assert_only_true_steps, cart, episodes_of, following
from tests.data.rows import read
from twbr_rllib.data.frames import read_frame
from twbr_rllib.errors import InputError

CART = cart()
BARE = CART.drop(columns=["episode", "terminated", "truncated"])
FALLS, DONE, LABELS = CART.terminated, CART.terminated | CART.truncated, CART.episode
FIRST = LABELS.diff() != 0


@pytest.fixture(params=["true", "none"])
def read_marks(request, tmp_path):
    """Reads the cart's log with these marks, once with next observations and once without."""

    def save_and_read(marks, frame=BARE, **columns):
        arrays = dict(following(frame, request.param).items()) | marks
        np.savez(tmp_path / "log.npz", **{name: np.array(list(column)) for name, column in arrays.items()})
        return read(tmp_path / "log.npz", None, columns=columns)

    return save_and_read


@pytest.mark.parametrize(
    ("marks", "columns"),
    [
        ({"dones": DONE, "masks": 1.0 - FALLS}, {}),
        ({"dones": DONE, "masks": 1.0 - FALLS}, {"terminations": "masks"}),
        ({"terminals": DONE, "masks": ~FALLS}, {}),
        ({"episode": LABELS, "not_done": ~FALLS}, {}),
        ({"is_first": FIRST, "discount": 0.99 * ~FALLS}, {}),
        ({"episode": LABELS, "running": ~FALLS}, {"terminations": "running"}),
        ({"timeouts": CART.truncated, "terminals": ~FALLS}, {}),
        ({"terminals": FALLS, "episode_lengths": LENGTHS}, {}),
        ({"terminals": FALLS, "episode_ends": np.cumsum(LENGTHS)}, {}),
        ({"terminals": FALLS, "sizes": LENGTHS}, {"episode": "sizes"}),
        ({"terminals": FALLS, "fresh": FIRST}, {"episode": "fresh"}),
        ({"terminals": FALLS, "time": CART.groupby("episode").cumcount()}, {}),
        ({"terminated": FALLS, "episode": LABELS, "mask": np.ones(len(CART)), "run_length": LABELS * 0 + 7}, {}),
        ({"done": FALLS, "episode": LABELS, "mask": np.ones(len(CART))}, {}),
    ],
    ids=lambda value: "-".join(value),
)
def test_every_way_of_marking_ends_gives_the_same_episodes(read_marks, marks, columns):
    reading = read_marks(marks, **columns)
    assert episodes_of(reading) == (LENGTHS, FELL)
    assert_only_true_steps(reading)


@pytest.mark.parametrize("marks", [{"dones": DONE, "masks": ~FALLS}, {"terminals": FALLS}])
def test_the_zeros_of_an_unfilled_buffer_mark_no_ends(read_marks, marks):
    frame = BARE.assign(**marks).astype(float).reindex(range(400), fill_value=0)
    assert episodes_of(read_marks({"traj_lengths": [*LENGTHS, 0, 0]}, frame)) == (LENGTHS, FELL)


@pytest.mark.parametrize("lengths", [(12, 1, 1, 20, 1, 9), (1,) * 30, (1, 1, 1, 2, 1, 1, 1, 2, 1, 1)])
def test_episodes_of_one_step_stay_terminal_episodes(read_marks, lengths):
    frame = cart(lengths=lengths, fell=[True] * len(lengths)).drop(columns=["episode", "truncated"])
    reading = read_marks({}, frame)
    assert (episodes_of(reading), len(reading.transitions)) == ((lengths, (True,) * len(lengths)), sum(lengths))


@pytest.mark.parametrize("labels", [{}, {"episode": LABELS}])
def test_a_terminal_flag_that_stays_on_ends_its_episode_once(read_marks, labels):
    stays_on = CART.groupby("episode").cumcount(ascending=False) < 4
    reading = read_marks({"terminated": stays_on} | labels)
    assert episodes_of(reading) == (tuple(length - 3 for length in LENGTHS), (True,) * 6)
    assert reading.files[0].dropped == 18


@pytest.mark.parametrize(
    ("marks", "name"),
    [
        ({"episode": LABELS, "x7": FALLS}, "x7"),
        ({"episode": LABELS, "upright": ~FALLS}, "upright"),
        ({"done": DONE, "hit wall": FALLS}, "hit wall"),
        ({"timeouts": CART.truncated, "x7": FALLS}, "x7"),
        ({"terminals": FALLS, "sizes": LENGTHS}, "sizes"),
        ({"terminals": FALLS, "fresh": FIRST}, "fresh"),
    ],
)
def test_an_unread_column_that_decides_the_ends_is_named_with_advice_that_works(read_marks, marks, name):
    with pytest.raises(InputError, match=f"`{name}` was not read") as refusal:
        read_marks(marks)
    advice = shlex.split(re.search(r"Add ('.*?'|\S+\w)", str(refusal.value))[1])[0]
    role, column = advice.removeprefix("data.columns.").split("=")
    assert episodes_of(read_marks(marks, **{role: column})) == (LENGTHS, FELL)
    assert name in read_marks(marks, ignore=name).files[0].columns["unread"]


def test_a_few_labels_in_words_are_advised_as_episodes():
    with pytest.raises(InputError, match=r"Add data\.columns\.episode=lot"):
        read_frame(following(BARE.assign(lot=LABELS.map("lot {}".format))[LABELS < 4], "none"))


@pytest.mark.parametrize(
    "frame",
    [
        BARE.assign(lot=LABELS + 100),
        BARE.assign(lot=LABELS.map("lot {}".format)),
        BARE.assign(episode=LABELS, lot=np.where(FALLS, "broken", "fine")),
        BARE.assign(lot=LABELS).iloc[CART.groupby("episode").cumcount().argsort(kind="stable")],
    ],
    ids=["numbers", "words", "states", "taking turns"],
)
def test_unread_labels_in_text_are_named_too(tmp_path, frame):
    following(frame, "none").to_csv(tmp_path / "log.csv")
    with pytest.raises(InputError, match="`lot` was not read"):
        read(tmp_path / "log.csv", None)


def test_columns_that_decide_nothing_stop_nothing(read_marks):
    random = np.random.default_rng(0)
    others = {"valve": CART.index // 17 % 2, "gear": random.integers(1, 5, len(CART)), "is_success": FALLS}
    others |= {"spike": random.random(len(CART)) < 0.03, "phase": np.where(CART.action > 0.8, "push", "coast")}
    assert episodes_of(read_marks({"done": DONE} | others))[0] == LENGTHS


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        (
            {"dones": DONE, "masks": pd.Series(CART.index != 7)},
            "`masks` says that an episode ends in row 7, but `dones`",
        ),
        ({"traj_lengths": LENGTHS[1:]}, "`traj_lengths` adds up to 202 steps, but there are 242"),
    ],
)
def test_marks_that_disagree_are_refused(read_marks, marks, message):
    with pytest.raises(InputError, match=message):
        read_marks(marks)
