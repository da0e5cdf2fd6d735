"""What runs really cost, beside the estimate that `twbr sweep --dry-run` prints:  python benchmarks/run_costs.py

Each is a whole run in this process. Pretraining is a tenth of its default. It takes about three CPU-minutes, and exits
with status 1 if a run's time or disk is off by more than a factor of two.
"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from twbr_rllib.checkpoints.file import dump_checkpoint
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.nets.kernels import compiled_kernels
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.records.messages import silent
from twbr_rllib.settings.sweep import load_sweep
from twbr_rllib.sweep.dry_run import estimate
from twbr_rllib.sweep.plan import plan_runs
from twbr_rllib.sweep.recorder import Recorder
from twbr_rllib.sweep.search import cells_of

SWEEP = """
env: HalfCheetah-v5
data: {recipe: medium, rows: 20000}
shift: {kind: actuator, level: 0.5}
seeds: [100]
pretrain: {cloning_updates: 400, offline_updates: 1200}
mismatch: {pretrain_updates: 1200}
"""
SHORT = ["budget=6000", "prior_choice.episodes=2", "learner.critic_warmup=0", "pretrain.offline_updates=100"]
SLOW_UPDATES = [*SHORT, "method=online_only", "learner.update_ratio=0.2"]
CASES = {
    "The defaults": [],
    "Ten critics": [*SLOW_UPDATES, "networks.critics=10"],
    "256×256": [*SLOW_UPDATES, "networks.hidden=[256, 256]"],
    "Only audits": [*SHORT, "method=keep_prior", "audit.episodes=20"],
    "Pendulum, 64×64": [*SHORT, "env=Pendulum-v1", "networks.hidden=[64, 64]", "learner.batch_size=128"],
}


def measure(overrides: list[str], scratch: Path) -> dict[str, tuple[float, float]]:
    """Each cost as it was measured, and as it was estimated."""
    (scratch / "sweep.yaml").write_text(SWEEP)
    plan = plan_runs("costs", cells_of(load_sweep(str(scratch / "sweep.yaml"), overrides)), scratch / "cache", silent)
    [planned], [forecast] = plan.runs, plan.forecasts.values()
    settings, recorder = planned.settings, Recorder(scratch / "out", planned.identity)
    with make_env(settings) as env:
        started = time.process_time()
        learner = build_learner(settings, scratch / "cache")
        pretrained = time.process_time()
        run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
        while not run.done:
            run.step()
            recorder.update(run)
        ended, expected = time.process_time(), estimate(forecast, describe(env))
    results = sum(file.stat().st_size for file in (scratch / "out").rglob("*") if file.is_file())
    return {
        "Run, CPU-s": (ended - pretrained, expected.seconds),
        "Pretraining, CPU-s": (pretrained - started, expected.pretraining_seconds),
        "Results, kB": (results / 1e3, expected.result_bytes / 1e3),
        "Checkpoint, MB": (len(dump_checkpoint(run, learner)) / 1e6, expected.checkpoint_bytes / 1e6),
    }


def main(names: list[str]) -> int:
    use_one_thread()
    compiled_kernels()
    ratios = []
    for name in names or CASES:
        with TemporaryDirectory() as scratch:
            costs = measure(CASES[name], Path(scratch))
        print(
            f"{name}:", "; ".join(f"{what} {real:.3g} (estimate {guess:.3g})" for what, (real, guess) in costs.items())
        )
        ratios += [real / guess for what, (real, guess) in costs.items() if not what.startswith("Pretraining")]
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")
    return int(not all(0.5 <= ratio <= 2 for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
