"""One run in this process, without Ray."""

from pathlib import Path

from twbr_rllib.algorithm.threads import use_one_thread
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.experiments.recorder import Recorder
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.local import LocalEpisodes
from twbr_rllib.loop.run import Run
from twbr_rllib.records.progress import ShowProgress, silent
from twbr_rllib.settings.run import RunSettings


def run_in_process(
    settings: RunSettings, recorder: Recorder, cache_dir: Path, show: ShowProgress = silent, device: str = "cpu"
) -> Run:
    use_one_thread()
    recorder.start()
    with recorder.marking_errors(), make_env(settings) as env:
        learner = build_learner(settings, cache_dir, device=device, show=show)
        run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
        while not run.done:
            run.step()
            recorder.update(run)
            show("Steps on the target", run.steps, settings.budget)
    return run
