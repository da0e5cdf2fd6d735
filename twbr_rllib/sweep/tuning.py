"""Runs a sweep's trials on Tune."""

import logging
import os
from tempfile import TemporaryDirectory
from unittest.mock import patch

from ray import tune

from twbr_rllib.sweep.callbacks import SECONDS_FOR_LAST_CHECKPOINT, SweepCallback, SweepSearcher, SweepStopper
from twbr_rllib.sweep.dispatch import Dispatcher
from twbr_rllib.sweep.preflight import CheckedSweep
from twbr_rllib.sweep.trial import Trial

_TUNE_VARIABLES = {
    # The tables are the record, so Tune's own logs and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints even at verbose=0
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_FORCE_TRIAL_CLEANUP_S": str(SECONDS_FOR_LAST_CHECKPOINT),
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "inf",
}


def run_trials(checked: CheckedSweep, at_a_time: int, dispatcher: Dispatcher) -> None:
    """Returns when the dispatcher is done or must stop. A trial that fails leaves the others running."""
    tuner_settings = tune.TuneConfig(
        search_alg=SweepSearcher(dispatcher, checked),
        num_samples=-1,
        max_concurrent_trials=at_a_time,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the dispatcher reports each failure
    variables = _TUNE_VARIABLES | {"TUNE_MAX_PENDING_TRIALS_PG": str(at_a_time)}
    with (
        TemporaryDirectory(prefix="twbr-tune-", ignore_cleanup_errors=True) as unread,
        patch.dict(os.environ, variables),
    ):
        run_settings = tune.RunConfig(
            name="trials",
            storage_path=unread,
            callbacks=[SweepCallback(dispatcher)],
            stop=SweepStopper(dispatcher),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        )
        trainable = tune.with_resources(Trial, tune.PlacementGroupFactory(checked.sweep.keys.resources.bundles()))
        try:
            tune.Tuner(trainable, tune_config=tuner_settings, run_config=run_settings).fit()
        except tune.TuneError as error:
            if isinstance(error.__context__, OSError):  # from a file of Tune's own, as on a full disk
                raise error.__context__ from None
            raise
