"""Our policy file: safetensors, so that loading one runs no code."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from twbr_rllib.errors import InputError
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.records.files import replacing
from twbr_rllib.settings.paths import first_bytes

FORMAT_VERSION = 1
# One key for the whole header: safetensors writes several in any order, and equal policies should be equal files.
HEADER_KEY = "twbr_policy"
SCALING = ("observation_mean", "observation_std", "action_low", "action_high")


def save_policy(policy: GaussianPolicy, path: str | Path) -> None:
    arrays = {name: getattr(policy, name) for name in SCALING}
    for layer, (weight, bias) in enumerate(zip(policy.weights, policy.biases, strict=True)):
        arrays |= {f"weights.{layer}": weight, f"biases.{layer}": bias}
    header = {
        "format_version": FORMAT_VERSION,
        "layers": len(policy.weights),
        "log_std_range": policy.log_std_range,
        "deterministic": policy.deterministic,
        "hash": policy.hash,
    }
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with replacing(Path(path)) as draft:
        draft.write_bytes(save(contiguous, metadata={HEADER_KEY: json.dumps(header)}))


def load_policy(path: str | Path) -> GaussianPolicy:
    first_bytes(Path(path))
    try:
        with safe_open(path, framework="numpy") as file:
            header = _header(file.metadata() or {}, path)
            policy = GaussianPolicy(
                weights=tuple(file.get_tensor(f"weights.{layer}") for layer in range(header["layers"])),
                biases=tuple(file.get_tensor(f"biases.{layer}") for layer in range(header["layers"])),
                log_std_range=tuple(header["log_std_range"]),
                deterministic=header["deterministic"],
                **{name: file.get_tensor(name) for name in SCALING},
            )
    except (SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise InputError(
            f"{path} is truncated, or is not a policy file ({error}). Give a .safetensors file that twbr wrote."
        ) from error
    if policy.hash != header["hash"]:
        raise InputError(f"{path} is damaged: its weights are not those that were saved. Copy it again.")
    return policy


def _header(metadata: dict[str, str], path: str | Path) -> dict:
    if HEADER_KEY not in metadata:
        raise InputError(f"{path} holds tensors, but twbr did not write it. Wrap the model as module:object.")
    header = json.loads(metadata[HEADER_KEY])
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} has policy format {header['format_version']}, from a later release. Upgrade twbr.")
    return header
