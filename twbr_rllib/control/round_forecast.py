"""How many episodes and rounds a gain will take to certify, known before the first round."""

import math
from dataclasses import dataclass

from twbr_rllib.bounds.looks import harmonic_share, look_sizes
from twbr_rllib.control.forecast import half_width
from twbr_rllib.control.plan import make_plan
from twbr_rllib.control.priors import UPPER_SHARE
from twbr_rllib.control.round_gates import RoundCalendar, gate_size
from twbr_rllib.control.round_survey import opening_delta
from twbr_rllib.errors import InputError
from twbr_rllib.settings.gate import lowered
from twbr_rllib.settings.run import RunSettings

_MOST_ROUNDS = 100  # of one gate, that are looked into


@dataclass(frozen=True)
class Need:
    """For a candidate that passes about half the time. None where the budget is too small."""

    gain: float  # over the best prior's mean return
    episodes: int | None
    rounds: int | None  # with the first, which measures the priors


class RoundForecast:
    """For returns that are normal with this mean and spread, and for episodes that run to their full length."""

    def __init__(self, settings: RunSettings, episode_steps: int, episodes: int, mean: float, spread: float) -> None:
        self.plan = make_plan(settings, episode_steps, settings.priors)
        self.mean, self.spread = mean if settings.gate.baseline is None else settings.gate.baseline, spread
        self.rounds = settings.budget // (episodes * episode_steps)
        self.tested = int(settings.gate.share * episodes)  # a candidate's episodes in a round
        self._settings, self._prior_episodes = settings, episodes // len(settings.priors)
        self._require_room(episodes, episode_steps)
        self.gate = gate_size(settings, self.plan, self.tested, [self.tested] * (self.rounds - 2), held=0)
        self.gate_delta = RoundCalendar(settings, self.plan).next_delta(self.gate.gates_left)

    @property
    def bar(self) -> float:
        settings = self._settings
        delta = opening_delta(settings, 1) * UPPER_SHARE * (1 if self.plan.bound.anytime else harmonic_share(1))
        excess = self._half_width(self._prior_episodes, delta) if settings.gate.baseline is None else 0.0
        return lowered(self.mean + excess, settings.gate.epsilon)

    def need(self, gain: float) -> Need:
        """Past `gate.max_episodes`, it is what that would have to be raised to."""
        tested, margin, fewest = self.tested, self.mean + gain - self.bar, self._settings.gate.episodes
        most = tested * min(self.rounds - 1, _MOST_ROUNDS)
        for episodes in (*range(fewest, tested), *range(tested, most + 1, tested)):
            if self._certifies(episodes, margin):
                return Need(gain, episodes, 1 + math.ceil(episodes / tested))
        return Need(gain, None, None)

    def _certifies(self, episodes: int, margin: float) -> bool:
        delta, failure_rate = self.gate_delta, self._settings.gate.max_failure_rate
        look_delta = delta / len(look_sizes(min(episodes, self.tested), episodes))
        if failure_rate and (1 - failure_rate) ** episodes > look_delta:
            return False
        return self._half_width(episodes, delta if self.plan.bound.anytime else look_delta) <= margin

    def _half_width(self, episodes: int, delta: float) -> float:
        low, high = self._settings.gate.return_range or (0.0, 10 * self.spread)
        return self.spread * half_width(self.plan.bound, episodes, delta, self.spread / (high - low))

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
