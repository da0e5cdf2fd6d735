"""A whole sweep: Ray, Tune, MLflow and the progress display."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import gettempdir

import ray

from twbr_rllib.records.files import naming_a_full_disk
from twbr_rllib.records.manifest import write_manifest
from twbr_rllib.sweep.capacity import CLUSTER, local_capacity, trials_at_a_time
from twbr_rllib.sweep.cluster import connected_ray, local_ray
from twbr_rllib.sweep.dispatch import Dispatcher
from twbr_rllib.sweep.nodes import check_nodes
from twbr_rllib.sweep.preflight import CheckedSweep
from twbr_rllib.sweep.progress_display import showing_progress
from twbr_rllib.sweep.signals import StopRequest
from twbr_rllib.sweep.tracking import feeding_mlflow


def run_sweep(checked: CheckedSweep, address: str | None, stop: StopRequest, *, mlflow: bool) -> bool:
    """Runs the pending cells. Returns False if a request to stop cut it short."""
    resources, pending = checked.sweep.keys.resources, checked.pending
    with (
        suppress(KeyboardInterrupt),
        stop.at_once(),
        naming_a_full_disk(Path(os.environ.get("RAY_TMPDIR") or gettempdir())),  # where Ray and Tune keep their files
        ExitStack() as after_ray,
        ExitStack() as ray_session,
    ):
        if address and pending:
            ray_session.enter_context(connected_ray(address))
            ray_session.enter_context(stop.at_once())  # Ray has set a handler of its own
            check_nodes(checked)
            at_a_time = trials_at_a_time(resources, ray.cluster_resources(), CLUSTER)
        driver = after_ray.enter_context(checked.driving_folder())
        write_manifest(checked.folder.path, checked.sweep.name, [run.identity for run in checked.plan.runs])
        if not pending:
            return True
        display = after_ray.enter_context(showing_progress(len(pending)))
        if not address:
            capacity = local_capacity(resources)
            at_a_time = trials_at_a_time(resources, capacity, "this machine")
            ray_session.enter_context(local_ray(capacity))
        ray_session.enter_context(stop.deferred())
        feed = (
            after_ray.enter_context(feeding_mlflow(checked.folder, checked.sweep.name, display.say)) if mlflow else None
        )

        from twbr_rllib.sweep.tuning import run_trials  # only now, while MLflow starts

        dispatcher = Dispatcher(checked, driver, display, feed, stop)
        after_ray.callback(dispatcher.close)
        run_trials(checked, at_a_time, dispatcher)
        return dispatcher.is_done
    return False
