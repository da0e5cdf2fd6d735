"""The paper's first estimator: how much an ensemble that has learned from the online rows disagrees.

It measures novelty, not shift: where the target differs and has been well explored, the members agree.
"""

import copy

import torch
from torch import Tensor

from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.protocol import Evidence
from twbr_rllib.mismatch.sources import CODE_SIZE
from twbr_rllib.mismatch.training import Trainer, smooth_l1_slope
from twbr_rllib.mismatch.weights import thinned
from twbr_rllib.nets.backprop import annealed
from twbr_rllib.settings.transfer import MismatchSettings


class Disagreement:
    def __init__(self, model: DynamicsModel, settings: MismatchSettings) -> None:
        self._offline_model, self._settings = model, settings
        self._code = model.codes.new_zeros(CODE_SIZE)

    def fit(self, evidence: Evidence) -> None:
        self._model = model = copy.deepcopy(self._offline_model)
        settings, online = self._settings, thinned(evidence)
        examples = torch.cat([model.inputs(online, self._code), model.outcomes(online)], dim=1)
        trainer = Trainer(model.network, smooth_l1_slope, settings.batch_size, evidence.generator)
        trainer.run(examples, annealed(settings.step_size, settings.updates))

    def score(self, evidence: Evidence) -> Tensor:
        return self._model.predict(self._model.inputs(evidence.offline, self._code)).doubt
