"""Measures the error rates in docs/gate-evidence.md, by running the real loop on simulated returns.

python benchmarks/gate_error_rates.py [--runs 1000] [STUDY ...]
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.bounds.catalog import BOUNDS
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.control.watch import Watch
from twbr_rllib.loop.run import Run
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.episodes import Episode, Purpose
from twbr_rllib.records.messages import Hyperparameters, Losses, Overlap
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.gate import GateSettings
from twbr_rllib.settings.run import RunSettings

Returns = Callable[[np.random.Generator, int], NDArray[np.float64]]
Kind = Callable[[float], Returns]  # from the mean

# Returns are given as heights above a total loss. Rewards start from 0, and costs from twice the prior's.
DELTA = 0.05
PRIOR, FLOOR = 1.0, 0.9
JUST_BELOW = FLOOR - 0.001
TOTAL_LOSS = {"rewards": 0.0, "costs": -2 * PRIOR}
LOTTERY_CHANCES = (0.0, 0.03, 0.1, 0.35, 0.5, 0.7, 0.8, 0.9)


def normal(mean: float, spread: float = 0.1) -> Returns:
    return lambda rng, count: rng.normal(mean, spread, count)


def skewed(mean: float) -> Returns:
    """A long tail of poor episodes, as in locomotion. The standard deviation is 0.087."""
    return lambda rng, count: mean + 1 / 12 - rng.beta(0.75, 8.25, count)


def falls(mean: float, chance: float = 0.1, spread: float = 0.03) -> Returns:
    """A fall is a total loss. Nothing marks it as a failure, which would end the gate."""
    return lambda rng, count: rng.normal(mean / (1 - chance), spread, count) * (rng.random(count) >= chance)


def coin(mean: float) -> Returns:
    return lambda rng, count: (rng.random(count) < mean).astype(float)


KINDS: dict[str, Kind] = {"normal": normal, "skewed": skewed} | {
    f"{chance:.0%} falls": partial(falls, chance=chance) for chance in (0.02, 0.1, 0.5)
}


def outcomes(returns: Returns, rng: np.random.Generator, count: int) -> list[Outcome]:
    return [Outcome(value, length=1) for value in returns(rng, count).tolist()]


def run_settings(budget: int, **sections: Any) -> RunSettings:
    """Episodes are one step long, so the budget counts episodes, and the learner's warm-ups would outlast it."""
    learning = {"learner": {"critic_warmup": 0}, "replay": {"ramp_steps": 0}}
    return RunSettings(env="simulated", budget=budget, **learning | sections)


@dataclass(frozen=True)
class World:
    """`in_trials` is how candidates look before their gates. A flattering look gets them every gate there is."""

    in_gates: Returns
    in_trials: Returns
    prior_spread: float = 0.1
    total_loss: float = 0.0


class Simulation:
    """A run's learner and its target in one. It learns nothing, and each episode is a single draw."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self._world, self._rng, self._candidates = world, rng, itertools.count()

    def priors(self) -> dict[str, Policy]:
        return {"prior": Named("prior")}

    def candidate(self) -> Policy:
        return Named(f"candidate {next(self._candidates)}")

    def reweigh(self, hyperparameters: Hyperparameters) -> Overlap:
        return Overlap(0.0)

    def learn(self, updates: int, hyperparameters: Hyperparameters) -> Losses:
        return Losses()

    def ignore(self, *arguments: Any, **keywords: Any) -> None: ...

    observe = restart_from = forget_target = ignore

    def play(self, policy: Policy, purpose: Purpose, seeds: Sequence[int], max_steps: int, steps: int) -> list[Episode]:
        world, nothing, ends = self._world, np.zeros((1, 1), np.float32), np.ones(1, bool)
        by_purpose = {Purpose.GATE: world.in_gates, Purpose.TRIAL: world.in_trials}
        returns = by_purpose.get(purpose, normal(PRIOR, world.prior_spread))(self._rng, len(seeds)) + world.total_loss
        return [
            Episode(seed, policy.hash, Transitions(nothing, nothing, reward, nothing, ~ends, ends))
            for seed, reward in zip(seeds, returns[:, None], strict=True)
        ]


class Named(NamedTuple):
    hash: str


def first_pass(settings: RunSettings, world: World, rng: np.random.Generator) -> GateRow | None:
    """One whole run, which ends early if a candidate is deployed."""
    simulation = Simulation(world, rng)
    run = Run(settings, 1, simulation, simulation)
    while not run.done and run.deployed.hash == "prior":
        run.step()
    return run.controller.certifier.pass_of(run.deployed.hash)


def error_rate(
    kind: Kind,
    runs: int,
    sign: str = "rewards",
    prior_spread: float = 0.1,
    budget: int = 50,
    seed: int = 0,
    **gate: Any,
) -> float:
    """The share of runs that deploy a candidate, each of which is just below the true floor."""
    world = World(kind(JUST_BELOW), normal(1.7 * PRIOR), prior_spread, TOTAL_LOSS[sign])
    settings, rng = run_settings(budget, gate=gate), np.random.default_rng(seed)
    return fmean(first_pass(settings, world, rng) is not None for _ in range(runs))


def hardest_error_rate(runs: int, **world: Any) -> tuple[float, float]:
    """Of the lottery between a total loss and one high return that errs most on other seeds; and its chance of loss.

    Against a known mean, such lotteries are what comes closest to Ville's inequality.
    """
    lotteries = {chance: partial(falls, chance=chance, spread=0) for chance in LOTTERY_CHANCES}
    chance = max(lotteries, key=lambda each: error_rate(lotteries[each], runs // 4, seed=1, **world))
    return error_rate(lotteries[chance], runs, **world), chance


def episodes_to_pass(ratio: float, spread: float, runs: int, sign: str = "rewards") -> float:
    """The median, in whole default runs of 100 episodes. The candidate's height is `ratio` (G) times the bar's, and its
    standard deviation `spread` times its height. A run with no pass counts as infinite."""
    candidate = normal(ratio * FLOOR, spread * ratio * FLOOR)
    world, rng = World(candidate, candidate, 0.0, TOTAL_LOSS[sign]), np.random.default_rng(0)
    passes = (first_pass(run_settings(100), world, rng) for _ in range(runs))
    return median(row.episodes if row else math.inf for row in passes)


def coin_rate(runs: int, *, spending: bool) -> float:
    """20 gates of 100 episodes against a known bar. Without spending, each has the whole delta."""
    terms, rng = Terms(0.5, -1.0, DELTA / 20 if spending else DELTA, 100, 0.0), np.random.default_rng(0)
    verdicts = partial(gate_verdicts, "betting", coin(0.499), 20, terms, rng, episodes=100, wave=100)
    return fmean(Verdict.PASS in verdicts() for _ in range(runs))


def gate_verdicts(
    bound: str, candidate: Returns, gates: int, terms: Terms, rng: np.random.Generator, **settings: Any
) -> Iterator[Verdict]:
    for _ in range(gates):
        gate = Gate(GateSettings(**settings), BOUNDS[bound], terms)
        while gate.verdict is None:
            gate.add(outcomes(candidate, rng, gate.next_wave))
        yield gate.verdict


def rejection_rate(deviations: float, within: int, runs: int, wave: int = 1) -> float:
    """The bar is out of reach and the first look is late, so that only a rejection can end the gate early."""
    candidate, terms = normal(FLOOR + 0.1 * deviations), Terms(100.0, FLOOR, DELTA, within, 0.0)
    verdicts = gate_verdicts("student", candidate, runs, terms, np.random.default_rng(0), episodes=within, wave=wave)
    return fmean(verdict is Verdict.HARMFUL for verdict in verdicts)


def prior_choice(spread_over_margin: float, runs: int, rivals: int = 1) -> tuple[float, float]:
    """The error rate, and the mean episodes of each prior, where the best leads all others by exactly the margin."""
    settings, rng = run_settings(10**6, prior_choice={"margin": 1}), np.random.default_rng(0)
    priors = {str(number): normal(number == rivals, spread_over_margin) for number in range(rivals + 1)}
    errors = episodes = 0
    for _ in range(runs):
        choice = PriorChoice(settings, BOUNDS["student"], priors, DELTA)
        for name, record in choice.records.items():
            record.add(outcomes(priors[name], rng, record.episodes_to_next_look))
        while not choice.is_settled_on(choice.leader) and (wanted := choice.most_wanted()):
            choice.records[wanted].add(outcomes(priors[wanted], rng, choice.records[wanted].episodes_to_next_look))
        errors += choice.choose(None) != str(rivals)
        episodes += sum(len(record.outcomes) for record in choice.records.values())
    return errors / runs, episodes / runs / len(priors)


def first_alarm(watch: Watch, policy: str, returns: NDArray[np.float64], every: int = 1) -> float:
    for start in range(0, len(returns), every):
        watch.add(policy, returns[start : start + every].tolist())
        if watch.sees_a_change(policy):
            return start + every
    return math.inf


def false_alarm_rate(returns: Returns, runs: int) -> float:
    """Three policies of 40 episodes, tested after every fourth."""
    rng = np.random.default_rng(0)

    def alarms(watch: Watch) -> bool:
        return any(first_alarm(watch, policy, returns(rng, 40), every=4) < math.inf for policy in "abc")

    return fmean(alarms(Watch(DELTA, seed)) for seed in range(runs))


def alarm_delay(history: int, deviations: float, runs: int) -> float:
    """The median episodes from a fall in the mean to the alarm, up to 40."""
    rng = np.random.default_rng(0)

    def delay(watch: Watch) -> float:
        watch.add("a", rng.normal(0, 1, history).tolist())
        return first_alarm(watch, "a", rng.normal(-deviations, 1, 40))

    return median(delay(Watch(DELTA, seed)) for seed in range(runs))


def _rates(runs: int, **world: Any) -> str:
    rates = [f"{name} {error_rate(kind, runs, **world):.1%}" for name, kind in KINDS.items()]
    return ", ".join([*rates, "hardest {:.1%} (loses {:.0%})".format(*hardest_error_rate(runs, **world))])


def study_defaults(runs: int) -> Iterator[str]:
    for sign in TOTAL_LOSS:
        yield f"{sign}: {_rates(runs, sign=sign)}"


def study_hard_priors(runs: int) -> Iterator[str]:
    """A steady prior leaves no slack in the bar. A noisy one may be measured too low, which a long run exploits."""
    for spread, budget in ((0.0, 50), (0.25, 50), (0.25, 200)):
        rate, chance = hardest_error_rate(runs, prior_spread=spread, budget=budget)
        yield f"prior's sd {spread:.0%}, {budget} episodes: hardest {rate:.1%} (loses {chance:.0%})"


def study_approximate(runs: int) -> Iterator[str]:
    for bound in ("student", "bootstrap"):
        yield f"{bound}: {_rates(runs, bound=bound)}"


def study_spending(runs: int) -> Iterator[str]:
    yield f"with spending {coin_rate(runs, spending=True):.2%}, without {coin_rate(runs, spending=False):.2%}"


def study_power(runs: int) -> Iterator[str]:
    for sign, spread in itertools.product(TOTAL_LOSS, (0.05, 0.2)):
        medians = [
            f"G={ratio:g} {episodes_to_pass(ratio, spread, runs // 10, sign):g}" for ratio in (1.2, 1.33, 1.5, 2, 3)
        ]
        yield f"{sign}, sd {spread:.0%}: {', '.join(medians)}"


def study_rejection(runs: int) -> Iterator[str]:
    for deviations, within in ((-4, 3), (1, 10)):
        yield f"{deviations:+} sd: {rejection_rate(deviations, within, runs):.2%} within {within}"


def study_priors(runs: int) -> Iterator[str]:
    for ratio, rivals in ((1, 1), (2, 1), (4, 1), (8, 1), (2, 4)):
        errors, episodes = prior_choice(ratio, runs if ratio < 8 else runs // 4, rivals)
        yield f"sd/margin {ratio}, {rivals + 1} priors: errs {errors:.2%}, {episodes:.0f} episodes each"


def study_watch(runs: int) -> Iterator[str]:
    yield "false alarms: " + ", ".join(f"{k.__name__} {false_alarm_rate(k(0.5), runs):.2%}" for k in (normal, coin))
    for history in (3, 10, 30):
        delays = [f"{deviations} sd {alarm_delay(history, deviations, runs // 20):g}" for deviations in (2, 5)]
        yield f"delay after {history} episodes: {', '.join(delays)}"


STUDIES = {name.removeprefix("study_"): study for name, study in dict(globals()).items() if name.startswith("study_")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"no study {', '.join(unknown)}")
    for name in arguments.studies or STUDIES:
        for line in STUDIES[name](arguments.runs):
            print(f"{name}: {line}", flush=True)
