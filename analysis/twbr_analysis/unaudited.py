"""What can be said of a run with no audits, as on a real system: only what its own episodes and gates showed."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.estimates import Estimate, estimate_mean
from twbr_analysis.played import played_episodes
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import Verdict


@dataclass(frozen=True, eq=False)
class Observation:
    """Its intervals are over episodes, and say nothing of what another seed would do."""

    cell: Cell
    seed: int
    gates: pd.DataFrame
    first_policy: str
    last_policy: str

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return played_episodes(self.cell, self.seed)

    @property
    def first_return(self) -> Estimate | None:
        """Of the prior that was deployed first, from the episodes that chose it and those that it collected."""
        return self._mean(self.first_policy, [Purpose.PRIOR, Purpose.COLLECT])

    @property
    def last_return(self) -> Estimate | None:
        """Of the policy that was deployed last, from the episodes that it collected. No decision rested on them."""
        return self._mean(self.last_policy, [Purpose.COLLECT])

    @property
    def last_pass(self) -> pd.Series | None:
        """Of the policy that was deployed last. A later pass may have lapsed since."""
        passes = self.gates[(self.gates["verdict"] == Verdict.PASS) & (self.gates["policy_hash"] == self.last_policy)]
        return passes.iloc[-1] if len(passes) else None

    def _mean(self, policy: str, purposes: list[Purpose]) -> Estimate | None:
        own = (self.episodes["policy_hash"] == policy) & self.episodes["purpose"].isin(purposes)
        return estimate_mean(self.episodes.loc[own, "episode_return"])
