"""How many episodes and rounds a gain will take to certify, known before the first round."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from twbr_rllib.batch.control.controller import RoundController
from twbr_rllib.batch.control.gates import gate_size
from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.interval import look_sizes
from twbr_rllib.control.episodes import Outcome, Request
from twbr_rllib.control.forecast import half_width, require_a_chance
from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.run import RunSettings

_MOST_ROUNDS = 100  # of one gate, that are looked into
_TYPICAL_EPISODES = 50


@dataclass(frozen=True)
class Need:
    """For a candidate that passes about half the time. None where the budget is too small."""

    gain: float  # over the best prior's mean return
    episodes: int | None
    rounds: int | None  # with the first, which measures the priors, and the pilot


class RoundForecast:
    """For returns that are normal with this mean and spread, and for episodes that run to their full length.

    It raises InputError for settings that cannot work at all.
    """

    def __init__(self, settings: RunSettings, episode_steps: int, episodes: int, mean: float, spread: float) -> None:
        controller = RoundController(settings, episode_steps, {name: name for name in settings.priors}, episodes)
        self.plan = controller.plan
        self.mean, self.spread = mean if settings.gate.baseline is None else settings.gate.baseline, spread
        self.rounds = settings.budget // (episodes * episode_steps)
        self.tested = int(settings.gate.share * episodes)  # a candidate's episodes in a round
        self._settings = settings
        self._require_room(episodes, episode_steps)
        self.pilot = int(min(controller.pilot_episodes, self.tested))  # its episodes in the second round
        later = [self.tested] * (self.rounds - 2)
        self.size = gate_size(settings, self.plan, self.tested, later, pilot=self.pilot, held=0)
        self._most = self.pilot + sum(later[: _MOST_ROUNDS - 1])
        # A betting gate is given the episodes that it turns out to need.
        is_flexible = self.plan.bound == BETTING and settings.gate.max_episodes is None
        self.max_episodes = self._most if is_flexible else self.size.max_episodes
        require_a_chance(settings, replace(self.plan, last_gate_episodes=self.max_episodes))
        self._measure_priors(controller, episodes // len(settings.priors))
        self._gate = controller.certifier.sized_gate(controller.reference, self.size)
        self.bar, self.failure_return = self._gate.terms.bar, self._gate.terms.failure_return
        self.account = controller.account

    def need(self, gain: float) -> Need:
        """Past `max_episodes`, it is what `gate.max_episodes` would have to be raised to."""
        episodes = self._bets_needed(gain) if self.plan.bound == BETTING else self._sample_needed(gain)
        if episodes > self._most:
            return Need(gain, None, None)
        played = episodes if self.plan.bound == BETTING else max(episodes, self.size.first_look)
        return Need(gain, int(episodes), 2 + math.ceil((played - self.pilot) / self.tested))

    def _measure_priors(self, controller: RoundController, episodes: int) -> None:
        requests = [
            Request(Purpose.PRIOR, name, episodes, self.plan.episode_steps, name) for name in self._settings.priors
        ]
        controller.begin_round(requests)
        for request in requests:
            if controller.weigh_prior(request, self._typical(self.mean, episodes)):
                controller.choose_prior()
        controller.settle()

    def _typical(self, mean: float, episodes: int) -> list[Outcome]:
        gate, draws = self._settings.gate, ndtri((np.arange(episodes) + 0.5) / episodes)
        returns = mean + self.spread * np.random.default_rng(0).permutation(draws / draws.std(ddof=1))
        cost = None if gate.max_cost is None else gate.cost_range[0] if gate.cost_range else 0.0
        ends = gate.return_range or (-math.inf, math.inf)
        return [Outcome(each, self.plan.episode_steps, cost) for each in returns.clip(*ends).tolist()]

    def _bets_needed(self, gain: float) -> float:
        valuation = self.account.valuation
        assert valuation is not None
        return self._gate.episodes_needed([*map(valuation.counted, self._typical(self.mean + gain, _TYPICAL_EPISODES))])

    def _sample_needed(self, gain: float) -> float:
        first = self.size.first_look
        sizes = (*range(self._settings.gate.episodes, first), *range(first, self._most + 1, self.tested))
        return next(
            (episodes for episodes in sizes if self._certifies(episodes, self.mean + gain - self.bar)), math.inf
        )

    def _certifies(self, episodes: int, margin: float) -> bool:
        delta, gate, bound = self._gate.terms.delta, self._settings.gate, self.plan.bound
        if gate.max_failure_rate and (1 - gate.max_failure_rate) ** episodes > delta:
            return False
        looks = 1 if bound.anytime else len(look_sizes(min(episodes, self.size.first_look), episodes))
        low, high = gate.return_range or (0.0, 10 * self.spread)
        return self.spread * half_width(bound, episodes, delta / looks, self.spread / (high - low)) <= margin

    def _require_room(self, episodes: int, episode_steps: int) -> None:
        settings = self._settings
        for_priors = settings.prior_choice.episodes * len(settings.priors)
        if episodes < (fewest := max(for_priors, math.ceil(settings.gate.episodes / settings.gate.share))):
            raise InputError(
                f"Rounds of {episodes} episodes are too small: the priors need {for_priors} (prior_choice.episodes "
                f"each), and a candidate {settings.gate.episodes} within gate.share. Raise --episodes to {fewest}."
            )
        if self.rounds < 2:
            raise InputError(
                f"A budget of {settings.budget:,} steps does not pay for two rounds of {episodes} episodes of "
                f"{episode_steps:,} steps: one for the priors, and one for a candidate. Give --rounds."
            )
