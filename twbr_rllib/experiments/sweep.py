"""A whole sweep: Ray, Tune, MLflow and the board."""

from contextlib import ExitStack, suppress

import ray

from twbr_rllib.experiments.board import showing_board
from twbr_rllib.experiments.capacity import local_capacity, trials_at_a_time
from twbr_rllib.experiments.cluster import connected_ray, local_ray
from twbr_rllib.experiments.preflight import CheckedSweep
from twbr_rllib.experiments.tracking import feeding_mlflow
from twbr_rllib.records.manifest import write_manifest


def run_sweep(checked: CheckedSweep, address: str | None) -> bool:
    """Runs the cells that have not finished. Returns False if Ctrl-C cut it short."""
    resources, pending = checked.sweep.keys.resources, checked.pending
    with ExitStack() as after_ray, ExitStack() as ray_session:
        if address and pending:
            ray_session.enter_context(connected_ray(address))
            at_a_time = trials_at_a_time(resources, ray.cluster_resources(), "the cluster")
        checked.arrange_folder()
        write_manifest(checked.folder.path, checked.sweep.name, [run.identity for run in checked.plan.runs])
        if not pending:
            return True
        board = after_ray.enter_context(showing_board(len(pending)))
        if not address:
            capacity = local_capacity(resources)
            at_a_time = trials_at_a_time(resources, capacity, "this machine")
            ray_session.enter_context(local_ray(capacity))
        mlflow = after_ray.enter_context(feeding_mlflow(checked.folder, checked.sweep.name, board.say))

        # Imported only now, while MLflow starts.
        from twbr_rllib.experiments.callbacks import SweepCallback
        from twbr_rllib.experiments.tuning import run_trials

        callback = SweepCallback(checked.folder, board, mlflow)
        after_ray.callback(callback.mark_interrupted)
        with suppress(KeyboardInterrupt):
            run_trials(checked, at_a_time, [callback])
        return board.is_complete
