"""Whole runs as contenders. Their unit of work is a step on the target."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from twbr_rllib.bench.learners import Shape
from twbr_rllib.envs.factory import make_env
from twbr_rllib.settings.task import TaskSettings


def twbr_run(values: Mapping[str, Any]) -> Iterator[float]:
    """RLlib's `train()` to the end of the budget: estimator, gate and audits included, and pretraining not."""
    from twbr_rllib.algorithm.twbr import BaseTWBRConfig

    settings = dict(values)
    with _built(BaseTWBRConfig().environment(settings.pop("env")).training(**settings)) as algorithm:
        yield 0
        while not algorithm.run.done:
            before = algorithm.run.steps
            algorithm.train()
            yield algorithm.run.steps - before


def rllib_sac_run(shape: Shape, turns: int) -> Iterator[float]:
    """Timed once it has begun to learn."""
    from twbr_rllib.bench.rllib_sac import sac_config

    config = sac_config(shape)
    make_env(TaskSettings(env=config.env)).close()  # routes MuJoCo's warnings away from a log file
    with _built(config) as algorithm:

        def steps_after_training() -> int:
            return int(algorithm.train()["num_env_steps_sampled_lifetime"])

        while (steps := steps_after_training()) <= config.num_steps_sampled_before_learning_starts:
            pass
        yield 0
        for _ in range(turns):
            before, steps = steps, steps_after_training()
            yield steps - before


@contextmanager
def _built(config: Any) -> Iterator[Any]:
    """Left to itself, RLlib would start a Ray that contacts outside hosts."""
    from twbr_rllib.sweep.cluster import local_ray

    with local_ray({"CPU": 1, "GPU": 0}):
        algorithm = config.build_algo()
        try:
            yield algorithm
        finally:
            algorithm.stop()
