"""How a run divides its budget and its delta: the plan, fixed before any episode, and the schedule of its gates."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.catalog import find_bound
from twbr_rllib.bounds.interval import GROWTH, Bound, harmonic_share
from twbr_rllib.errors import InputError
from twbr_rllib.settings.gate import GateSettings
from twbr_rllib.settings.run import RunSettings

_GUARANTEED_GATE_EPISODES = 50  # with fewer, a fixed-sample bound certifies only gains above a tenth of the range
_BETTING_GATE_EPISODES = 12  # they certify a gain of about a half
_DOUBLING_EPISODES = 5  # they certify twice the prior's return
_LONGEST_GATE, _QUICK_GATE = 0.4, 0.2  # shares of the budget
_TYPICAL_LOOK_DELTA = 0.001
_PARTS = 21  # of the gates' steps, even with few gates: what the last one keeps back is lost to learning
_DEFAULT_ITERATIONS = 100
_MARGIN = 1.25
_TREND_EPISODES = 6


@dataclass(frozen=True)
class BudgetPlan:
    """Episodes are never cut short, so each is counted at full length until it has been played."""

    bound: Bound
    episode_steps: int
    opening_steps: int  # every prior's first episodes
    collect_steps: int  # in an iteration
    screen_steps: int  # of one truncated rollout
    gate_allowance: int  # the steps of all gates together
    gate_episodes: int  # what one gate is expected to play
    max_gate_episodes: int  # of one before the last
    quick_gate_episodes: int  # a gate of no more takes little from learning
    last_gate_episodes: int  # the most that is kept back for the end of the run; 0 where no gate is held
    gates_delta: float
    is_bar_measured: bool  # it rests on the priors' measured returns, since nothing bounds them from above


def make_plan(settings: RunSettings, episode_steps: int, priors: Collection[str]) -> BudgetPlan:
    gate = settings.gate
    bound = find_bound(gate.bound) if gate.bound else BETTING
    opening_steps = len(priors) * settings.prior_choice.episodes * episode_steps
    _check_priors(settings, priors, opening_steps)
    _check_gate(settings, bound)
    allowance = int(gate.share * settings.budget)
    expected = max(_fewest_useful_episodes(gate, bound), allowance // episode_steps // max(gate.most_gates + 1, _PARTS))
    most = gate.max_episodes or math.ceil(GROWTH * expected)
    episodes = settings.budget // episode_steps
    longest = gate.max_episodes or (max(most, int(_LONGEST_GATE * episodes)) if bound is BETTING else most)
    last = min(longest, min(allowance, settings.budget - opening_steps) // episode_steps)
    is_bar_measured = bound.guaranteed and gate.return_range is None
    priors_pay = gate.baseline is None and not is_bar_measured
    return BudgetPlan(
        bound=bound,
        episode_steps=episode_steps,
        opening_steps=opening_steps,
        collect_steps=settings.collect.steps or max(episode_steps, settings.budget // _DEFAULT_ITERATIONS),
        screen_steps=max(1, int(settings.screen.length * episode_steps)),
        gate_allowance=allowance,
        gate_episodes=min(expected, most),
        max_gate_episodes=most,
        quick_gate_episodes=max(gate.episodes, _DOUBLING_EPISODES, int(_QUICK_GATE * episodes)),
        last_gate_episodes=last if gate.enabled and last >= gate.episodes else 0,
        gates_delta=gate.delta * (1 - settings.prior_choice.delta_share) if priors_pay else gate.delta,
        is_bar_measured=is_bar_measured,
    )


def _fewest_useful_episodes(gate: GateSettings, bound: Bound) -> int:
    """A few gates that can pass are worth more than many that cannot."""
    for_failures = math.log(_TYPICAL_LOOK_DELTA) / math.log1p(-gate.max_failure_rate) if gate.max_failure_rate else 0
    for_returns = _BETTING_GATE_EPISODES if bound is BETTING else _GUARANTEED_GATE_EPISODES * bound.guaranteed
    return max(gate.episodes, math.ceil(for_failures), for_returns)


def _check_priors(settings: RunSettings, priors: Collection[str], opening_steps: int) -> None:
    choice = settings.prior_choice
    if opening_steps >= settings.budget:
        raise InputError(
            f"A budget of {settings.budget:,} steps leaves nothing after the priors' first episodes, which may take "
            f"{opening_steps:,} ({choice.episodes} of each prior). Raise budget, or lower prior_choice.episodes."
        )
    if choice.fixed is not None and choice.fixed not in priors:
        raise InputError(f"prior_choice.fixed names no prior: {choice.fixed!r}. Choose from {', '.join(priors)}.")
    if choice.fixed is not None and choice.blend != "none":
        raise InputError("prior_choice.fixed anchors to one prior, and prior_choice.blend to all. Remove one of them.")


def _check_gate(settings: RunSettings, bound: Bound) -> None:
    gate = settings.gate
    needs_ranges = bound.guaranteed and bound.needs_upper_end
    if needs_ranges and gate.return_range is None:
        raise InputError(
            f"The {bound.name} bound needs the lowest and highest return of any episode. Set gate.return_range, or "
            "remove gate.bound."
        )
    if needs_ranges and gate.max_cost is not None and gate.cost_range is None:
        raise InputError(
            f"The {bound.name} bound needs the lowest and highest cost of any episode to certify gate.max_cost. "
            "Set gate.cost_range."
        )
    if gate.failure_return is not None and gate.return_range and gate.failure_return >= gate.return_range[1]:
        raise InputError("gate.failure_return is not below the top of gate.return_range. Lower it, or remove it.")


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
            hopeful = plan.quick_gate_episodes if is_improving and math.isfinite(needed) else gate.episodes
            wanted: float = hopeful if gate.trials else plan.gate_episodes
            self._gate_episodes = plan.gate_episodes
        else:
            # While each episode of learning saves one of testing, a long gate is put off.
            enough = max(with_margin(needed), gate.episodes)
            wanted = min(enough, plan.quick_gate_episodes if is_improving else math.inf)
            self._gate_episodes = min(enough, plan.max_gate_episodes)
        self._reserve = int(min(wanted, plan.last_gate_episodes, max(affordable, gate.episodes))) * plan.episode_steps

    def spend_steps(self, steps: int) -> None:
        self._steps_spent += steps

    def wait_from(self, steps: int | None) -> None:
        self._waiting_since = steps

    def _spare_steps(self, steps: int) -> int:
        return min(self._plan.gate_allowance - self._steps_spent - self._reserve, self.limit - steps)

    def _gate_steps(self, episode_length: float) -> float:
        return self._gate_episodes * episode_length + self._screening
