"""What a run's gate will be able to certify, known before any episode is played."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from twbr_rllib.bounds.betting import values_needed
from twbr_rllib.bounds.interval import Bound, harmonic_share, look_after, look_sizes
from twbr_rllib.control.account import DEFAULT_MAX_FAILURES, default_losses
from twbr_rllib.control.budget import BudgetPlan, GateSchedule, make_plan
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.control.priors import UPPER_SHARE, priors_delta
from twbr_rllib.errors import InputError
from twbr_rllib.settings.gate import lowered
from twbr_rllib.settings.run import RunSettings

_ASSUMED_SPREAD = 0.05  # the standard deviation of returns, as a share of their range
_GAINS = (4.0, 2.0, 1.0)  # in standard deviations
_SHARES = (1.0, 0.5, 0.2)  # of the prior's absolute return
_MOST_EPISODES = 5000


@dataclass(frozen=True)
class Forecast:
    """Gains are over the bar, in standard deviations of the return, for a candidate that passes about half the time."""

    settings: RunSettings
    plan: BudgetPlan
    gates: int
    gate_delta: float  # the first gate's

    def certifiable_gain(self, episodes: int) -> float:
        """The distance from the mean down to the lower bound, in a gate that may play this many episodes."""
        gate, bound = self.settings.gate, self.plan.bound
        delta = self.gate_delta if bound.anytime else self.gate_delta / len(look_sizes(gate.episodes, episodes))
        return half_width(bound, episodes, delta)

    @property
    def bar_excess(self) -> float:
        """How far the best prior's upper bound lies above its mean, after its first episodes."""
        delta = priors_delta(self.settings, opening=1) * UPPER_SHARE
        delta *= 1 if self.plan.bound.anytime else harmonic_share(1)
        return half_width(self.plan.bound, self.settings.prior_choice.episodes, delta)

    def episodes_needed(self, gain: float) -> int | None:
        """None past the most that any gate would sensibly play."""
        too_few, enough = self.settings.gate.episodes - 1, self.settings.gate.episodes
        while self.certifiable_gain(enough) > gain:
            if enough > _MOST_EPISODES:
                return None
            too_few, enough = enough, look_after(enough, None)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if self.certifiable_gain(middle) <= gain else (middle, enough)
        return enough

    def describe(self) -> str:
        gate, plan = self.settings.gate, self.plan
        opening = f"The priors' first episodes take up to {plan.opening_steps:,} of {self.settings.budget:,} steps."
        if not gate.enabled:
            return f"{opening} There is no gate: every candidate is deployed."
        if not self.settings.learner.update_ratio:
            return f"{opening} Nothing is learned, so the prior stays deployed."
        kind = "guaranteed" if plan.bound.guaranteed else "approximate, so it certifies nothing"
        return (
            f"{opening} There is room for {self.gates} gate{'s' * (self.gates > 1)} of {gate.episodes} to "
            f"{plan.last_gate_episodes} episodes. The {plan.bound.name} bound is {kind}, and the first gate's delta is "
            f"{self.gate_delta:.2g}. {self._describe_gains()} {self._describe_risk()}"
        )

    def _describe_risk(self) -> str:
        gate = self.settings.gate
        waves = max(gate.wave, self.settings.collect.episodes)
        allowance = f"{default_losses(waves)} total losses" if gate.allowance is None else f"{gate.allowance:g}"
        unless = "" if self.settings.limits.observations else ", unless the prior often fails too"
        failures = gate.max_failures or f"{DEFAULT_MAX_FAILURES}{unless}"
        return f"Candidates may lose {allowance} beyond what the run earns, and their failures may number {failures}."

    def _describe_relative_gains(self) -> str:
        """A total loss lies a whole return below the prior, on either sign."""
        gate = self.settings.gate
        bar = lowered(1.0, gate.epsilon) if isinstance(gate.epsilon, str) else 1.0
        needs = [values_needed(np.empty(0), np.array([1 + gain]), bar, self.plan.gates_delta) for gain in _SHARES]
        listed = ", ".join(
            f"{gain:.0%} needs {max(need, gate.episodes):g}" for gain, need in zip(_SHARES, needs, strict=True)
        )
        return f"In episodes of an only gate, with steady returns, a gain over the prior of {listed}."

    def _describe_gains(self) -> str:
        gate, most = self.settings.gate, self.plan.last_gate_episodes
        if self.plan.is_bar_measured:
            return self._describe_relative_gains()
        if self.plan.bound.guaranteed and gate.return_range:
            scale, unit = _ASSUMED_SPREAD * (gate.return_range[1] - gate.return_range[0]), ""
            premise = f"If returns lie mid-range with a standard deviation of {scale:g}"
        else:
            scale, unit, premise = 1.0, " sd", "In standard deviations (sd) of the return"

        def amount(deviations: float) -> str:
            return f"{float(f'{deviations * scale:.3g}'):g}{unit}"

        needs = ", ".join(f"{amount(gain)} needs {self.episodes_needed(gain) or 'too many'}" for gain in _GAINS)
        bar = f" The bar starts {amount(self.bar_excess)} above the floor." if gate.baseline is None else ""
        gain = amount(self.certifiable_gain(most))
        return f"{premise}, {most} episodes certify a gain of {gain} over the bar; {needs}.{bar}"


def half_width(bound: Bound, episodes: int, delta: float, spread: float = _ASSUMED_SPREAD) -> float:
    """In standard deviations, for a typical normal sample in the middle of the range, of which `spread` is a share."""
    typical = np.random.default_rng(0).permutation(ndtri((np.arange(episodes) + 0.5) / episodes))
    sample = 0.5 + spread * typical / typical.std(ddof=1)
    return (0.5 - bound.lower(sample, delta, (0, 1))) / spread


def forecast(settings: RunSettings, max_episode_steps: int) -> Forecast:
    """Raises InputError for settings that cannot work at all. Episodes are assumed to run to their full length."""
    if name := next((name for name, prior in settings.priors.items() if prior.external), None):
        raise InputError(
            f"The prior `{name}` is external, so twbr cannot play it. Give it a `policy` or a `path`, or run its "
            "episodes yourself with `twbr batch`."
        )
    plan = make_plan(settings, max_episode_steps, settings.priors)
    require_a_chance(settings, plan)
    gate_schedule = GateSchedule(settings, plan)
    gates = 0 if gate_schedule.closed else gate_schedule.gates_left(plan.opening_steps, max_episode_steps)
    return Forecast(settings, plan, gates, gate_schedule.next_delta(max(1, gates)))


def require_a_chance(settings: RunSettings, plan: BudgetPlan) -> None:
    """Refuses a gate that can never pass, whatever the priors turn out to be worth."""
    gate = settings.gate
    if not gate.enabled or not settings.learner.update_ratio:
        return
    if plan.last_gate_episodes == 0:
        reason = (
            f"its {gate.episodes} episodes may take {gate.episodes * plan.episode_steps:,} steps, and there is no room "
            "for them. Raise budget or gate.share, or lower gate.episodes"
        )
    elif settings.learner.critic_warmup >= math.floor(settings.budget * settings.learner.update_ratio):
        reason = "every update goes to the critics' warm-up. Raise budget, or lower learner.critic_warmup"
    else:
        lowest = gate.return_range[0] if gate.return_range else 0.0
        bar = lowered(lowest if gate.baseline is None else gate.baseline, gate.epsilon)
        declared = lowest if gate.return_range and gate.failure_return is None else gate.failure_return
        worst = min(bar, lowest) if declared is None else declared
        bar = bar if gate.baseline is not None else max(bar, worst)
        terms = Terms(bar, bar, GateSchedule(settings, plan).next_delta(1), plan.last_gate_episodes, worst)
        reason = Gate(gate, plan.bound, terms).obstacle() or ""
    if reason:
        raise InputError(f"The gate can never pass: {reason}.")
