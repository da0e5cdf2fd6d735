"""Our policy file: safetensors, so that loading one runs no code. Arrays are tensors, and the rest is a JSON header."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from twbr_rllib.errors import InputError
from twbr_rllib.policies.external import ExternalPolicy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.imported import ImportedPolicy, NetworkPolicy, OnnxPolicy
from twbr_rllib.policies.limits import Limits
from twbr_rllib.policies.residual import ResidualPolicy
from twbr_rllib.policies.residual_parts import Shield
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.files import check_format_version, write_atomically
from twbr_rllib.settings.paths import first_bytes

FORMAT_VERSION = 2
# One key for the whole header: safetensors writes several in any order, and equal policies should be equal files.
HEADER_KEY = "twbr_policy"

StoredPolicy = GaussianPolicy | ImportedPolicy | ResidualPolicy | ExternalPolicy

# A file has the oldest version that can hold it, so that an earlier release opens all that it could play.
_VERSION_1: dict[str, type] = {"gaussian": GaussianPolicy, "network": NetworkPolicy, "onnx": OnnxPolicy}
_KINDS = _VERSION_1 | {"residual": ResidualPolicy, "external": ExternalPolicy, "limits": Limits, "shield": Shield}
_LAYERED = ("weights", "biases")


def save_policy(policy: StoredPolicy | ScriptedPolicy, path: str | Path) -> None:
    """Of Python code, only the name and the hash are kept."""
    arrays: dict[str, np.ndarray] = {}
    parts = _taken_apart(policy, arrays)
    version = 1 if parts["kind"] in _VERSION_1 else FORMAT_VERSION
    header = {"format_version": version, "kind": parts["kind"], "hash": policy.hash} | parts
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write_atomically(path, save(contiguous, metadata={HEADER_KEY: json.dumps(header)}))


def _taken_apart(whole: Any, arrays: dict[str, np.ndarray], prefix: str = "") -> dict[str, Any]:
    """Its header. Its arrays are added to `arrays`."""
    if isinstance(whole, ScriptedPolicy):
        whole = ExternalPolicy(whole.name, whole.hash)
    [kind] = [name for name, kind in _KINDS.items() if isinstance(whole, kind)]
    header: dict[str, Any] = {"kind": kind}
    for name, value in ((field.name, getattr(whole, field.name)) for field in fields(whole)):
        if name in _LAYERED:
            header["layers"] = len(value)
            arrays |= {f"{prefix}{name}.{layer}": array for layer, array in enumerate(value)}
        elif isinstance(value, np.ndarray):
            arrays[prefix + name] = value
        else:
            header[name] = _taken_apart(value, arrays, f"{prefix}{name}/") if is_dataclass(value) else value
    return header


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
            policy = _put_together(header, file)
        is_intact = policy.hash == header["hash"]
    except (SafetensorError, json.JSONDecodeError, KeyError, AttributeError) as error:
        raise InputError(
            f"{path} is truncated, or is not a policy file ({error}). Give a .safetensors file that twbr wrote."
        ) from error
    if not is_intact:
        raise InputError(f"{path} is damaged: its weights are not those that were saved. Copy it again.")
    return policy


def _put_together(header: dict[str, Any], file: Any, prefix: str = "") -> Any:
    kind = _KINDS[header.get("kind", "gaussian")]
    return kind(**{field.name: _field(field.name, header, file, prefix) for field in fields(kind)})


def _field(name: str, header: dict[str, Any], file: Any, prefix: str) -> Any:
    if name in _LAYERED:
        return tuple(file.get_tensor(f"{prefix}{name}.{layer}") for layer in range(header["layers"]))
    if name not in header:
        return file.get_tensor(prefix + name)
    if isinstance(header[name], dict):
        return _put_together(header[name], file, f"{prefix}{name}/")
    return tuple(header[name]) if isinstance(header[name], list) else header[name]


def _header(metadata: dict[str, str], path: str | Path) -> dict:
    if HEADER_KEY not in metadata:
        raise InputError(
            f"{path} holds tensors, but not a deep policy that twbr wrote. Wrap the model as module:object."
        )
    header = json.loads(metadata[HEADER_KEY])
    check_format_version(path, header["format_version"], FORMAT_VERSION)
    return header
