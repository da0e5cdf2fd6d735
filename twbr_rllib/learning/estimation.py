"""The mismatch estimator's training on the offline data alone."""

import torch

from twbr_rllib.learning.pretraining import fit_scaling
from twbr_rllib.mismatch.domain_ensemble import DomainEnsemble
from twbr_rllib.nets.adam import annealed
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.records.system import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.transfer import MismatchSettings

_UPDATES_A_ROUND = 250


def train_estimator(
    system: System, settings: MismatchSettings, seed: int, offline: Transitions, show: ShowProgress
) -> DomainEnsemble:
    estimator, generator = DomainEnsemble(system, settings), torch.Generator().manual_seed(seed)
    rows = fit_scaling(Scaling(system), offline, seed)
    estimator.initialise(rows, generator)
    step_sizes = annealed(settings.pretrain_step_size, settings.pretrain_updates)
    for done in range(0, len(step_sizes), _UPDATES_A_ROUND):
        estimator.fit(rows, None, step_sizes[done : done + _UPDATES_A_ROUND], generator)
        show("Modelling the old dynamics", min(done + _UPDATES_A_ROUND, len(step_sizes)), len(step_sizes))
    return estimator
