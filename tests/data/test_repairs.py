import numpy as np
import pytest

from twbr_rllib.data.recording import Recording
from twbr_rllib.data.repairs import repair
from twbr_rllib.errors import InputError
from twbr_rllib.records.system import System
from twbr_rllib.records.transitions import Transitions

SYSTEM = System(1, (-1.0,), (1.0,), max_episode_steps=3)


def repaired(ends, actions=None, marks_timeouts=True):
    """`ends` has a letter for each row: X where the task ends, T where time does."""
    flags, steps = np.array(list(ends)), np.arange(len(ends), dtype=np.float32)
    actions = np.array(actions or steps * 0, np.float32)[:, None]
    rows = Transitions(steps[:, None], actions, steps, steps[:, None] + 1, flags == "X", flags == "T")
    rows, warnings = repair(Recording(rows, marks_timeouts=marks_timeouts), SYSTEM)
    return "".join(np.select([rows.terminations, rows.truncations], ["X", "T"], ".")), rows, warnings


@pytest.mark.parametrize(
    ("stored", "marks_timeouts", "expected"),
    [
        ("..X.X..X", False, "..T.X..T"),
        ("...X...X", False, "...T...T"),
        (".X", False, ".X"),
        ("..X..X", True, "..X..X"),
        (".X..", True, ".X.T"),
    ],
)
def test_only_the_clocks_endings_become_time_outs_and_each_change_is_reported(stored, marks_timeouts, expected):
    ends, _, warnings = repaired(stored, marks_timeouts=marks_timeouts)
    assert (ends, len(warnings)) == (expected, stored != expected)


def test_a_nan_row_is_dropped_and_splits_its_episode():
    ends, rows, [warning] = repaired(".X...T", [0, 0, np.inf, 0, np.nan, 0])
    assert (ends, rows.rewards.tolist()) == (".XTT", [0, 1, 3, 5])
    assert warning.startswith("2 of 6 rows")


def test_actions_are_clipped_to_the_bounds():
    _, rows, [warning] = repaired("..T", [-3, 0.5, 1])
    assert rows.actions.ravel().tolist() == [-1, 0.5, 1]
    assert warning.startswith("1 of 3 rows")


def test_data_with_no_usable_row_is_refused():
    with pytest.raises(InputError, match="every row holds a NaN"):
        repaired(".T", [np.nan, np.nan])
