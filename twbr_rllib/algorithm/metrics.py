"""A run's records as an RLlib result, under the keys that RLlib's users know."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from statistics import fmean
from typing import Any

from ray.rllib.utils import metrics as keys

from twbr_rllib.algorithm.env_runners import ROLLOUT_PURPOSES
from twbr_rllib.loop.run import Run


def run_results(run: Run, window: int) -> dict[str, Any]:
    """`env_runners` covers the rollout workers' last `window` episodes. `twbr` is the latest row of progress."""
    collected = (row for row in reversed(run.history.episodes) if row.purpose in ROLLOUT_PURPOSES)
    recent = list(islice(collected, window))
    sampled = {keys.NUM_ENV_STEPS_SAMPLED_LIFETIME: run.steps}
    statistics = episode_statistics([row.episode_return for row in recent], [row.length for row in recent])
    latest = asdict(run.history.progress[-1]) if run.history.progress else {}
    answer = run.summary().answer if run.done else None
    ours = {name: _plain(value) for name, value in (latest | {"answer": answer}).items()}
    return {"done": run.done, **sampled, keys.ENV_RUNNER_RESULTS: statistics | sampled, "twbr": ours}


def _plain(value: Any) -> Any:
    """Tune's loggers and schedulers take numbers and text."""
    return float("nan") if value is None else str(value) if isinstance(value, str) else value


def episode_statistics(returns: Sequence[float], lengths: Sequence[float]) -> dict[str, float]:
    """With no episode yet each is NaN, since Tune refuses a result that lacks the metric it was given."""
    count = len(returns)
    returns, lengths = returns or [float("nan")], lengths or [float("nan")]
    return {
        keys.EPISODE_RETURN_MEAN: fmean(returns),
        keys.EPISODE_RETURN_MIN: min(returns),
        keys.EPISODE_RETURN_MAX: max(returns),
        keys.EPISODE_LEN_MEAN: fmean(lengths),
        keys.NUM_EPISODES: count,
    }
