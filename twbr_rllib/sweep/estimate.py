"""A rough forecast of a run's CPU time and disk, from counts of its work. benchmarks/run_costs.py checks it."""

from dataclasses import dataclass
from itertools import pairwise

from twbr_rllib.control.forecast import Forecast
from twbr_rllib.loop.audit import audit_episodes
from twbr_rllib.records.messages import System
from twbr_rllib.settings.run import RunSettings

# On one core of an AMD EPYC, with the compiled kernels.
SECONDS_A_STEP = 100e-6  # of a MuJoCo simulator, with its policy
_SECONDS_AN_UPDATE = 0.4e-3  # whatever its size
_MULTIPLICATIONS_A_SECOND = 40e9
_MISMATCH_SHARE = 0.05

_PASSES = 3  # through a network that learns: one forward, and two backward
_PRETRAINING_BATCH = 256
_FLOAT_BYTES, _TABLE_BYTES, _EPISODE_BYTES, _ITERATION_BYTES, _MLFLOW_ITERATION_BYTES = 4, 42_000, 30, 150, 7000


@dataclass(frozen=True)
class Estimate:
    steps: int  # of the simulator, with the audits'
    seconds: float
    pretraining_seconds: float  # paid once by all runs with the same data, networks and pretraining
    result_bytes: int
    mlflow_bytes: int
    checkpoint_bytes: int  # of one checkpoint, near the run's end


def estimate(forecast: Forecast, system: System) -> Estimate:
    """Episodes count at full length, and every candidate as deployed. A linear learner's own time is left out."""
    settings, plan = forecast.settings, forecast.plan
    iterations = max(1, settings.budget // plan.collect_steps)
    steps = settings.budget + _audit_episodes(forecast, iterations) * plan.episode_steps
    actor, critic = _weights(settings, system)
    learning = settings.budget * settings.learner.update_ratio * _update_seconds(settings, actor, critic)
    learning *= 1 + _MISMATCH_SHARE * settings.replay.weight.needs_scores
    is_deep, policy_bytes = not settings.linear.enabled, _FLOAT_BYTES * actor
    replay = (settings.budget + settings.replay.pool_rows) * (2 * system.observation_size + system.action_size + 3)
    copies = 4 * (actor + settings.networks.critics * critic) + 3 * actor  # Adam's two, targets, priors, the deployed
    tables = _TABLE_BYTES + _EPISODE_BYTES * (steps // plan.episode_steps) + _ITERATION_BYTES * iterations
    return Estimate(
        steps=steps,
        seconds=steps * SECONDS_A_STEP + learning * is_deep,
        pretraining_seconds=_pretraining_seconds(settings, system, actor, critic) * is_deep,
        result_bytes=tables + policy_bytes,
        mlflow_bytes=_MLFLOW_ITERATION_BYTES * iterations + policy_bytes,
        checkpoint_bytes=_FLOAT_BYTES * (replay + copies),
    )


def _audit_episodes(forecast: Forecast, iterations: int) -> int:
    settings, audit = forecast.settings, forecast.settings.audit
    if not (episodes := audit_episodes(settings)):
        return 0
    learner = settings.learner
    actor_updates = int(max(0, settings.budget * learner.update_ratio - learner.critic_warmup)) // learner.actor_every
    candidates = min(actor_updates, forecast.gates if settings.gate.enabled else iterations)
    at_the_ends = (len(settings.priors) + (candidates > 0)) * (audit.end_episodes or episodes)
    return at_the_ends + max(0, candidates - 1) * episodes + 2 * audit.worst_episodes


def _weights(settings: RunSettings, system: System) -> tuple[int, int]:
    """Of the actor, and of one critic."""
    observations, actions, hidden = system.observation_size, system.action_size, settings.networks.hidden
    return _size(observations, *hidden, 2 * actions), _size(observations + actions, *hidden, 1)


def _update_seconds(settings: RunSettings, actor: int, critic: int) -> float:
    learner, critics = settings.learner, settings.networks.critics
    targets = actor + (learner.critic_subset or critics) * critic
    actor_update = _PASSES * actor + (_PASSES - 1) * critics * critic
    return _seconds(learner.batch_size, targets + _PASSES * critics * critic + actor_update / learner.actor_every)


def _pretraining_seconds(settings: RunSettings, system: System, actor: int, critic: int) -> float:
    pretrain, mismatch = settings.pretrain, settings.mismatch
    with_default_learner = settings.model_copy(update={"learner": type(settings.learner)()})
    model = _size(system.observation_size + system.action_size, *mismatch.hidden, 2 * system.observation_size)
    model_updates = mismatch.pretrain_updates * settings.replay.weight.needs_scores
    return (
        pretrain.cloning_updates * _seconds(_PRETRAINING_BATCH, _PASSES * actor)
        + pretrain.offline_updates * _update_seconds(with_default_learner, actor, critic)
        + model_updates * _seconds(mismatch.batch_size, _PASSES * mismatch.members * model)
    )


def _seconds(rows: int, multiplications_a_row: float) -> float:
    return _SECONDS_AN_UPDATE + rows * multiplications_a_row / _MULTIPLICATIONS_A_SECOND


def _size(*widths: int) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
