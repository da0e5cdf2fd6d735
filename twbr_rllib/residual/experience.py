"""The old and the new episodes, described with one prior in the loop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.nets.rows import Scaling
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.limits import Limits
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.residual.rows import LoopRows, loop_rows, with_commands


class Experience:
    def __init__(self, offline: Transitions, scaling: Scaling, limits: Limits, prior: Policy) -> None:
        self.offline, self.scaling, self.limits, self.prior = offline, scaling, limits, prior
        self.episodes: list[Transitions] = []  # on the target, with their commands
        self._online: list[LoopRows] = []
        self._bounds = np.append(offline.episode_starts(), len(offline))
        self._old_commands = np.empty(offline.actions.shape, np.float32)
        self._is_replayed = np.zeros(len(self._bounds) - 1, bool)

    @property
    def online(self) -> LoopRows:
        if len(self._online) > 1:
            self._online = [LoopRows.concatenate(self._online)]
        return self._online[0]

    @property
    def steps(self) -> int:
        return sum(map(len, self._online))

    def add(self, episode: Transitions, *, may_be_anothers: bool) -> LoopRows:
        """The commands that an episode brings are believed, unless they may be those of another prior."""
        if episode.commands is None or may_be_anothers:
            episode = with_commands(episode, self.prior)
        self.episodes.append(episode)
        self._online.append(loop_rows(episode, np.arange(len(episode)), self.scaling, self.limits))
        return self._online[-1]

    def replace_episodes(self, episodes: Sequence[Transitions], *, may_be_anothers: bool = False) -> None:
        self.episodes, self._online = [], []
        for episode in episodes:
            self.add(episode, may_be_anothers=may_be_anothers)

    def build_on(self, prior: Policy) -> bool:
        """Whether it is another prior, whose commands describe every row anew."""
        if is_another := prior.hash != self.prior.hash:
            self.prior, self._is_replayed[:] = prior, False
            self.replace_episodes(self.episodes, may_be_anothers=True)
        return is_another

    def old(self, rows: NDArray[np.intp]) -> LoopRows:
        """The prior is replayed along an offline episode when a row of that is first needed."""
        episodes = np.unique(np.searchsorted(self._bounds, rows, side="right") - 1)
        for number in episodes[~self._is_replayed[episodes]]:
            own = slice(*self._bounds[number : number + 2])
            self._old_commands[own] = with_commands(self.offline[own], self.prior).commands
        self._is_replayed[episodes] = True
        return loop_rows(replace(self.offline, commands=self._old_commands), rows, self.scaling, self.limits)
