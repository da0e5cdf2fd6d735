"""Playing episodes: their seeds, the checks on what comes back, and their rows."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import gymnasium
import numpy as np

from twbr_rllib.control.account import Entry
from twbr_rllib.loop.protocols import EpisodeSource
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.rollout import play_episodes
from twbr_rllib.policies.watchdog import step_timeout
from twbr_rllib.records.episodes import Episode, EpisodeError, Place, Purpose, episode_seed
from twbr_rllib.records.rows import EpisodeRow


@dataclass
class Sampler:
    """Each purpose numbers its own episodes, so that more audits, say, change no other episode."""

    run_seed: int
    discount: float
    max_episode_steps: int
    rows: list[EpisodeRow] = field(default_factory=list)
    steps: Counter[Purpose] = field(default_factory=Counter)
    _episodes: Counter[Purpose] = field(default_factory=Counter)

    def play(
        self, source: EpisodeSource, policy: Policy, purpose: Purpose, count: int, max_steps: int
    ) -> list[Episode]:
        first = self._episodes[purpose]
        seeds = [episode_seed(self.run_seed, purpose, number) for number in range(first, first + count)]
        episodes = source.play(policy, purpose, seeds, max_steps, self._budget_spent)
        _check(episodes, policy, purpose, seeds, max_steps)
        self._episodes[purpose] += count
        for episode in episodes:
            self.steps[purpose] += len(episode)
            self.rows.append(self.row(episode, purpose, max_steps))
        return episodes

    def enter(self, entries: Sequence[Entry], *, is_gated: bool) -> None:
        """How the last episodes were booked."""
        for place, entry in enumerate(entries, len(self.rows) - len(entries)):
            row = self.rows[place]
            counted, balance = None if row.cut_short else entry.counted_return, entry.balance if is_gated else None
            self.rows[place] = replace(row, counted_return=counted, failed=entry.failed, balance=balance)

    @property
    def _budget_spent(self) -> int:
        return self.steps.total() - self.steps[Purpose.AUDIT]

    def row(self, episode: Episode, purpose: Purpose, max_steps: int) -> EpisodeRow:
        takeovers = episode.transitions.takeovers
        return EpisodeRow(
            steps=self._budget_spent,
            purpose=purpose,
            policy_hash=episode.policy_hash,
            seed=episode.seed,
            episode_return=episode.total_reward(self.discount),
            length=len(episode),
            cost=episode.cost,
            failed=episode.failed,
            cut_short=len(episode) == max_steps < self.max_episode_steps and not episode.transitions.terminations[-1],
            takeovers=None if takeovers is None else int(takeovers.sum()),
        )


def _check(episodes: list[Episode], policy: Policy, purpose: Purpose, seeds: list[int], max_steps: int) -> None:
    """A certificate is worthless if an episode was lost, swapped or played by another policy."""
    asked = [(policy.hash, seed) for seed in seeds]
    played = [(episode.policy_hash, episode.seed) for episode in episodes]
    if played != asked:
        raise RuntimeError(f"Asked for the episodes (policy, seed) {asked}, but got {played}.")
    for episode in episodes:
        if not 0 < len(episode) <= max_steps:
            raise RuntimeError(f"Asked for an episode of 1 to {max_steps} steps, but got one of {len(episode)}.")
        _require_finite(episode, purpose)


def _require_finite(episode: Episode, purpose: Purpose) -> None:
    """Whatever the source, before the learner or a bound sees a row."""
    rows = episode.transitions
    finite = np.isfinite(np.column_stack([rows.observations, rows.actions, rows.rewards, rows.next_observations]))
    if finite.all() and math.isfinite(episode.cost or 0.0):
        return
    step = len(episode) if finite.all() else 1 + int(finite.all(axis=1).argmin())
    raise EpisodeError(
        f"An observation, action, reward or cost {Place(purpose, episode.seed, step)} is not a finite number, so "
        "nothing can be certified. Mend the environment."
    )


@dataclass(frozen=True)
class LocalEpisodes:
    """The `EpisodeSource` of one environment, which serves every purpose."""

    env: gymnasium.Env
    timeout: float = field(default_factory=step_timeout)

    def play(self, policy: Policy, purpose: Purpose, seeds: Sequence[int], max_steps: int, steps: int) -> list[Episode]:
        return play_episodes(self.env, policy, purpose, seeds, max_steps, steps=steps, timeout=self.timeout)
