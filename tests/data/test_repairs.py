from dataclasses import replace

import numpy as np
import pytest

from tests.data.rows import TARGET, assert_rows, flat, read, without_last_observations
from twbr_rllib.data import blocks
from twbr_rllib.data.recording import Target
from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import System


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 4)


@pytest.fixture
def read_arrays(tmp_path):
    def save_and_read(arrays, target=TARGET, **settings):
        np.savez(tmp_path / "rows.npz", **arrays)
        return read(tmp_path / "rows.npz", target, **settings)

    return save_and_read


@pytest.fixture
def repaired(read_arrays):
    def repair(ends, **changes):
        """`ends` has a letter for each row: X where the task ends, T where time does, and B for both."""
        flags, steps = np.array(list(ends)), np.arange(len(ends))
        arrays = {"obs": steps, "actions": steps / 10, "rewards": steps, "next_obs": steps + 1} | changes
        arrays |= {"terminals": np.isin(flags, ["X", "B"]), "timeouts": np.isin(flags, ["T", "B"])}
        reading = read_arrays(arrays, Target("Line-v0", System(1, (-1.0,), (1.0,), max_episode_steps=3)))
        rows = reading.transitions
        return "".join(np.select([rows.terminations, rows.truncations], ["X", "T"], ".")), rows, reading.warnings

    return repair


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("..X.X..X", "..T.X..T"),
        (".X.X", ".T.T"),
        (".X", ".X"),
        ("..X.T..X", "..X.T..X"),
        (".B..X", ".T..X"),
        (".X..", ".X.T"),
    ],
)
def test_only_the_clocks_endings_become_time_outs_and_each_change_is_reported(repaired, stored, expected):
    ends, _, warnings = repaired(stored)
    assert (ends, len(warnings)) == (expected, stored != expected)


def test_a_nan_row_is_dropped_and_splits_its_episode(repaired):
    ends, rows, [warning] = repaired(".X...T", actions=[0, 1, np.inf, 0, np.nan, 0])
    assert (ends, rows.rewards.tolist()) == (".XTT", [0, 1, 3, 5])
    assert "2 of 6 rows (first at row 2)" in warning


def test_actions_are_clipped_to_the_bounds(repaired):
    _, rows, [warning] = repaired("..T", actions=[-3, 0.5, 1])
    assert rows.actions.ravel().tolist() == [-1, 0.5, 1]
    assert "1 of 3 rows" in warning


def test_data_with_no_usable_row_is_refused(repaired):
    with pytest.raises(InputError, match="Every row holds a NaN"):
        repaired(".T", actions=[np.nan, np.nan])


def test_a_broken_chain_splits_its_episode(repaired):
    ends, _, [warning] = repaired("....T", next_obs=[1, 2, 9, 4, 5])
    assert (ends, "chain is broken in 1 of 5 rows (first at row 2)" in warning) == ("..T.T", True)


@pytest.mark.parametrize("stand_in", ["zeros", "reset"])
def test_a_false_last_observation_is_not_taken_for_a_step(read_arrays, stand_in):
    arrays, expected = flat(), without_last_observations()
    for columns in (arrays, expected):
        episode = np.cumsum(np.append(False, (columns["terminations"] | columns["truncations"])[:-1]))
        for name in ("observations", "next_observations"):
            columns[name] += 100 * (episode[:, None] + 1)
    arrays["next_observations"][[4, 7, 12]] = 0 if stand_in == "zeros" else arrays["observations"][[5, 8, 0]]
    assert_rows(read_arrays(arrays), expected)


def test_normalised_actions_are_scaled_on_request(read_arrays):
    arrays = flat() | {"actions": flat()["actions"] / 2}
    assert_rows(read_arrays(arrays, normalised_actions=True))
    with pytest.raises(InputError, match="Give --env"):
        read_arrays(arrays, None, normalised_actions=True)


def test_what_cannot_be_repaired_is_reported(read_arrays):
    steps = np.arange(200)
    arrays = {"obs": np.column_stack([steps, steps * 0 + 7, -steps]), "actions": np.sin(steps), "rewards": steps}
    target = replace(TARGET, observation_bounds=((-np.inf,) * 3, (149, 7, np.inf)))
    warnings = "\n".join(read_arrays(arrays | {"episode": steps * 0}, target).warnings)
    for finding in ("has 199 steps, but Toy-v0 ends at 5", "49 of 199 rows", "from -1 to 1", "observations[1] = 7."):
        assert finding in warnings


def test_with_no_environment_unmarked_episodes_are_not_passed_in_silence(read_arrays):
    arrays = {name: flat()[name] for name in ("observations", "actions", "rewards", "terminations")}
    assert "one episode may run into the next" in read_arrays(arrays, None).warnings[0]


def test_one_label_for_a_whole_file_marks_no_episode(read_arrays):
    assert_rows(read_arrays(flat() | {"run_id": "monday"}))
