"""How a run divides its budget and its delta. Nothing here depends on any episode."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from twbr_rllib.bounds.catalog import find_bound
from twbr_rllib.bounds.interval import Bound
from twbr_rllib.bounds.looks import GROWTH
from twbr_rllib.errors import InputError
from twbr_rllib.settings.gate import GateSettings
from twbr_rllib.settings.run import RunSettings

_GUARANTEED_GATE_EPISODES = 50  # with fewer, a guaranteed bound certifies only gains above a tenth of the range
_TYPICAL_LOOK_DELTA = 0.001
_PARTS = 21  # of the gates' steps, even with few gates: what the last one keeps back is lost to learning
_DEFAULT_ITERATIONS = 100


@dataclass(frozen=True)
class Plan:
    """Episodes are never cut short, so each is counted at full length until it has been played."""

    bound: Bound
    episode_steps: int
    opening_steps: int  # every prior's first episodes
    collect_steps: int  # in an iteration
    screen_steps: int  # of one truncated rollout
    gate_allowance: int  # the steps of all gates together
    gate_episodes: int  # what one gate is expected to play
    max_gate_episodes: int
    last_gate_episodes: int  # kept back for the end of the run; 0 where no gate is held
    gates_delta: float


def make_plan(settings: RunSettings, episode_steps: int, priors: Collection[str]) -> Plan:
    gate = settings.gate
    bound = find_bound(gate.bound or ("betting" if gate.return_range else "student"))
    opening_steps = len(priors) * settings.prior_choice.episodes * episode_steps
    _check_priors(settings, priors, opening_steps)
    _check_gate(settings, bound)
    allowance = int(gate.share * settings.budget)
    expected = max(_fewest_useful_episodes(gate, bound), allowance // episode_steps // max(gate.count + 1, _PARTS))
    most = gate.max_episodes or math.ceil(GROWTH * expected)
    last = min(most, min(allowance, settings.budget - opening_steps) // episode_steps)
    return Plan(
        bound=bound,
        episode_steps=episode_steps,
        opening_steps=opening_steps,
        collect_steps=settings.collect.steps or max(episode_steps, settings.budget // _DEFAULT_ITERATIONS),
        screen_steps=max(1, int(settings.screen.length * episode_steps)),
        gate_allowance=allowance,
        gate_episodes=min(expected, most),
        max_gate_episodes=most,
        last_gate_episodes=last if gate.enabled and last >= gate.episodes else 0,
        gates_delta=gate.delta * (1 - settings.prior_choice.delta_share) if gate.baseline is None else gate.delta,
    )


def _fewest_useful_episodes(gate: GateSettings, bound: Bound) -> int:
    """A few gates that can pass are worth more than many that cannot."""
    for_failures = math.log(_TYPICAL_LOOK_DELTA) / math.log1p(-gate.max_failure_rate) if gate.max_failure_rate else 0
    return max(gate.episodes, math.ceil(for_failures), _GUARANTEED_GATE_EPISODES if bound.guaranteed else 0)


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
    if bound.guaranteed and gate.return_range is None:
        raise InputError(
            f"The {bound.name} bound needs the lowest and highest return of any episode. Set gate.return_range, or "
            "set gate.bound to student."
        )
    if bound.guaranteed and gate.max_cost is not None and gate.cost_range is None:
        raise InputError(
            f"The {bound.name} bound needs the lowest and highest cost of any episode to certify gate.max_cost. "
            "Set gate.cost_range."
        )
    if gate.baseline is not None and settings.watch.enabled:
        raise InputError("gate.baseline would be wrong after a drift. Remove it, or set watch.enabled to false.")
