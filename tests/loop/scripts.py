"""Scripted priors for Pendulum."""


def idle(observation):
    return [0.0]
