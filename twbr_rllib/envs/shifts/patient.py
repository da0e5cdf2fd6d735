"""A type of patient: this share of each drug's effect falls on the next marker instead of its own."""

import gymnasium

NOMINAL = 0.0
END_POINTS = {"Dosing": 1.0}


def apply(env: gymnasium.Env, share: float) -> None:
    env.get_wrapper_attr("physics")["crossover"] = share
