from dataclasses import replace

import numpy as np
import pytest

from twbr_rllib.records.episodes import Episode, Purpose, dataset_seed, episode_seed
from twbr_rllib.records.transitions import Transitions

# Three episodes: one that terminates after two steps, and two that are cut off after one step and two.
ROWS = Transitions(
    observations=np.arange(10, dtype=np.float32).reshape(5, 2),
    actions=np.zeros((5, 1), np.float32),
    rewards=np.array([1, 2, 4, 8, 16], np.float32),
    next_observations=np.ones((5, 2), np.float32),
    terminations=np.array([0, 1, 0, 0, 0], bool),
    truncations=np.array([0, 0, 1, 0, 1], bool),
)
WITH_STATES = replace(ROWS, simulator_states=np.arange(5.0)[:, None])


def test_either_flag_ends_an_episode():
    assert ROWS.episode_starts().tolist() == [0, 2, 3]
    assert ROWS.episode_returns().tolist() == [3, 4, 24]


def test_a_selection_takes_the_same_rows_of_every_column():
    chosen = WITH_STATES[np.array([4, 1])]
    assert len(chosen) == 2
    assert chosen.rewards.tolist() == [16, 2]
    assert chosen.simulator_states.tolist() == [[4], [1]]


def test_joined_parts_keep_simulator_states_only_if_all_have_them():
    assert Transitions.concatenate([WITH_STATES[:2], WITH_STATES[4:]]).simulator_states.tolist() == [[0], [1], [4]]
    joined = Transitions.concatenate([WITH_STATES[3:], ROWS[:1]])
    assert joined.rewards.tolist() == [8, 16, 1]
    assert joined.simulator_states is None


def test_the_hash_ignores_memory_layout_and_simulator_states():
    assert replace(WITH_STATES, observations=np.asfortranarray(ROWS.observations)).content_hash() == ROWS.content_hash()


@pytest.mark.parametrize("column", ROWS.columns())
def test_the_hash_sees_one_changed_value_in_any_column(column):
    changed = getattr(ROWS, column).copy()
    changed.flat[0] = not changed.flat[0]
    assert replace(ROWS, **{column: changed}).content_hash() != ROWS.content_hash()


def test_an_episodes_reward_is_discounted_from_its_first_step():
    episode = Episode(seed=0, policy_hash="a", transitions=ROWS[3:])
    assert (len(episode), episode.total_reward(), episode.total_reward(0.25)) == (2, 24, 12)


def test_episode_seeds_repeat_differ_between_runs_and_fit_a_c_int():
    places = [(run, purpose, number) for run in range(5) for purpose in Purpose for number in range(20)]
    seeds = [episode_seed(*place) for place in places]
    assert seeds == [episode_seed(*place) for place in places]
    assert len(set(seeds)) == len(places)
    assert all(0 <= seed < 2**31 for seed in seeds)


def test_no_two_episodes_of_a_long_run_or_its_data_share_a_seed():
    count = 40_000  # random draws from a range of 28 bits would repeat about three times in each
    seeds = [episode_seed(3, purpose, number) for purpose in (Purpose.GATE, Purpose.TRIAL) for number in range(count)]
    seeds += [dataset_seed(3, number) for number in range(count)]
    assert len(set(seeds)) == 3 * count
    assert max(seeds) < 2**31
