"""Runs a sweep's trials on Tune, which consults the dispatcher as its searcher, its stopper and a callback."""

import logging
import pickle
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray import tune

from twbr_rllib.sweep.dispatch import Dispatcher
from twbr_rllib.sweep.environment import environment
from twbr_rllib.sweep.preflight import CheckedSweep
from twbr_rllib.sweep.recorder import cause_of
from twbr_rllib.sweep.trial import Assignment, Trial

SECONDS_FOR_LAST_CHECKPOINT = 60  # that a trial which is asked to stop gets, to end its iteration and save it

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
        environment(variables),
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


class _Role:
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles these for a restore that we never ask for: a sweep resumes from its folder."""
        return {}


class SweepSearcher(_Role, tune.search.Searcher):
    """Hands out one trial at a time. Tune's own grid search copies the whole grid for each."""

    def __init__(self, dispatcher: Dispatcher, checked: CheckedSweep) -> None:
        super().__init__(dispatcher)
        self._checked = checked

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        checked, taken = self._checked, self._dispatcher.next_run()
        if taken is None:
            return self.FINISHED if self._dispatcher.is_done or self._dispatcher.must_stop else None
        run, lock = taken
        rungs = checked.asha.rungs(run.identity.budget) if checked.asha else ()
        resources = checked.sweep.keys.resources
        return {"assignment": Assignment(run, resources, checked.folder, checked.cache_dir, lock, rungs)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The callback hears of it."""

    def get_state(self) -> dict[str, Any]:
        return {}


class SweepStopper(_Role, tune.Stopper):
    def __call__(self, trial_id: str, result: Mapping[str, Any]) -> bool:
        return self._dispatcher.is_outranked(result["run_id"], result)

    def stop_all(self) -> bool:
        return self._dispatcher.must_stop


class SweepCallback(_Role, tune.Callback):
    def on_step_begin(self, iteration: int, trials: list, **info: Any) -> None:
        self._running = [(trial, trial.temporary_state.ray_actor) for trial in trials if trial.status == trial.RUNNING]

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        """Tune itself would wait only 10 s for the iterations that come before the last checkpoints."""
        if not self._dispatcher.must_stop:
            return
        endings = []
        for trial, actor in self._running:
            if actor and "run_id" not in trial.run_metadata.last_result:
                ray.kill(actor)  # a trial that is still training its priors has no checkpoint to wait for
            elif actor and trial.status == trial.TERMINATED:
                endings.append(actor.__ray_ready__.remote())  # behind Tune's `stop`
        ray.wait(endings, num_returns=len(endings), timeout=SECONDS_FOR_LAST_CHECKPOINT)

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._dispatcher.started(_run_id(trial))

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict[str, Any], **info: Any) -> None:
        self._dispatcher.reported(_run_id(trial), result)
        for key in result.keys() - {"run_id", "done"}:  # or Tune keeps statistics of each until the sweep ends
            del result[key]

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._dispatcher.completed(_run_id(trial))
        _forget(trial)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._dispatcher.died(_run_id(trial), _cause(trial), Path(trial.error_file).read_text())
        _forget(trial)


def _run_id(trial: Any) -> str:
    return trial.config["assignment"].run.identity.run_id


def _cause(trial: Any) -> BaseException | None:
    """From the file that Tune has just written. Its own getters read a copy, which it makes only at the end."""
    with suppress(Exception):  # there may be no such file, and a user's error may not load
        return cause_of(pickle.loads(Path(trial.pickled_error_file).read_bytes()))
    return None


def _forget(trial: Any) -> None:
    """Tune keeps every trial that has ended, and at the end holds all their settings once more, as text."""
    trial.config.clear()
    trial.evaluated_params.clear()
