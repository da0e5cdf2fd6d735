"""The test beds as Gymnasium environments. `envs.finite` registers them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from pydantic import Field, NonNegativeInt, PositiveFloat

from twbr_rllib.errors import InputError
from twbr_rllib.linear import problems
from twbr_rllib.linear.features import MAX_FEATURES, TableFeatures
from twbr_rllib.linear.mdp import FiniteMDP, greedy
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.settings.schema import Section, validated

Chance = Annotated[float, Field(ge=0, le=1)]
_EXPERT_DISCOUNT = 0.9
_RANDOM_ACTIONS = {"medium": 1.0, "expert": 0.1}
_SURE = 100.0  # a logit that leaves the other actions no chance


class Bed(gymnasium.Env):
    """`mdp` is the system as it stands, shift included, with its exact solvers."""

    def __init__(self, nominal: FiniteMDP, shifts: Mapping[str, Callable[[float], FiniteMDP]]) -> None:
        self.mdp, self._nominal, self._shifts, self._state = nominal, nominal, shifts, 0
        self.observation_space, self.action_space = map(Discrete, nominal.rewards.shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state = 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        reward, chances = float(self.mdp.rewards[self._state, action]), self.mdp.transitions[self._state, action]
        if not chances.any():
            return self._state, reward, True, False, {"failure": False}
        self._state = int(chances[:-1].cumsum().searchsorted(self.np_random.random(), side="right"))
        return self._state, reward, False, False, {}

    def shift(self, kind: str, level: float) -> None:
        if kind not in self._shifts:
            raise InputError(f"there is no shift `{kind}`. Its built-in shifts: {', '.join(self._shifts)}.")
        self.mdp = self._shifts[kind](level)

    def behaviour(self, skill: str) -> LinearPolicy:
        """`medium` acts uniformly, and `expert` optimally for the unshifted system nine times in ten."""
        best = greedy(self._nominal.optimal_action_values(_EXPERT_DISCOUNT))
        features = TableFeatures(best[..., None], self._nominal.features.states)
        return LinearPolicy(features, np.array([_SURE]), _RANDOM_ACTIONS[skill])


class _CounterexampleConfig(Section):
    margin: Chance = 0.0
    lump_sum: PositiveFloat | None = None


class _ChainConfig(Section):
    margin: Chance = 0.05


class _RandomConfig(Section):
    states: int = Field(5, ge=2, le=256)
    actions: int = Field(3, ge=2, le=64)
    dimension: int | None = Field(None, ge=1, le=MAX_FEATURES)
    seed: NonNegativeInt = 0


def counterexample(**config: Any) -> Bed:
    build = partial(problems.counterexample, **dict(validated(_CounterexampleConfig, config)))
    return Bed(build(), {"leak": build})


def leaking_chain(**config: Any) -> Bed:
    build = partial(problems.leaking_chain, **dict(validated(_ChainConfig, config)))
    return Bed(build(), {"leak": build})


def random_linear(**config: Any) -> Bed:
    build = partial(problems.random_linear, **dict(validated(_RandomConfig, config)))
    return Bed(build(), {"global": partial(build, scope="global"), "local": partial(build, scope="local")})
