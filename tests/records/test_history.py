import numpy as np
import pytest

from twbr_rllib.errors import InputError
from twbr_rllib.records.history import ObservationHistory, with_histories
from twbr_rllib.records.transitions import Transitions


def rows(ends):
    """The observation goes 1, 2, 4, ..., and the action 10, 20, 30, ..."""
    seen, steps = 2 ** np.arange(7, dtype=np.float32)[:, None], np.arange(6)
    actions = np.float32(10 * (steps[:, None] + 1))
    return Transitions(seen[:-1], actions, np.zeros(6, np.float32), seen[1:], np.isin(steps, ends), steps == 5)


def test_a_history_holds_the_latest_steps_of_its_own_episode():
    built = with_histories(rows(ends=[3]), 3)
    assert built.observations.tolist() == [
        [1, 0, 0, 0, 0],
        [2, 10, 1, 0, 0],
        [4, 20, 2, 10, 1],
        [8, 30, 4, 20, 2],
        [16, 0, 0, 0, 0],
        [32, 50, 16, 0, 0],
    ]
    assert built.next_observations[3].tolist() == [16, 40, 8, 30, 4]


def test_each_number_has_a_name():
    assert ObservationHistory(2, 1, 1).names(["q"], ["u"]) == ["q", "u at t-1", "change of q at t-1"]


def test_shuffled_rows_are_refused():
    with pytest.raises(InputError, match="not shuffled"):
        with_histories(rows(ends=range(5)), 2)
