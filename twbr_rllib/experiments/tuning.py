"""Runs a sweep's trials on Tune."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterable, Sequence
from typing import Any
from unittest.mock import patch

from ray import tune

from twbr_rllib.experiments.preflight import CheckedSweep
from twbr_rllib.experiments.trial import Assignment, Trial

_TUNE_VARIABLES = {
    # The tables are the record, so Tune's own logs and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints even at verbose=0
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",  # after Ctrl-C, a trial that is still training priors is not waited for
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "inf",
}


class _InOrder(tune.search.Searcher):
    """Hands out one trial at a time. Tune's own grid search copies the whole grid for each."""

    def __init__(self, assignments: Iterable[Assignment]) -> None:
        super().__init__()
        self._assignments = iter(assignments)

    def suggest(self, trial_id: str) -> dict[str, Any] | str:
        assignment = next(self._assignments, None)
        return self.FINISHED if assignment is None else {"assignment": assignment}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """No result changes what comes next."""

    def get_state(self) -> dict[str, Any]:
        """A sweep resumes from its tables."""
        return {}


def run_trials(checked: CheckedSweep, at_a_time: int, callbacks: Sequence[tune.Callback]) -> None:
    """Returns when each pending run has ended, or on Ctrl-C. A trial that fails leaves the others running."""
    resources = checked.sweep.keys.resources
    assignments = [Assignment(run, resources, checked.folder, checked.cache_dir) for run in checked.pending]
    storage = checked.folder.path / f".tune-{uuid.uuid4().hex[:8]}"
    tuner_settings = tune.TuneConfig(
        search_alg=_InOrder(assignments),
        num_samples=len(assignments),
        max_concurrent_trials=at_a_time,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    run_settings = tune.RunConfig(
        name="trials",
        storage_path=str(storage),
        callbacks=list(callbacks),
        verbose=0,
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the callbacks report each failure
    try:
        with patch.dict(os.environ, _TUNE_VARIABLES | {"TUNE_MAX_PENDING_TRIALS_PG": str(at_a_time)}):
            trainable = tune.with_resources(Trial, tune.PlacementGroupFactory(resources.bundles()))
            tune.Tuner(trainable, tune_config=tuner_settings, run_config=run_settings).fit()
    finally:
        shutil.rmtree(storage, ignore_errors=True)
