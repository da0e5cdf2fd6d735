"""Measures the error rates in docs/guarantees.md, by running the real controller on simulated returns.

python benchmarks/gate_error_rates.py [--runs 2000] [STUDY ...]
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from statistics import fmean, median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.bounds.catalog import BOUNDS
from twbr_rllib.control.controller import Controller
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.control.watch import Watch
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.settings.gate import GateSettings
from twbr_rllib.settings.run import RunSettings

Returns = Callable[[np.random.Generator, int], NDArray[np.float64]]

DELTA = 0.05
FLOOR = 0.5
JUST_BELOW = FLOOR - 0.001


def normal(mean: float, spread: float = 0.05) -> Returns:
    return lambda rng, count: rng.normal(mean, spread, count)


def skewed(mean: float) -> Returns:
    """A long tail of poor episodes, as in locomotion. The standard deviation is 0.05."""
    return lambda rng, count: mean + 0.6 * (1 / 12 - rng.beta(0.75, 8.25, count))


def falls(mean: float) -> Returns:
    """One episode in ten falls, and returns nothing."""
    return lambda rng, count: rng.normal(mean / 0.9, 0.02, count) * (rng.random(count) >= 0.1)


def coin(mean: float) -> Returns:
    return lambda rng, count: (rng.random(count) < mean).astype(float)


def outcomes(returns: Returns, rng: np.random.Generator, count: int) -> list[Outcome]:
    return [Outcome(value, length=1) for value in returns(rng, count).tolist()]


def run_settings(budget: int, **sections: Any) -> RunSettings:
    """Episodes are one step long, so the budget counts episodes."""
    learning = {"learner": {"critic_warmup": 0}, "replay": {"ramp_steps": 0}, "collect": {"steps": 20, "episodes": 20}}
    return RunSettings(env="simulated", budget=budget, **learning | sections)


def deploys_a_candidate(
    settings: RunSettings, priors: Mapping[str, Returns], candidates: Returns, rng: np.random.Generator
) -> bool:
    """One whole run, which ends early if a candidate is deployed."""
    controller = Controller(settings, 1, {name: name for name in priors})

    def play(next_request: Callable[[], Request | None]) -> None:
        while request := next_request():
            controller.record(request, outcomes(priors.get(request.policy_hash, candidates), rng, request.episodes))

    while not controller.done and controller.deployed.prior is not None:
        controller.begin_iteration()
        play(controller.collect_request)
        play(controller.prior_request)
        while controller.take_lesson():
            pass
        if controller.wants_candidate:
            controller.submit(f"candidate at {controller.steps}")
            play(controller.gate_request)
    return controller.deployed.prior is None


def whole_run_rate(bound: str, candidates: Returns, runs: int, *, known_floor: bool) -> float:
    """Five gates of 10 to 30 episodes. A known floor is the harder case: no slack in the bar hides an error."""
    gate = {"bound": bound, "return_range": (0, 1), "epsilon": 0.1, "episodes": 10, "max_episodes": 30, "wave": 15}
    gate |= {"count": 5, "share": 0.8, "baseline": FLOOR + 0.1 if known_floor else None}
    choice = {"episodes": 2 if known_floor else 40, "share": 0}
    settings = run_settings(200 if known_floor else 280, gate=gate, prior_choice=choice)
    priors = {"offline": normal(FLOOR + 0.1, 0.02), "cloned": normal(FLOOR + 0.05, 0.02)}
    rng = np.random.default_rng(0)
    return fmean(deploys_a_candidate(settings, priors, candidates, rng) for _ in range(runs))


def default_run_rate(kind: Callable[[float], Returns], runs: int) -> float:
    """The default gate and prior choice, in a run of 30 episodes whose priors never fall."""
    settings, rng = run_settings(30, gate={"epsilon": 0.1}, collect={}), np.random.default_rng(0)
    priors = {"offline": normal(FLOOR + 0.1, 0.02), "cloned": normal(FLOOR + 0.05, 0.02)}
    return fmean(deploys_a_candidate(settings, priors, kind(JUST_BELOW), rng) for _ in range(runs))


def coin_rate(runs: int, *, spending: bool) -> float:
    """20 betting gates of 100 episodes. Without spending, each has the whole delta, as a run of one gate does."""
    gates = 20 if spending else 1
    gate = {"return_range": (0, 1), "baseline": FLOOR, "epsilon": 0, "count": gates, "share": 1}
    gate |= {"episodes": 100, "max_episodes": 100, "wave": 100}
    settings = run_settings(101 * gates + 2, gate=gate, prior_choice={"episodes": 2}, collect={"steps": 1})
    rng = np.random.default_rng(0)

    def errs() -> bool:
        return deploys_a_candidate(settings, {"prior": coin(FLOOR)}, coin(JUST_BELOW), rng)

    return fmean(any(errs() for _ in range(20 // gates)) for _ in range(runs))


def gate_decisions(bound: str, candidate: Returns, runs: int, terms: Terms, **gate: Any) -> Iterator[GateRow]:
    settings, rng = GateSettings(return_range=(0, 1), **gate), np.random.default_rng(0)
    for _ in range(runs):
        trial = Gate(settings, BOUNDS[bound], terms)
        while trial.verdict is None:
            trial.add(outcomes(candidate, rng, trial.next_wave))
        yield trial.row(0, "", trial.verdict, guaranteed=BOUNDS[bound].guaranteed)


def episodes_to_pass(bound: str, runs: int, most: int = 1000) -> float:
    """The median for a candidate at 0.6. A fixed-sample bound looks once, after `most` episodes."""
    looks = {} if BOUNDS[bound].anytime else {"episodes": most, "wave": most}
    rows = gate_decisions(bound, normal(0.6), runs, Terms(FLOOR, FLOOR, 0.0025, most), **looks)
    return median(row.episodes if row.verdict is Verdict.PASS else math.inf for row in rows)


def fixed_sample_size(bound: str, runs: int, sizes: range) -> int:
    return next(size for size in sizes if episodes_to_pass(bound, runs, size) < math.inf)


def rejection_rate(deviations: float, within: int, runs: int, wave: int = 3) -> float:
    """The bar is out of reach and the first look is late, so that only a rejection can end the gate early."""
    candidate, terms = normal(FLOOR + 0.05 * deviations), Terms(1.0, FLOOR, 0.0025, within)
    rows = gate_decisions("student", candidate, runs, terms, episodes=within, wave=wave)
    return fmean(row.verdict is Verdict.HARMFUL for row in rows)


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


def study_floor(runs: int) -> Iterator[str]:
    kinds = (normal, skewed, falls)
    yield "defaults: " + ", ".join(f"{kind.__name__} {default_run_rate(kind, runs):.2%}" for kind in kinds)
    measured = [(False, name) for name, bound in BOUNDS.items() if bound.guaranteed]
    for known, bound in [*itertools.product([True], BOUNDS), *measured]:
        rates = [
            f"{kind.__name__} {whole_run_rate(bound, kind(JUST_BELOW), runs, known_floor=known):.2%}" for kind in kinds
        ]
        yield f"{'known' if known else 'measured'} floor, {bound}: {', '.join(rates)}"


def study_spending(runs: int) -> Iterator[str]:
    yield f"with spending {coin_rate(runs, spending=True):.2%}, without {coin_rate(runs, spending=False):.2%}"


def study_power(runs: int) -> Iterator[str]:
    yield f"betting passes after {episodes_to_pass('betting', runs // 10):g} episodes"
    for bound, sizes in (
        ("student", range(2, 50)),
        ("bernstein", range(150, 400, 5)),
        ("hoeffding", range(280, 400, 2)),
    ):
        yield f"{bound} passes with {fixed_sample_size(bound, runs // 10, sizes)} episodes"


def study_rejection(runs: int) -> Iterator[str]:
    for wave, (deviations, within) in itertools.product((3, 1), ((-4, 3), (1, 10))):
        rate = rejection_rate(deviations, within, runs, wave)
        yield f"{deviations:+} sd, waves of {wave}: {rate:.2%} within {within}"


def study_priors(runs: int) -> Iterator[str]:
    for ratio, rivals in ((1, 1), (2, 1), (4, 1), (8, 1), (2, 4)):
        errors, episodes = prior_choice(ratio, runs if ratio < 8 else runs // 4, rivals)
        yield f"sd/margin {ratio}, {rivals + 1} priors: errs {errors:.2%}, {episodes:.0f} episodes each"


def study_watch(runs: int) -> Iterator[str]:
    yield "false alarms: " + ", ".join(f"{k.__name__} {false_alarm_rate(k(FLOOR), runs):.2%}" for k in (normal, coin))
    for history in (3, 10, 30):
        delays = [f"{deviations} sd {alarm_delay(history, deviations, runs // 20):g}" for deviations in (2, 5)]
        yield f"delay after {history} episodes: {', '.join(delays)}"


STUDIES = {name.removeprefix("study_"): study for name, study in dict(globals()).items() if name.startswith("study_")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--runs", type=int, default=2000)
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"no study {', '.join(unknown)}")
    for name in arguments.studies or STUDIES:
        for line in STUDIES[name](arguments.runs):
            print(f"{name}: {line}", flush=True)
