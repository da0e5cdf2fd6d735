"""The user's Python objects, as the names and files that the commands take."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import pandas as pd

from twbr_rllib.data.frames import read_frame
from twbr_rllib.data.reading import Reading, read_files
from twbr_rllib.data.recording import Target
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import write_atomically
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.keys import Values
from twbr_rllib.settings.plugins import lending, lent_name
from twbr_rllib.settings.schema import validated

Log = pd.DataFrame | str | Path
Reward = Callable[[Any, Any, Any], float]


class _KeptOpen(gymnasium.Wrapper):
    """The environment belongs to the caller, and a run closes each one that it makes."""

    def close(self) -> None:
        """Leaves it open."""


def name_env(env: gymnasium.Env | Callable[..., gymnasium.Env] | str, lent: dict[str, Any]) -> str:
    """What has to be lent under that name is added to `lent`."""
    if isinstance(env, str):
        return env
    if isinstance(env, gymnasium.Env):
        lent[name := lent_name("env", env.unwrapped)] = lambda: _KeptOpen(env)
    elif callable(env):
        lent[name := lent_name("env", env)] = env
    else:
        raise InputError(f"`env` is a {type(env).__name__}. Give a gymnasium.Env, a function that makes one, or an id.")
    return name


def name_controller(controller: Any, lent: dict[str, Any], folder: Path, *, is_resumed: bool) -> Values:
    """As an entry under `priors`."""
    if isinstance(controller, str | Path):
        return {"path": str(controller)}
    if type(controller).__module__.startswith("stable_baselines3"):
        file = folder / "controller.zip"
        if not (is_resumed and file.exists()):  # saving it again would change its hash
            controller.save(file)
        return {"path": str(file)}
    if not callable(controller):
        raise InputError(
            f"`controller` is a {type(controller).__name__}, which cannot be called. Give something that takes an "
            "observation and returns an action, a Stable-Baselines3 model, or the path of a policy file."
        )
    lent[name := lent_name("controller", controller)] = controller
    return {"policy": name}


def read_log(
    log: Log, target: Target | None, columns: Mapping[str, Any] | None, reward: Reward | None, *, needs_rewards: bool
) -> Reading:
    name = reward and lent_name("reward", reward)
    with lending({name: reward} if name else {}):
        if isinstance(log, pd.DataFrame):
            return read_frame(log, target, columns=columns, reward=name, needs_rewards=needs_rewards)
        if not isinstance(log, str | Path):
            raise InputError(f"A log is a pandas DataFrame or a file's path, and not a {type(log).__name__}.")
        data = validated(DataSettings, {"paths": str(log), "columns": columns or {}, "reward": name})
        return read_files(data, target, needs_rewards=needs_rewards)


def write_rows(reading: Reading, folder: Path) -> Values:
    """With their rewards and their columns' names. Gives the keys under `data` that read them back."""
    rows, known = reading.transitions, reading.files[0].columns
    names = {}
    for role in ("observations", "actions"):
        given, width = known.get(role, []), getattr(rows, role).shape[1]
        names[role] = given if len(given) == width else [f"{role}_{index}" for index in range(width)]
    names["next_observations"] = [f"{name} after the step" for name in names["observations"]]
    flags = {role: f"the step's {role}" for role in ("rewards", "terminations", "truncations")}
    vectors = [pd.DataFrame(getattr(rows, role), columns=own) for role, own in names.items()]
    table = pd.concat([*vectors, pd.DataFrame({name: getattr(rows, role) for role, name in flags.items()})], axis=1)
    write_atomically(file := folder / f"data-{rows.content_hash()}.parquet", table.to_parquet())
    return {"paths": [str(file)], "columns": names | flags}
