"""The paper's second estimator: the clipped ratio p_on(s, a) / p_off(s, a).

It never sees a next state, so it measures where the policy goes, not what the dynamics do.
"""

from torch import Tensor

from twbr_rllib.mismatch.classifier import Classifier, ratio_as_mismatch
from twbr_rllib.mismatch.protocol import Evidence
from twbr_rllib.mismatch.weights import thinned
from twbr_rllib.settings.transfer import MismatchSettings


class DensityRatio:
    def __init__(self, settings: MismatchSettings, max_ratio: float = 1.0) -> None:
        self._settings, self._max_ratio = settings, max_ratio

    def fit(self, evidence: Evidence) -> None:
        offline, online = evidence.offline.state_actions, thinned(evidence).state_actions
        self._classifier = Classifier(offline, online, self._settings, evidence.generator)

    def score(self, evidence: Evidence) -> Tensor:
        return ratio_as_mismatch(self._classifier.log_ratio(evidence.offline.state_actions), max_ratio=self._max_ratio)
