"""One run in this process, without Ray."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

from twbr_rllib.checkpoints.file import dump_checkpoint, load_checkpoint
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.registry import is_shipped_simulator
from twbr_rllib.errors import InputError
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.nets.kernels import numeric_path
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.sweep.preflight import CheckedSweep
from twbr_rllib.sweep.recorder import Recorder
from twbr_rllib.sweep.signals import StopRequest
from twbr_rllib.sweep.summary import with_failures

_NOT_REPEATED = (
    "This run has finished before, so nothing was played, and this is its stored result. To run afresh, give another "
    "seed=N or another --out. Each run has its own chance, gate.delta, of a wrong certificate."
)


def run_first_cell(
    checked: CheckedSweep, device: str, show: ShowProgress, tell: Callable[[Iterable[str]], None], stop: StopRequest
) -> bool:
    """Whether it finished."""
    [planned], seconds = checked.plan.runs, checked.sweep.keys.resources.checkpoint_seconds
    identity, settings = planned.identity, planned.settings
    tell(checked.notes)
    with checked.driving_folder() as driver:
        lock = driver.require_lock(identity.run_id)
        row = checked.folder.row(identity.run_id)
        finished = row if row and row["status"] == "finished" else None
        if finished and not is_shipped_simulator(settings.env):
            tell([*(finished["notices"] or "").splitlines(), _NOT_REPEATED])
            return True
        checked.folder.traceback(identity.run_id).unlink()
        recorder = Recorder(checked.folder, identity, lock, only_if_finished=finished is not None)
        try:
            return run_in_process(
                settings, recorder, checked.cache_dir, show, tell, device=device, checkpoint_seconds=seconds, stop=stop
            ).done
        except FloatingPointError as divergence:
            raise InputError(str(divergence)) from divergence


def run_in_process(
    settings: RunSettings,
    recorder: Recorder,
    cache_dir: Path,
    show: ShowProgress,
    tell: Callable[[Iterable[str]], None],
    *,
    device: str,
    checkpoint_seconds: float | None,
    stop: StopRequest,
) -> Run:
    """Goes on from the run's checkpoint, if it has one. After a request to stop, it writes one and returns."""
    use_one_thread()
    recorder.start()
    with recorder.marking_errors(), make_env(settings) as env:
        learner = build_learner(settings, cache_dir, device=device, show=show)
        run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
        dump, load = partial(dump_checkpoint, run, learner), partial(load_checkpoint, run=run, learner=learner)
        recorder.resume(run, dump, load, checkpoint_seconds)
        if not settings.linear.enabled:
            recorder.note_numeric_path(numeric_path(torch.device(device)), is_resumed=run.steps > 0)
        if run.steps:
            print(f"Going on from the checkpoint at step {run.steps:,}.")
        with stop.deferred():
            while not (run.done or stop.is_made):
                tell(recorder.notices)
                run.step()
                recorder.update(run)
                tell(run.notices)
                failures = run.history.progress[-1].failures
                show(with_failures("Steps on the target", failures), run.steps, settings.budget)
            recorder.suspend()
    tell(recorder.notices)
    return run
