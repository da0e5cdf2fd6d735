"""Tiny runs that use every part of a checkpoint."""

from pathlib import Path

from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.settings.resolve import resolve_run

FOLDER = Path(__file__).parent
DEEP = {
    "env": "shelf:make",
    "code": ["shelf.py"],
    "data": "shelf.npz",
    "priors": {"cloned": {}, "lean": {"policy": "shelf:lean", "noise": 0.05}},
    "budget": 400,
    "networks": {"hidden": [8]},
    "pretrain": {"cloning_updates": 100, "offline_updates": 10, "action_noise": 0.05},
    "mismatch": {"hidden": [8], "pretrain_updates": 10, "updates": 5, "min_rows": 20},
    "replay": {"refresh_every": 60, "pool_rows": 64},
    "learner": {"batch_size": 16, "update_ratio": 0.05, "critic_warmup": 0},
    "collect": {"steps": 20},
    "prior_choice": {"episodes": 3},
    "gate": {"count": 3, "epsilon": "50%", "bound": "shelf:WARY", "max_cost": 4, "share": 0.4},
    "watch": {"enabled": True},
    "audit": {"episodes": 2, "confirm_episodes": 2},
}
LINEAR = {
    "env": "twbr/Counterexample-v0",
    "method": "twbr_linear",
    "shift": {"kind": "leak", "level": 0.4},
    "data": {"rows": 200},
    "budget": 1500,
    "collect": {"steps": 120},
    "gate": {"episodes": 3, "share": 0.5},
    "linear": {"refresh": "minibatch", "batch_rows": 16},
    "prior_choice": {"episodes": 2},
    "audit": {"episodes": 2, "confirm_episodes": 2},
}
RESIDUAL = DEEP | {
    "priors": {"lean": {"policy": "shelf:lean"}},
    "limits": {"observations": {0: [None, 1.5]}, "action_change": 0.5},
    "collect": {"steps": 80},
}
RUNS = {"deep": DEEP | {"residual": False}, "linear": LINEAR, "residual": RESIDUAL}


def settings_of(values):
    return resolve_run(values).with_paths_under(FOLDER)


def start(values, cache_dir, iterations=0):
    """A run and its learner."""
    settings = with_derived(settings_of(values), cache_dir)
    env, learner = make_env(settings), build_learner(settings, cache_dir)
    run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
    for _ in range(iterations):
        run.step()
    return run, learner


def halfway(values, cache_dir):
    run, learner = start(values, cache_dir)
    while run.steps < 0.6 * values["budget"]:
        run.step()
    return run, learner


def facts(run, learner):
    """What a checkpoint fixes to the last bit, on any CPU."""
    return {
        "steps": run.steps,
        "deployed": run.deployed.hash,
        "candidate": learner.candidate().hash,
        "priors": {name: prior.hash for name, prior in learner.priors().items()},
        "delta_spent": run.summary().delta_spent,
        "gates": [[gate.steps, gate.policy_hash, gate.verdict] for gate in run.history.gates],
        "episodes": len(run.history.episodes),
    }
