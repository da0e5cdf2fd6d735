"""The folder's own copies of rows and policies. With them it needs neither the user's files nor the cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Ledger, Upload
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import StoredPolicy, load_any_policy, save_policy
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.plugins import load_code

OFFLINE = "offline"


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (OSError, SafetensorError, InputError) as error:
        raise InputError(f"Cannot read {path}: {error} Restore the whole folder from a copy.") from error


def save_rows(folder: BatchFolder, name: str, rows: Transitions) -> None:
    columns = {key: np.ascontiguousarray(column) for key, column in rows.columns().items() if key != "simulator_states"}
    folder.state(f"{name}.safetensors").write_bytes(safetensors.numpy.save(columns))


def load_rows(folder: BatchFolder, name: str) -> Transitions:
    with reading(folder.state(f"{name}.safetensors")) as path:
        return Transitions(**safetensors.numpy.load_file(path))


def upload_name(upload: Upload) -> str:
    return f"upload-{upload.number}"


def episodes_of(folder: BatchFolder, upload: Upload) -> list[Transitions]:
    """One for each of its entries."""
    rows, ends = load_rows(folder, upload_name(upload)), np.cumsum([entry.length for entry in upload.entries])
    return [rows[end - entry.length : end] for entry, end in zip(upload.entries, ends, strict=True)]


def keep_policy(folder: BatchFolder, policy: StoredPolicy | ScriptedPolicy) -> None:
    save_policy(policy, folder.state(f"policy-{policy.hash}.safetensors"))


def kept_policies(folder: BatchFolder, ledger: Ledger) -> dict[str, StoredPolicy]:
    """By hash: the priors, and every candidate that was proposed."""
    policies = {}
    for known in dict.fromkeys([*ledger.priors.values(), *(request.policy_hash for _, _, request in ledger.planned())]):
        with reading(folder.state(f"policy-{known}.safetensors")) as path:
            policies[known] = load_any_policy(path)
    return policies


def keep_code(folder: BatchFolder, files: tuple[str, ...]) -> None:
    for file in map(Path, files):
        folder.state(file.name).write_bytes(file.read_bytes())


def load_kept_code(folder: BatchFolder, ledger: Ledger) -> None:
    load_code(folder.state(Path(file).name) for file in ledger.settings.code)
