"""The dynamics model of a dataset, which is all that the estimators learn before the first online row."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twbr_rllib.learning.pretraining import MAX_ROWS, fit_scaling
from twbr_rllib.learning.replay import draw_indices
from twbr_rllib.mismatch.model import DynamicsModel
from twbr_rllib.mismatch.pretraining import pretrain
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.records.system import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.transfer import MismatchSettings


def episodes_of(rows: NDArray[np.intp], starts: NDArray[np.intp]) -> Tensor:
    """The number of each row's episode, given the first row of every episode."""
    return torch.from_numpy(np.searchsorted(starts, rows, side="right") - 1)


def train_model(
    system: System, settings: MismatchSettings, seed: int, offline: Transitions, show: ShowProgress
) -> DynamicsModel:
    """It sees rows as the learner's own scaling, fitted with the same seed, packs them."""
    rows, starts = fit_scaling(Scaling(system), offline, seed), offline.episode_starts()
    episodes = episodes_of(draw_indices(len(offline), MAX_ROWS, np.random.default_rng(seed)), starts)
    model = DynamicsModel(system, settings, len(starts))
    pretrain(model, rows, episodes, settings, torch.Generator().manual_seed(seed), show)
    return model
