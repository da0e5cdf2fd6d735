"""Theorem 7.3: whole runs on the strict counterexample, with each deployed policy's exact value."""

from dataclasses import dataclass
from functools import cache
from statistics import fmean, median
from typing import Any

import numpy as np

from twbr_rllib.bounds.binomial import clopper_pearson
from twbr_rllib.data.collection import collect
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.finite import behaviour_of
from twbr_rllib.linear.beds import Bed
from twbr_rllib.linear.learner import LinearLearner
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.theory.finding import BOUND, COLOURS, DELTA, DISCOUNT, Finding, panels, png_of

EPSILON, EPISODES, OFFLINE_ROWS, BUDGET, LEAK = 0.9, 120, 10_000, 600, 0.4
_OPTIMAL = 0.999  # of the optimal return, which a softmax never quite reaches
_TASK = {
    "env": "twbr/StrictCounterexample-v0",
    "env_config": {"lump_sum": 10, "max_episode_steps": 2},  # 1 / (1 - DISCOUNT), so no value is cut off
    "budget": BUDGET,
    "gate": {"epsilon": EPSILON, "delta": DELTA, "return_range": (0, 9), "max_episodes": EPISODES, "wave": 10},
    "gate.share": 0.5,
    "gate.episodes": 10,
    "collect": {"steps": 40, "episodes": 10},
    "replay": {"threshold": 0.3, "refresh_every": 1},
    "prior_choice.share": 0,
    "linear.exploration": 0,
    "audit.episodes": 0,
}


@dataclass(frozen=True)
class Arm:
    method: str
    gated: bool
    prior_episodes: int
    runs: int
    colour: str


ARMS = {
    "twbr, gated": Arm("twbr_linear", True, 60, 100, COLOURS["twbr"]),
    "naive, gated": Arm("naive_linear", True, 60, 60, COLOURS["other"]),
    "naive, ungated": Arm("naive_linear", False, 60, 20, COLOURS["naive"]),
    "twbr, gated, hasty choice of prior": Arm("twbr_linear", True, 4, 40, COLOURS["online_only"]),
}


@dataclass(frozen=True)
class Trace:
    steps: list[int]
    returns: list[float]  # exact, of the policy deployed from then on
    floor: float  # exact
    by_a_candidate: bool  # the floor was broken by a policy that is not a prior
    gate_episodes: int | None  # of all gates, until an optimal candidate passed

    @property
    def broke_the_floor(self) -> bool:
        return min(self.returns) < self.floor

    @property
    def passed_in_time(self) -> bool:
        return self.gate_episodes is not None and self.gate_episodes <= EPISODES


def traces(arm: Arm, runs: int) -> list[Trace]:
    values = _TASK | {"method": arm.method, "gate.enabled": arm.gated, "prior_choice.episodes": arm.prior_episodes}
    shift = {"shift": {"kind": "leak", "level": LEAK}}
    return [_trace(resolve_run(values | shift | {"seed": seed}), _offline_data()) for seed in range(runs)]


@cache
def _offline_data() -> Transitions:
    settings = resolve_run(_TASK | {"method": "twbr_linear"})
    with make_env(settings) as env:
        return collect(env, [behaviour_of(settings, "medium")], OFFLINE_ROWS, seed=0)


def _trace(settings: RunSettings, data: Transitions) -> Trace:
    with make_env(settings) as env:
        assert isinstance(env.unwrapped, Bed)
        mdp = env.unwrapped.mdp

        def exact(policy: object) -> float:
            assert isinstance(policy, LinearPolicy)
            return mdp.expected_return(policy, DISCOUNT)

        learner = LinearLearner(settings, mdp.features, data, {})
        run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
        priors = {prior.hash: exact(prior) for prior in learner.priors().values()}
        floor, optimal = max(priors.values()) - EPSILON, _OPTIMAL * mdp.optimal_return(DISCOUNT)
        steps, returns, by_a_candidate, gate_episodes = [], [], False, None
        while not run.done:
            run.step()
            steps.append(run.steps)
            returns.append(exact(run.deployed))
            by_a_candidate |= returns[-1] < floor and run.deployed.hash not in priors
            if gate_episodes is None and returns[-1] >= optimal:
                gate_episodes = sum(gate.episodes for gate in run.history.gates)
    return Trace(steps, returns, floor, by_a_candidate, gate_episodes)


def run() -> Finding:
    by_arm = {name: traces(arm, arm.runs) for name, arm in ARMS.items()}
    ours = by_arm["twbr, gated"]
    numbers: dict[str, Any] = {
        "floor": ours[0].floor,
        "broke_the_floor": {name: fmean(trace.broke_the_floor for trace in each) for name, each in by_arm.items()},
        "passed_in_time": fmean(trace.passed_in_time for trace in ours),
        "median_gate_episodes": median(trace.gate_episodes or np.inf for trace in ours),
    }
    passing = (
        f"The floor is {numbers['floor']:.2f}. {numbers['passed_in_time']:.0%} of TWBR's runs pass an optimal "
        f"candidate within {EPISODES} gate episodes; the median is {numbers['median_gate_episodes']:g}."
    )
    return Finding(numbers, [*(_breaks(name, each) for name, each in by_arm.items()), passing], _draw(by_arm))


def _breaks(name: str, runs: list[Trace]) -> str:
    broken = sum(trace.broke_the_floor for trace in runs)
    return (
        f"{name}: {broken} of {len(runs)} runs break the floor (at most "
        f"{clopper_pearson(broken, len(runs), DELTA).upper:.1%}, with 95% confidence), and "
        f"{sum(trace.by_a_candidate for trace in runs)} with a candidate."
    )


def _draw(by_arm: dict[str, list[Trace]]) -> bytes:
    figure, (deployed, lowest) = panels(2)
    margins = np.linspace(-1.5, 1.5, 301)
    for width, (name, each) in zip((4, 2, 2, 1.5), by_arm.items(), strict=True):
        grid = np.arange(max(trace.steps[0] for trace in each), BUDGET + 1)
        curves = [np.take(one.returns, np.searchsorted(one.steps, grid, side="right") - 1) for one in each]
        below = np.mean([min(one.returns) - one.floor < margins for one in each], axis=0)
        deployed.plot(grid, np.mean(curves, axis=0), color=ARMS[name].colour, linewidth=width, label=name)
        lowest.plot(margins, below, color=ARMS[name].colour, linewidth=width)
    deployed.axhline(by_arm["twbr, gated"][0].floor, **BOUND, label="floor")
    deployed.set(xlabel="steps on the target", ylabel="mean deployed return, exact", ylim=(5, 12))
    lowest.plot([-1.5, 0, 0], [DELTA, DELTA, 1], **BOUND, label="bound: δ, below the floor")
    lowest.set(xlabel="return above the floor", ylabel="runs that ever deploy less", ylim=(-0.03, 1.2))
    return png_of(figure, "Theorem 7.3: the gate holds the floor")
