"""Scores every row of a dataset against rows from the target, with no learner, no Ray and no simulator."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from twbr_rllib.errors import InputError
from twbr_rllib.learning.pretraining import fit_scaling, train_model
from twbr_rllib.learning.replay import episodes_of
from twbr_rllib.mismatch.catalog import build_filter
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.episodes import episode_means
from twbr_rllib.mismatch.protocol import EstimateError, Evidence, Mismatch
from twbr_rllib.mismatch.weights import recent_rows, reward_certificate, reward_only_share
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.messages import ShowProgress, System, silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.task import TaskSettings
from twbr_rllib.settings.transfer import MismatchSettings, ReplaySettings

_DEFAULT_REPLAY, _DEFAULT_MISMATCH = ReplaySettings(), MismatchSettings()
_MATCHING_SHARE = 0.3  # of the threshold; a near source has usable rows, but is not the target


@dataclass(frozen=True)
class EpisodeScores:
    """Means over each offline episode's rows. All are [episodes]."""

    gap: NDArray[np.float32]
    spread: NDArray[np.float32]
    matches: NDArray[np.bool_]  # it seems to come from the target's own dynamics


@dataclass(frozen=True)
class Assessment:
    mismatch: Mismatch  # of every offline row: `gap`, `spread`, `bound` (U), `by_dimension` and `reward`
    weights: NDArray[np.float32]  # [N]; as a run would set them at `replay.threshold`
    reward_only_share: float  # of the rows, those whose dynamics hold and whose reward does not
    episode_of_row: NDArray[np.intp]  # [N]
    episodes: EpisodeScores

    @property
    def admit_rate(self) -> float:
        return float(np.mean(self.weights > 0))


def assess(
    offline: Transitions,
    online: Transitions,
    system: System,
    *,
    replay: ReplaySettings = _DEFAULT_REPLAY,
    mismatch: MismatchSettings = _DEFAULT_MISMATCH,
    seed: int = 0,
    model: DynamicsModel | None = None,
    target: TaskSettings | None = None,
    show: ShowProgress = silent,
) -> Assessment:
    """Nearly all the time goes to `train_model`, which needs only `offline`: to reuse it, pass its result as `model`,
    with the same system and seed. Only the oracle needs `target`."""
    filter = build_filter(replay, mismatch, lambda: model or train_model(system, mismatch, seed, offline, show), target)
    if filter is None:
        raise InputError(f"`replay.weight: {replay.weight.type}` scores no rows. Set it to hard, soft or clipped.")
    evidence = _evidence(offline, online, system, mismatch, seed)
    try:
        scores = filter.estimate(evidence)
    except EstimateError as error:
        raise InputError(f"The offline rows cannot be scored: {error}.") from error
    weights = reward_certificate(scores, replay) * filter.weigh(evidence, scores, replay.threshold)
    gap, spread = (episode_means(values, evidence.episodes).numpy() for values in (scores.gap, scores.spread))
    matches = (gap <= _MATCHING_SHARE * replay.threshold) & (gap + spread <= replay.threshold)
    episodes = EpisodeScores(gap, spread, matches)
    return Assessment(scores, weights.numpy(), reward_only_share(scores, replay), evidence.episodes.numpy(), episodes)


def _evidence(
    offline: Transitions, online: Transitions, system: System, settings: MismatchSettings, seed: int
) -> Evidence:
    scaling, generator = Scaling(system), torch.Generator().manual_seed(seed)
    fit_scaling(scaling, offline, seed)
    episodes = episodes_of(np.arange(len(offline)), offline.episode_starts())
    recent, recency = recent_rows(scaling.pack(online), settings)
    return Evidence(scaling.pack(offline), offline, episodes, recent, recency, len(online), generator)
