"""A control: keeps a fixed share of the rows, those that another estimator ranks best, whatever the shift."""

from torch import Tensor

from twbr_rllib.mismatch.protocol import Estimator, Evidence, Mismatch


class FixedFraction:
    """Its scores are ranks, scaled so that `share` of them lie within `threshold`."""

    def __init__(self, ranking: Estimator, threshold: float, share: float = 0.5) -> None:
        self._ranking, self._threshold, self._share = ranking, threshold, share

    def fit(self, evidence: Evidence) -> None:
        self._ranking.fit(evidence)

    def score(self, evidence: Evidence) -> Tensor:
        ranks = Mismatch.of(self._ranking.score(evidence)).bound.argsort(stable=True).argsort()
        return self._threshold * (ranks + 0.5) / (self._share * len(ranks))
