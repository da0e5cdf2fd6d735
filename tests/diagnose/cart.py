"""Logs of a damped cart beside a tank, in closed form. Only the cart's speed depends on the motor."""

import numpy as np
import pandas as pd

SMALL_MODEL = ("mismatch.hidden=[32,32]", "mismatch.pretrain_updates=1500")
COLUMNS = ("--observations", "position,speed,level", "--actions", "push")


def log(seed, episodes=10, *, steps=100, motor=1.0, effort_cost=0.1, bias=0.0, scatter=0.6, jolts=0.0):
    """`bias` and `scatter` are the policy's. A jolt is a rare, one-sided kick."""
    rng = np.random.default_rng(seed)
    state, states, pushes = rng.uniform(-1, 1, (3, episodes)), [], []
    for _ in range(steps):
        position, speed, level = state
        push = (bias - 0.3 * position + scatter * rng.standard_normal(episodes)).clip(-1, 1)
        states.append(state)
        pushes.append(push)
        kick = jolts * (rng.random(episodes) < 0.1) + 0.1 * jolts * rng.standard_normal(episodes)
        speed_after = 0.9 * speed - 0.2 * np.sin(position) + 0.3 * motor * push + kick
        state = np.array([position + 0.2 * speed, speed_after, 0.9 * level + 0.1 * np.tanh(position)])
    (position, speed, level), push = np.transpose(states, (1, 2, 0)).reshape(3, -1), np.transpose(pushes).ravel()
    columns = {"position": position, "speed": speed, "level": level, "push": push}
    rewards = -np.square(position) - effort_cost * np.square(push)
    return pd.DataFrame({"episode": np.arange(episodes).repeat(steps), **columns, "reward": rewards})
