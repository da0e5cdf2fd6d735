"""Datasets that the package can record for itself, from the behaviour policies that it ships."""

from pathlib import Path
from typing import Any

from twbr_rllib.envs.finite import BEDS, behaviour_of
from twbr_rllib.envs.registry import SHIFTED, SMALL_TASKS
from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.records.messages import System
from twbr_rllib.settings.task import PriorSettings, TaskSettings

BEHAVIOUR_FOLDER = Path(__file__).with_name("behaviour")
SKILLS = ("medium", "expert")
_CONTROLLER_NOISE = {"medium": 0.5, "expert": 0.2}


def behaviour_prior(env: str, skill: str) -> dict[str, Any]:
    """The shipped policy, as an entry of `priors`."""
    env = SHIFTED[env][0] if env in SHIFTED else env
    if env in SMALL_TASKS:
        return {"policy": f"{SMALL_TASKS[env]}:{skill}", "noise": _CONTROLLER_NOISE[skill]}
    return {"path": str(behaviour_file(env, skill))}


def behaviour_file(env: str, skill: str) -> Path:
    suffix = f"-{skill}.safetensors"
    shipped = {path.name.removesuffix(suffix): path for path in sorted(BEHAVIOUR_FOLDER.glob(f"*{suffix}"))}
    if env not in shipped:
        raise InputError(
            f"No `{skill}` policy is shipped for {env}, only for: {', '.join([*shipped, *SMALL_TASKS])}. Record data "
            f"with a policy of your own, as in `twbr collect --env {env} --policy POLICY --steps 100000 --out "
            "data.parquet`, and set `data: data.parquet`."
        )
    return shipped[env]


def recipe_policies(task: TaskSettings, system: System) -> list[Policy]:
    skills = [skill for skill in SKILLS if task.data.recipe in (skill, "mixed")]
    if task.env in BEDS:
        return [behaviour_of(task, skill) for skill in skills]
    return [load_prior(PriorSettings(**behaviour_prior(task.env_name, skill)), system) for skill in skills]


def recipe_rows(task: TaskSettings) -> int:
    return task.data.rows or (20_000 if task.env in ("Pendulum-v1", *SMALL_TASKS) else 100_000)
