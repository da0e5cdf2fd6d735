"""A heat exchanger's plates lose this share of their heat transfer."""

import gymnasium

NOMINAL = 0.0
END_POINTS = {"Pasteuriser": 0.25}
LIMITS = (0.0, 0.95)


def apply(env: gymnasium.Env, share: float) -> None:
    env.set_wrapper_attr("fouling", 1 - (1 - env.get_wrapper_attr("fouling")) * (1 - share))
