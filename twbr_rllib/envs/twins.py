"""Twin rows: the same states and actions, stepped in another simulator. They are the ground truth of mismatch."""

from dataclasses import replace

import gymnasium
import numpy as np

from twbr_rllib.envs.history import WithHistory
from twbr_rllib.envs.simulators import set_state
from twbr_rllib.errors import InputError
from twbr_rllib.records.transitions import Transitions


def twin_rows(env: gymnasium.Env, rows: Transitions) -> Transitions:
    """`rows` with the rewards, next observations and terminations that `env` gives. Each row is one separate step."""
    if rows.simulator_states is None:
        raise InputError("These rows hold no simulator states, so cannot be replayed. Record them with `twbr collect`.")
    next_observations = np.empty(rows.next_observations.shape, np.float32)
    rewards, terminations = np.empty(len(rows), np.float32), np.empty(len(rows), np.bool_)
    env.reset(seed=0)
    for row, (state, action) in enumerate(zip(rows.simulator_states, rows.actions, strict=True)):
        set_state(env, state)
        if isinstance(env, WithHistory):
            env.current = rows.observations[row]
        next_observations[row], rewards[row], terminations[row], _, _ = env.step(action)
    return replace(rows, rewards=rewards, next_observations=next_observations, terminations=terminations)
