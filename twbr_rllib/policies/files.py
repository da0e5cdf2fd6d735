"""Our policy file: safetensors, so that loading one runs no code. Arrays are tensors, and the rest is a JSON header."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from twbr_rllib.errors import InputError
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.imported import ImportedPolicy, NetworkPolicy, OnnxPolicy
from twbr_rllib.records.files import check_format_version, write_atomically
from twbr_rllib.settings.paths import first_bytes

FORMAT_VERSION = 1
# One key for the whole header: safetensors writes several in any order, and equal policies should be equal files.
HEADER_KEY = "twbr_policy"

StoredPolicy = GaussianPolicy | ImportedPolicy

_KINDS: dict[str, type[StoredPolicy]] = {"gaussian": GaussianPolicy, "network": NetworkPolicy, "onnx": OnnxPolicy}
_LAYERED = ("weights", "biases")


def save_policy(policy: StoredPolicy, path: str | Path) -> None:
    [kind] = [name for name, kind in _KINDS.items() if isinstance(policy, kind)]
    arrays: dict[str, np.ndarray] = {}
    header: dict[str, Any] = {"format_version": FORMAT_VERSION, "kind": kind, "hash": policy.hash}
    for name, value in ((field.name, getattr(policy, field.name)) for field in fields(policy)):
        if name in _LAYERED:
            header["layers"] = len(value)
            arrays |= {f"{name}.{layer}": array for layer, array in enumerate(value)}
        else:
            (arrays if isinstance(value, np.ndarray) else header)[name] = value
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write_atomically(path, save(contiguous, metadata={HEADER_KEY: json.dumps(header)}))


def load_policy(path: str | Path) -> GaussianPolicy:
    """For a file that is known to hold a policy of our own."""
    policy = load_any_policy(path)
    if not isinstance(policy, GaussianPolicy):
        raise InputError(f"{path} holds an imported prior, not a policy that twbr trained.")
    return policy


def load_any_policy(path: str | Path) -> StoredPolicy:
    first_bytes(Path(path))
    try:
        with safe_open(path, framework="numpy") as file:
            header = _header(file.metadata() or {}, path)
            kind = _KINDS[header.get("kind", "gaussian")]
            policy = kind(**{field.name: _field(field.name, header, file) for field in fields(kind)})
        is_intact = policy.hash == header["hash"]
    except (SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise InputError(
            f"{path} is truncated, or is not a policy file ({error}). Give a .safetensors file that twbr wrote."
        ) from error
    if not is_intact:
        raise InputError(f"{path} is damaged: its weights are not those that were saved. Copy it again.")
    return policy


def _field(name: str, header: dict[str, Any], file: Any) -> Any:
    if name in _LAYERED:
        return tuple(file.get_tensor(f"{name}.{layer}") for layer in range(header["layers"]))
    if name not in header:
        return file.get_tensor(name)
    return tuple(header[name]) if isinstance(header[name], list) else header[name]


def _header(metadata: dict[str, str], path: str | Path) -> dict:
    if HEADER_KEY not in metadata:
        raise InputError(
            f"{path} holds tensors, but not a deep policy that twbr wrote. Wrap the model as module:object."
        )
    header = json.loads(metadata[HEADER_KEY])
    check_format_version(path, header["format_version"], FORMAT_VERSION)
    return header
