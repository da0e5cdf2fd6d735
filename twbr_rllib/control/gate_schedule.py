"""When gates are held, and the episodes and the delta that each may spend."""

import math

from twbr_rllib.bounds.interval import harmonic_share
from twbr_rllib.control.plan import BudgetPlan
from twbr_rllib.settings.run import RunSettings

_MARGIN = 1.25
_TREND_EPISODES = 6


def with_margin(episodes: float) -> float:
    """From the episodes that pass a candidate half the time to a whole number that mostly does."""
    return math.ceil(_MARGIN * episodes) + 1 if math.isfinite(episodes) else episodes


class GateSchedule:
    """Spreads gates over the run, and keeps room for a last one at its end, so that all learning can be deployed."""

    def __init__(self, settings: RunSettings, plan: BudgetPlan) -> None:
        self.closed = plan.last_gate_episodes == 0
        self.delta_spent = 0.0
        self._settings, self._plan = settings, plan
        self._reserve = min(plan.last_gate_episodes, plan.max_gate_episodes) * plan.episode_steps
        self._screening = settings.screen.episodes * plan.screen_steps if settings.screen.kind == "rollouts" else 0
        self._held = 0
        self._gate_episodes: float = plan.gate_episodes  # what a gate before the last is expected to play
        self._needs: list[tuple[int, float]] = []  # after so many of the run's episodes, what the last gate would take
        self._steps_spent = 0
        self._waiting_since: int | None = None  # None: the next gate is due at once

    @property
    def held(self) -> int:
        """The gates that have spent delta."""
        return self._held

    @property
    def limit(self) -> int:
        """The steps up to which anything but the last gate may play."""
        return self._settings.budget - (0 if self.closed else self._reserve)

    def is_last(self, steps: int) -> bool:
        return not self.closed and self.limit - steps < self._plan.episode_steps

    def is_due(self, steps: int, mean_length: float, frequency: float) -> bool:
        if self.is_last(steps):
            return True
        if self.closed or self.gates_left(steps, mean_length) == 1:
            return False
        since = self._waiting_since
        if since is None:
            return True
        gates = self.gates_left(since, mean_length)
        free_steps = self.limit - since - (gates - 1) * self._gate_steps(mean_length)
        return steps - since >= free_steps / gates / frequency

    def gates_left(self, steps: int, mean_length: float) -> int:
        """The last gate, and as many before it as there is room for."""
        surplus = self._spare_steps(steps) - self._gate_steps(self._plan.episode_steps)
        affordable = 0 if surplus < 0 else 1 + int(surplus // self._gate_steps(mean_length))
        return min(affordable + 1, max(self._settings.gate.most_gates - self._held, 1))

    def room(self, steps: int) -> float:
        """The steps that a gate may play if it opens now."""
        if self.is_last(steps):
            return min(self._plan.gate_allowance - self._steps_spent, self._settings.budget - steps)
        return self._spare_steps(steps) - self._screening

    def max_episodes(self, steps: int, mean_length: float) -> int:
        """Where episodes end early, the same steps pay for more of them. Each must have room to run its full length."""
        full_length, room = self._plan.episode_steps, self.room(steps)
        certain = int(room // full_length)
        if certain < self._settings.gate.episodes:
            return certain
        planned = self._plan.last_gate_episodes if self.is_last(steps) else self._plan.max_gate_episodes
        most = self._settings.gate.max_episodes or int(planned * full_length / mean_length)
        return min(most, 1 + int((room - full_length) // mean_length))

    def next_delta(self, gates_left: int) -> float:
        """It depends only on the past, and all of them sum to at most the gates' delta."""
        if self._settings.gate.spending == "harmonic":
            return self._plan.gates_delta * harmonic_share(self._held + 1)
        return (self._plan.gates_delta - self.delta_spent) / gates_left

    def spend_delta(self, delta: float) -> None:
        self._held += 1
        self.delta_spent += delta

    def refund(self, delta: float) -> None:
        self._held -= 1
        self.delta_spent -= delta

    def expect(self, needed: float, steps: int, episodes: int) -> None:
        """Keeps the room that the last gate would need for today's candidate, and leaves the rest to learning."""
        plan, gate = self._plan, self._settings.gate
        self._needs = [(then, need) for then, need in self._needs if episodes - then <= _TREND_EPISODES]
        is_improving = any(need - needed > _TREND_EPISODES for _, need in self._needs)
        self._needs.append((episodes, needed))
        affordable = min(plan.gate_allowance - self._steps_spent, self._settings.budget - steps) // plan.episode_steps
        # The candidate still has updates to come, so a gate that is a little short may well do.
        if needed > _MARGIN * min(affordable, plan.last_gate_episodes):
            # Trials will tell when that changes. Without them, the next candidate may be far better than the last.
            wanted: float = gate.episodes if gate.trials else plan.gate_episodes
            self._gate_episodes = plan.gate_episodes
        else:
            # While each episode of learning saves one of testing, a long gate is put off.
            wanted = min(with_margin(needed), plan.quick_gate_episodes if is_improving else math.inf)
            self._gate_episodes = min(with_margin(needed), plan.max_gate_episodes)
        self._reserve = int(min(wanted, plan.last_gate_episodes, max(affordable, gate.episodes))) * plan.episode_steps

    def spend_steps(self, steps: int) -> None:
        self._steps_spent += steps

    def wait_from(self, steps: int | None) -> None:
        self._waiting_since = steps

    def _spare_steps(self, steps: int) -> int:
        return min(self._plan.gate_allowance - self._steps_spent - self._reserve, self.limit - steps)

    def _gate_steps(self, episode_length: float) -> float:
        return self._gate_episodes * episode_length + self._screening
