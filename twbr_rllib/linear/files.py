"""A linear policy's file: safetensors, with the feature table in it, or the name of the user's feature map."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from twbr_rllib.errors import InputError
from twbr_rllib.linear.features import Features, NamedFeatures, TableFeatures
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.records.files import check_format_version, write_atomically
from twbr_rllib.settings.paths import first_bytes

FORMAT_VERSION = 1
HEADER_KEY = "twbr_linear_policy"


def save_linear_policy(policy: LinearPolicy, path: str | Path) -> None:
    features = policy.features
    header: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "exploration": policy.exploration,
        "hash": policy.hash,
    }
    if isinstance(features, TableFeatures):
        arrays = {"pairs": features.pairs, "states": features.states}
    else:
        arrays = {"actions": features.actions}
        header["features"] = {"name": features.name, "discrete": features.discrete}
    contiguous = {name: array.copy(order="C") for name, array in (arrays | {"weights": policy.weights}).items()}
    write_atomically(path, save(contiguous, metadata={HEADER_KEY: json.dumps(header)}))


def is_linear_policy(path: str | Path) -> bool:
    first_bytes(Path(path))
    try:
        with safe_open(path, framework="numpy") as file:
            return HEADER_KEY in (file.metadata() or {})
    except SafetensorError:
        return False


def load_linear_policy(path: str | Path, features: Features | str | None = None) -> LinearPolicy:
    """A file never chooses what code runs, so a user's feature map must be named again here, as `module:function`."""
    if not is_linear_policy(path):
        raise InputError(f"{path} is truncated, or is not a linear policy. Give a file that a linear run wrote.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()[HEADER_KEY])
            check_format_version(path, header["format_version"], FORMAT_VERSION)
            if not isinstance(features, Features):
                features = _saved_features(file, header, features, path)
            policy, saved = LinearPolicy(features, file.get_tensor("weights"), header["exploration"]), header["hash"]
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again.") from error
    if policy.hash != saved:
        raise InputError(
            f"{path} was saved with other features or actions, or is damaged. Use the environment and the feature map, "
            "unedited, of the run that wrote it."
        )
    return policy


def _saved_features(file: safe_open, header: dict, name: str | None, path: str | Path) -> Features:
    if "features" not in header:
        return TableFeatures(file.get_tensor("pairs"), file.get_tensor("states"))
    if name is None:
        raise InputError(
            f"{path} was saved with the feature map {header['features']['name']!r}. Pass it as `features`."
        )
    return NamedFeatures(name, None, file.get_tensor("actions"), header["features"]["discrete"])
