"""Settings under which a whole run takes a fraction of a second."""

from pathlib import Path

from twbr_rllib.data.collection import collect, origin_of
from twbr_rllib.data.formats import parquet
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.settings.task import PriorSettings, TaskSettings

LEDGE_FILE = Path(__file__).with_name("ledge.py")
PLANT_FILE = Path(__file__).with_name("plant.py")
TINY = {
    "networks": {"hidden": [16]},
    "pretrain": {"cloning_updates": 100, "offline_updates": 20, "action_noise": 0.05},
    "mismatch": {"hidden": [16], "pretrain_updates": 20, "updates": 5},
    "learner": {"batch_size": 32, "update_ratio": 0.05, "critic_warmup": 0},
}


def ledge_values(folder):
    """The settings of a run on the ledge, whose data this records in `folder`."""
    task, data = TaskSettings(env="ledge:make", code=[LEDGE_FILE]), folder / "calm.parquet"
    with make_env(task) as env:
        policy = load_prior(PriorSettings(policy="ledge:calm", noise=0.02), describe(env))
        parquet.write(collect(env, [policy], 300, 0), origin_of(task, env, policy, 0), data)
    return {**TINY, "env": task.env, "code": [str(LEDGE_FILE)], "data": str(data), "budget": 600, "gate": {"count": 4}}


def plant_values(ledge, journal, gain):
    """The settings of a run of 30 episodes on the plant, which has the spaces of the ledge and so can use its data."""
    plant = {"env": "plant:make", "code": [str(PLANT_FILE)], "env_config": {"journal": str(journal), "gain": gain}}
    gate = {"max_episodes": 8}  # enough to certify a gain of 3, and half of what one of 1.1 takes
    return ledge | plant | {"priors": {"old": {"policy": "plant:controller"}}, "budget": 300, "gate": gate}
