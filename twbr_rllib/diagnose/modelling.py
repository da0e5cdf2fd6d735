"""Training a model of the old log for as long as held-out episodes gain. A longer training would learn the noise."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.diagnose.assessor import Assessor
from twbr_rllib.diagnose.averaging import averaged, span_of
from twbr_rllib.diagnose.logs import system_of
from twbr_rllib.diagnose.trials import FEWEST_TRIALS, trials_of
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

STATE, REWARD = slice(None, -1), slice(-1, None)  # of a step's outcome

_SHORT, _LONGER = 750, 3000  # updates
_WORTH_TRAINING, _WORTH_SOURCES = 0.85, 0.6  # the share of the error that may remain
_LEAST_GAIN = 0.02  # in standard deviations of the outcome
_MEDIANS_A_DEVIATION = 1.5
_CHECKED_ROWS = 8192


@dataclass(frozen=True)
class Model:
    assessor: Assessor
    span: int
    is_noisy: bool
    misses: Tensor  # [N, O + 1]; on consecutive old rows, and held out unless the model has sources

    def noise(self) -> Tensor:
        """The size of a usual miss, as a standard deviation that rare ones do not move: [O + 1]."""
        return _MEDIANS_A_DEVIATION * self.misses.abs().median(dim=0).values

    def possible_bias(self) -> Tensor:
        """How far another policy can move the median outcome on the same system: [O + 1].

        A sensor's noise or a hidden state biases the model by up to its usual miss, and differently for each policy.
        Both make misses correlate in time, a sensor by -1/2. Fresh noise in each step does neither.
        """
        noise = self.noise()
        misses = self.misses.clamp(-2 * noise, 2 * noise)
        products = torch.stack([(misses[lag:] * misses[:-lag]).mean(dim=0) for lag in (1, self.span)])
        correlation = (products / misses.square().mean(dim=0)).nan_to_num().abs().amax(dim=0)
        return noise * (2 * correlation).clamp(max=1)


@dataclass(frozen=True)
class Modeller:
    settings: RunSettings
    cache_dir: Path
    show: ShowProgress

    def models(self, offline: Transitions, *, has_rewards: bool) -> tuple[Model, Model]:
        """Of the dynamics, and of the reward, which is never averaged. Without noise, one serves for both."""
        span = span_of(offline)
        dynamics = self._model(offline, span, STATE, is_noisy=span > 1)
        needs_own = has_rewards and dynamics.is_noisy
        return dynamics, self._model(offline, 1, REWARD, is_noisy=True) if needs_own else dynamics

    def _model(self, offline: Transitions, span: int, outcomes: slice, *, is_noisy: bool) -> Model:
        """For these `outcomes` alone: an exact reward gains from a training that noisy dynamics lose by."""
        rows, most = averaged(offline, span), self.settings.mismatch.pretrain_updates
        is_held = trials_of(rows).numbers % FEWEST_TRIALS == FEWEST_TRIALS // 2
        taught, held = _pooled(rows[~is_held]), _pooled(rows[is_held])
        short, longer = (_misses(self._trained(taught, min(count, most)), held) for count in (_SHORT, _LONGER))

        def error(misses: Tensor) -> float:
            return float(misses[:, outcomes].abs().mean())

        stops_early = error(longer) >= _WORTH_TRAINING * error(short)
        updates, misses = (min(_SHORT, most), short) if stops_early else (most, longer)
        is_noisy |= stops_early
        assessor = self._trained(rows, updates)
        if assessor.model.has_sources and is_noisy:
            # Noise that lasts for many rows passes for an episode's own dynamics.
            pooled = self._trained(_pooled(rows), updates)
            apart, together = error(_misses(assessor, rows)), error(_misses(pooled, pooled.offline))
            if apart > min(_WORTH_SOURCES * together, together - _LEAST_GAIN):
                assessor = pooled
        return Model(assessor, span, is_noisy, _misses(assessor, rows) if assessor.model.has_sources else misses)

    def _trained(self, rows: Transitions, updates: int) -> Assessor:
        mismatch = self.settings.mismatch.model_copy(update={"pretrain_updates": updates})
        settings = self.settings.model_copy(update={"mismatch": mismatch})
        return Assessor.of(rows, system_of(rows), settings, self.cache_dir, self.show)


def _pooled(rows: Transitions) -> Transitions:
    """As one episode, so that the model takes them for one system."""
    never = np.zeros(len(rows), bool)
    return replace(rows, terminations=never, truncations=never)


def _misses(assessor: Assessor, rows: Transitions) -> Tensor:
    """In runs of consecutive rows from all over the log. The reward's is what the next state does not explain."""
    places = np.flatnonzero(np.arange(len(rows)) // 512 % (len(rows) // _CHECKED_ROWS + 1) == 0)
    packed, model = assessor.pack(rows[places]), assessor.model
    misses = model.outcomes(packed) - assessor.members(packed, assessor.episodes_of(places)).mean(dim=0)
    return torch.cat([misses[:, :-1], model.reward_misses(misses)[:, None]], dim=1)
