"""Replaying a log's actions. They show which policy played it and, where that has noise, which episode it is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twbr_rllib.batch.handout import noise_of
from twbr_rllib.batch.ledger import Ledger, Slot
from twbr_rllib.batch.logs import Log, as_policies_see
from twbr_rllib.policies.base import ACTION, NOISE, OBSERVATION
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.imported import session_of
from twbr_rllib.policies.modes import action_mode
from twbr_rllib.policies.onnx_file import onnx_of

# Shares of half the action range: what another CPU or runtime may change, and the most that rounding may excuse.
LEAST_TOLERANCE, MOST_TOLERANCE = 0.001, 0.1
HEAD = 20  # steps, which are enough to rule out most guesses


class LogMatcher:
    def __init__(self, ledger: Ledger, policies: Mapping[str, StoredPolicy]) -> None:
        self.ledger, self.policies = ledger, policies
        self.planned = {slot.number: (slot, request) for _, slot, request in ledger.planned()}
        self.half_range = np.subtract(ledger.system.action_high, ledger.system.action_low, dtype=np.float32) / 2
        self._graphs: dict[str, bytes] = {}
        self._noise: dict[int, Array] = {}

    def noise(self, slot: Slot) -> Array:
        if slot.number not in self._noise:
            self._noise[slot.number] = noise_of(slot, self.ledger.system)
        return self._noise[slot.number]

    def actions(self, policy_hash: str, observations: Array, noise: Array) -> Array:
        """By the very graph that was handed out. Shapes: [T, O], [T or more, A] -> [T, A]."""
        if policy_hash not in self._graphs:
            self._graphs[policy_hash] = onnx_of(self.policies[policy_hash])
        session, given = session_of(self._graphs[policy_hash]), {OBSERVATION: observations, NOISE: noise}
        ports, steps = session.get_inputs(), len(observations)
        batch = 1 if ports[0].shape[0] == 1 else steps
        feeds = ({port.name: given[port.name][at : at + batch] for port in ports} for at in range(0, steps, batch))
        return np.concatenate([session.run([ACTION], feed)[0] for feed in feeds])


@dataclass(frozen=True)
class LogMatch:
    """Of one log."""

    replayer: LogMatcher
    log: Log

    @cached_property
    def observations(self) -> Array:
        return as_policies_see(self.log.rows, self.replayer.ledger.settings.history).observations

    def best_fit(self, numbers: Iterable[int]) -> int | None:
        """The closest of these planned episodes that explains every action. A tie goes to the first."""
        distinct: dict[str | int, int] = {}
        for number in numbers:
            known = self.replayer.planned[number][1].policy_hash
            distinct.setdefault(
                known if action_mode(self.replayer.policies[known]) == "deterministic" else number, number
            )
        # Two policies without noise may start alike, as at an action limit, so the whole episode decides.
        likely = sorted((each for each in distinct.values() if self.head_miss(each) <= MOST_TOLERANCE), key=self._miss)
        return next((number for number in likely if self.first_stray(number) is None), None)

    def head_miss(self, number: int) -> float:
        return self._miss(number, HEAD)

    def miss(self, actions: Array, skipped: int = 0) -> float:
        """The largest difference from the logged actions, from step `skipped` on."""
        logged = self.log.rows.actions[skipped : skipped + len(actions)]
        return float((np.abs(actions - logged) / self.replayer.half_range).max())

    def first_stray(self, number: int) -> int | None:
        """The first step whose action is further from that planned episode's than the log's rounding can explain."""
        replayer, (slot, request) = self.replayer, self.replayer.planned[number]

        def actions(observations: Array) -> Array:
            return replayer.actions(request.policy_hash, observations, replayer.noise(slot))

        replayed, (of_observations, of_actions) = actions(self.observations), self.log.roundings
        misses = np.abs(replayed - self.log.rows.actions) / replayer.half_range
        if misses.max() <= LEAST_TOLERANCE:
            return None
        past = [of_actions, 2 * of_observations] * (replayer.ledger.settings.history - 1)
        nudges = np.diag(np.concatenate([of_observations, *past]) / 2)
        slack = of_actions + sum(
            np.abs(actions(self.observations + sign * nudge) - replayed) for nudge in nudges for sign in (1, -1)
        )
        strays = (misses > np.minimum(LEAST_TOLERANCE + slack / replayer.half_range, MOST_TOLERANCE)).any(axis=1)
        return int(strays.argmax()) if strays.any() else None

    def _miss(self, number: int, steps: int | None = None) -> float:
        replayer, (slot, request) = self.replayer, self.replayer.planned[number]
        return self.miss(replayer.actions(request.policy_hash, self.observations[:steps], replayer.noise(slot)))
