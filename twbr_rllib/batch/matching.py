"""Replaying a log's actions. They show which policy played it and, where that has noise, which episode it is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from twbr_rllib.batch.handout import noise_of
from twbr_rllib.batch.ledger import Ledger, Slot
from twbr_rllib.batch.logs import Log, as_policies_see
from twbr_rllib.batch.replaying import Replayer, inputs_of
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.modes import action_mode

# Shares of half the action range: what another CPU or runtime may change, and the most that rounding may excuse.
LEAST_TOLERANCE, MOST_TOLERANCE = 0.001, 0.1
HEAD = 20  # steps, which are enough to rule out most guesses


class LogMatcher:
    def __init__(self, ledger: Ledger, policies: Mapping[str, StoredPolicy]) -> None:
        self.ledger, self.policies = ledger, policies
        self.planned = {slot.number: (slot, request) for _, slot, request in ledger.planned()}
        self.half_range = np.subtract(ledger.system.action_high, ledger.system.action_low, dtype=np.float32) / 2
        self._replayers: dict[str, Replayer] = {}
        self._noise: dict[int, Array] = {}

    def noise(self, slot: Slot) -> Array:
        if slot.number not in self._noise:
            policy = self.policies[self.planned[slot.number][1].policy_hash]
            self._noise[slot.number] = noise_of(slot, self.ledger.system, policy)
        return self._noise[slot.number]

    def replayer(self, policy_hash: str) -> Replayer:
        if policy_hash not in self._replayers:
            self._replayers[policy_hash] = Replayer.of(self.policies[policy_hash], len(self.half_range))
        return self._replayers[policy_hash]

    def actions(self, policy_hash: str, inputs: Array, noise: Array) -> Array:
        """Shapes: [T, X] as from `inputs_of`, [T or more, A] -> [T, A]."""
        return self.replayer(policy_hash)(inputs, noise).actions


@dataclass(frozen=True)
class LogMatch:
    """Of one log."""

    matcher: LogMatcher
    log: Log

    @cached_property
    def inputs(self) -> Array:
        return inputs_of(as_policies_see(self.log.rows, self.matcher.ledger.settings.history))

    def best_fit(self, numbers: Iterable[int]) -> int | None:
        """The closest of these planned episodes that explains every action. A tie goes to the first."""
        distinct: dict[str | int, int] = {}
        for number in numbers:
            known = self.matcher.planned[number][1].policy_hash
            distinct.setdefault(
                known if action_mode(self.matcher.policies[known]) == "deterministic" else number, number
            )
        # Two policies without noise may start alike, as at an action limit, so the whole episode decides.
        likely = sorted((each for each in distinct.values() if self.head_miss(each) <= MOST_TOLERANCE), key=self._miss)
        return next((number for number in likely if self.first_stray(number) is None), None)

    def head_miss(self, number: int) -> float:
        return self._miss(number, HEAD)

    def miss(self, actions: Array, skipped: int = 0) -> float:
        """The largest difference from the logged actions, from step `skipped` on.

        With a shield it is the mean, since rounding may turn a close decision.
        """
        logged = self.log.rows.actions[skipped : skipped + len(actions)]
        misses = (np.abs(actions - logged) / self.matcher.half_range).max(axis=1)
        return float(misses.mean() if self.matcher.ledger.settings.limits.is_shielded else misses.max())

    def first_stray(self, number: int) -> int | None:
        """The first step whose action is further from that planned episode's than the log's rounding can explain."""
        slot, request = self.matcher.planned[number]
        replayer = self.matcher.replayer(request.policy_hash)
        replay = partial(replayer, noise=self.matcher.noise(slot))
        replayed, half_range = replay(self.inputs), self.matcher.half_range
        misses = np.abs(replayed.actions - self.log.rows.actions) / half_range
        if misses.max() <= LEAST_TOLERANCE:
            return None
        nudges = self._nudges(has_memory=replayer.has_memory)
        slack = self.log.roundings[1] + sum(
            np.abs(replay(self.inputs + one).actions - replayed.actions) for one in nudges
        )
        strays = (misses > np.minimum(LEAST_TOLERANCE + slack / half_range, MOST_TOLERANCE)).any(axis=1)
        if self.matcher.ledger.settings.limits.is_shielded:
            # If all the roundings together can turn the shield's decision, then so can one of them, at their sum.
            for nudge in nudges:
                strays &= replay(self.inputs + len(nudges) / 2 * nudge).takeovers == replayed.takeovers
        return int(strays.argmax()) if strays.any() else None

    def with_corrections(self, number: int) -> Log:
        """With what the prior, the correction and the shield did in each step of that planned episode."""
        slot, request = self.matcher.planned[number]
        _, commands, corrections, takeovers = self.matcher.replayer(request.policy_hash)(
            self.inputs, self.matcher.noise(slot)
        )
        rows = replace(self.log.rows, commands=commands, corrections=corrections, takeovers=takeovers)
        return replace(self.log, rows=rows)

    def _nudges(self, *, has_memory: bool) -> list[Array]:
        """Each moves one input by as much as its rounding can have, in every step. Shapes [T, X]."""
        settings, (of_observations, of_actions) = self.matcher.ledger.settings, self.log.roundings
        past = [of_actions, 2 * of_observations] * (settings.history - 1)
        sizes = np.concatenate([of_observations, *past, *[of_actions] * 2 * bool(settings.residual.enabled)]) / 2
        patterns = [np.ones(len(self.inputs), np.float32)]
        if has_memory:  # a rate of change feels only errors that differ from step to step
            patterns.append(np.resize(np.array([1, -1], np.float32), len(self.inputs)))
        axes = np.eye(len(sizes), self.inputs.shape[1], dtype=np.float32) * sizes[:, None]
        return [sign * np.outer(pattern, axis) for pattern in patterns for axis in axes for sign in (1, -1)]

    def _miss(self, number: int, steps: int | None = None) -> float:
        slot, request = self.matcher.planned[number]
        return self.miss(self.matcher.actions(request.policy_hash, self.inputs[:steps], self.matcher.noise(slot)))
