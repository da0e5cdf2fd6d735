"""When gates are held, and the episodes and the delta that each may spend."""

from twbr_rllib.bounds.looks import harmonic_share
from twbr_rllib.control.plan import Plan
from twbr_rllib.settings.run import RunSettings

_QUICK_PASSES = 2


class Calendar:
    """Spreads gates over the run, and keeps room for a last one at its end, so that all learning can be deployed."""

    def __init__(self, settings: RunSettings, plan: Plan) -> None:
        self.closed = plan.last_gate_episodes == 0
        self.delta_spent = 0.0
        self._settings, self._plan = settings, plan
        self._reserve = plan.last_gate_episodes * plan.episode_steps
        self._screening = settings.screen.episodes * plan.screen_steps if settings.screen.kind == "rollouts" else 0
        self._held = 0
        self._quick_passes = 0  # in a row, each at its gate's first look
        self._steps_spent = 0
        self._waiting_since: int | None = None  # None: the next gate is due at once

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
        return min(affordable + 1, self._settings.gate.count - self._held)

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
        most = self._settings.gate.max_episodes or int(self._plan.max_gate_episodes * full_length / mean_length)
        return min(most, 1 + int((room - full_length) // mean_length))

    def next_delta(self, gates_left: int) -> float:
        """It depends only on the past, and all of them sum to at most the gates' delta."""
        if self._settings.gate.spending == "harmonic":
            return self._plan.gates_delta * harmonic_share(self._held + 1)
        return (self._plan.gates_delta - self.delta_spent) / gates_left

    def spend_delta(self, delta: float) -> None:
        self._held += 1
        self.delta_spent += delta

    def review(self, *, passed: bool, episodes: int, steps: int) -> None:
        """While candidates pass at the first look, the last gate keeps room for that look alone."""
        first_look, plan = self._settings.gate.episodes, self._plan
        self._quick_passes = self._quick_passes + 1 if passed and episodes <= first_look else 0
        wanted = first_look if self._quick_passes >= _QUICK_PASSES else plan.last_gate_episodes
        affordable = min(plan.gate_allowance - self._steps_spent, self._settings.budget - steps)
        self._reserve = min(wanted * plan.episode_steps, max(self._reserve, affordable))

    def spend_steps(self, steps: int) -> None:
        self._steps_spent += steps

    def wait_from(self, steps: int | None) -> None:
        self._waiting_since = steps

    def _spare_steps(self, steps: int) -> int:
        return min(self._plan.gate_allowance - self._steps_spent - self._reserve, self.limit - steps)

    def _gate_steps(self, episode_length: float) -> float:
        return self._plan.gate_episodes * episode_length + self._screening
