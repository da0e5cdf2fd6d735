"""Datasets that the package can record for itself, from the behaviour policies that it ships."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from twbr_rllib.envs.finite import BEDS, behaviour_of
from twbr_rllib.envs.registry import SHIFTED, SMALL_TASKS
from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.policies.widening import widened
from twbr_rllib.records.messages import System
from twbr_rllib.settings.task import PriorSettings, TaskSettings

BEHAVIOUR_FOLDER = Path(__file__).with_name("behaviour")
SKILLS = ("medium", "expert")
REPLAY_STAGES = ("stage1", "stage2", "stage3", "stage4")  # of learning, between a random policy and a medium one
_ANT_OBSERVATIONS = (27, 105)
_CONTROLLERS: dict[str, dict[str, dict[str, Any]]] = {
    skill: {env: {"policy": f"{module}:{skill}", "noise": noise} for env, module in SMALL_TASKS.items()}
    for skill, noise in zip(SKILLS, (0.5, 0.2), strict=True)
}
_CONTROLLERS["medium"]["twbr/Pasteuriser-v0"] = {"policy": "twbr_rllib.envs.tasks.pasteuriser:PID"}


def behaviour_prior(env: str, skill: str) -> dict[str, Any]:
    """The shipped policy, as an entry of `priors`."""
    env = SHIFTED[env][0] if env in SHIFTED else env
    return _CONTROLLERS.get(skill, {}).get(env) or {"path": str(behaviour_file(env, skill))}


def behaviour_file(env: str, skill: str) -> Path:
    suffix = f"-{skill}.safetensors"
    shipped = {path.name.removesuffix(suffix): path for path in sorted(BEHAVIOUR_FOLDER.glob(f"*{suffix}"))}
    if env not in shipped:
        offered = ", ".join([*shipped, *_CONTROLLERS.get(skill, {})])
        raise InputError(
            f"No `{skill}` policy is shipped for {env}, only for: {offered}. Record data with a policy of your own, as "
            f"in `twbr collect --env {env} --policy POLICY --steps 100000 --out data.parquet`, and set "
            "`data: data.parquet`."
        )
    return shipped[env]


def recipe_policies(task: TaskSettings, system: System) -> list[Policy]:
    if task.data.recipe == "medium-replay":
        if not (BEHAVIOUR_FOLDER / f"{task.env}-{REPLAY_STAGES[0]}.safetensors").exists():
            raise InputError(f"`medium-replay` is for HalfCheetah, Hopper, Walker2d and Ant, and not for {task.env}.")
        return [UniformPolicy(system), *(_behaviour(task, skill, system) for skill in (*REPLAY_STAGES, "medium"))]
    skills = [skill for skill in SKILLS if task.data.recipe in (skill, "mixed")]
    if task.env in BEDS:
        return [behaviour_of(task, skill) for skill in skills]
    return [_behaviour(task, skill, system) for skill in skills]


def load_behaviour(prior: PriorSettings, system: System, *, default_noise: float = 0.0) -> Policy:
    """Ant's policies do without the contact forces that Gymnasium's observation ends in."""
    without_forces, with_forces = _ANT_OBSERVATIONS
    if not (Path(prior.path or "").name.startswith("Ant-") and system.observation_size == with_forces):
        return load_prior(prior, system, default_noise=default_noise)
    policy = load_prior(prior, replace(system, observation_size=without_forces))
    assert isinstance(policy, GaussianPolicy)
    return widened(policy, with_forces)


def _behaviour(task: TaskSettings, skill: str, system: System) -> Policy:
    return load_behaviour(PriorSettings(**behaviour_prior(task.env_name, skill)), system)


def recipe_rows(task: TaskSettings) -> int:
    return task.data.rows or (20_000 if task.env in ("Pendulum-v1", *SMALL_TASKS) else 100_000)
