"""How a run divides its budget and its delta. Nothing here depends on any episode."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.catalog import find_bound
from twbr_rllib.bounds.interval import GROWTH, Bound
from twbr_rllib.errors import InputError
from twbr_rllib.settings.gate import GateSettings
from twbr_rllib.settings.run import RunSettings

_GUARANTEED_GATE_EPISODES = 50  # with fewer, a fixed-sample bound certifies only gains above a tenth of the range
_BETTING_GATE_EPISODES = 12  # they certify a gain of about a half
_LONGEST_GATE, _QUICK_GATE = 0.4, 0.2  # shares of the budget
_TYPICAL_LOOK_DELTA = 0.001
_PARTS = 21  # of the gates' steps, even with few gates: what the last one keeps back is lost to learning
_DEFAULT_ITERATIONS = 100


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
        quick_gate_episodes=max(gate.episodes, int(_QUICK_GATE * episodes)),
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
