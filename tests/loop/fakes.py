"""A learner and a target whose true returns the test chooses."""

from dataclasses import dataclass, field

import numpy as np

from twbr_rllib.loop.run import Run
from twbr_rllib.records.episodes import Episode
from twbr_rllib.records.messages import Losses, Overlap
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

LENGTH = 10


@dataclass(frozen=True)
class FakePolicy:
    hash: str
    mean: float


@dataclass
class FakeLearner:
    """`skill` maps the number of updates so far to the candidate's true return."""

    skill: object = 200.0
    prior_means: dict = field(default_factory=lambda: {"offline": 100.0, "cloned": 50.0})
    overlap: object = 0.9
    gains: tuple = (1.0, 1.0)
    updates: int = 0
    rows: int = 0
    failures: int = 0
    calls: list = field(default_factory=list)

    def priors(self):
        return {name: FakePolicy(name, mean) for name, mean in self.prior_means.items()}

    def restart_from(self, policy):
        self.calls.append(("restart", policy.hash))

    def observe(self, transitions, *, failed):
        self.rows += len(transitions)
        self.failures += failed

    def forget_target(self):
        self.calls.append(("forget", self.rows))

    def reweigh(self, hyperparameters):
        self.calls.append(("reweigh", hyperparameters))
        rate = self.overlap(self.rows) if callable(self.overlap) else self.overlap
        return Overlap(1.0 if rate is None else rate, rate)

    def learn(self, updates, hyperparameters):
        self.calls.append(("learn", hyperparameters))
        self.updates += updates
        return Losses(critic_loss=2.0)

    def candidate(self):
        return FakePolicy(f"after {self.updates}", self.skill(self.updates) if callable(self.skill) else self.skill)

    def predicted_gains(self, over):
        return self.gains

    def arguments(self, call):
        return [argument for name, argument in self.calls if name == call]


@dataclass
class FakeTarget:
    """Returns are normal about the policy's mean, and evenly spread over the episode."""

    spread: float = 1.0
    shortest: int = LENGTH
    cost: object = None
    offset: float = 0.0
    waves: list = field(default_factory=list)

    def play(self, policy, purpose, seeds, max_steps, steps):
        self.waves.append((purpose, len(seeds), max_steps))
        return [self.episode(policy, seed, max_steps) for seed in seeds]

    def episode(self, policy, seed, max_steps):
        rng = np.random.default_rng(seed)
        total, length = rng.normal(policy.mean + self.offset, self.spread), rng.integers(self.shortest, LENGTH + 1)
        rewards = np.full(min(length, max_steps), total / length, dtype=np.float32)
        column, last = rewards[:, None], np.arange(len(rewards)) == len(rewards) - 1
        rows = Transitions(column, column, rewards, column, np.zeros_like(last), last)
        return Episode(seed, policy.hash, rows, cost=self.cost and self.cost(policy))


def run_settings(**changes):
    return RunSettings(**{"env": "fake", "budget": 600, "learner": {"critic_warmup": 0}} | changes)


def start(fake_learner=None, target=None, **changes):
    return Run(run_settings(**changes), LENGTH, fake_learner or FakeLearner(), target or FakeTarget())


def finish(run):
    while not run.done:
        run.step()
    return run
