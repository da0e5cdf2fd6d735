"""sweep.json: the runs that the last sweep in a folder planned, whether or not they have started."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import check_format_version
from twbr_rllib.records.rows import RunIdentity
from twbr_rllib.records.storage import Location, Place

FORMAT_VERSION = 1
FILE_NAME = "sweep.json"
LABELS = ("run_id", "env", "shift_kind", "shift_level", "method", "variant", "seed")


@dataclass(frozen=True)
class Manifest:
    name: str
    runs: list[dict[str, Any]]  # each has the `LABELS`, as in the runs table


def read_manifest(folder: Place) -> Manifest | None:
    """None for a folder in which no sweep has been started."""
    file = Location.of(folder) / FILE_NAME
    if not file.exists():
        return None
    try:
        content = json.loads(file.read_bytes())
        check_format_version(file, content["format_version"], FORMAT_VERSION)
        return Manifest(content["name"], [{label: run[label] for label in LABELS} for run in content["runs"]])
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not the file that twbr writes there. Move it away.") from error


def write_manifest(folder: Place, name: str, identities: Iterable[RunIdentity]) -> None:
    manifest = Manifest(name, [{label: getattr(identity, label) for label in LABELS} for identity in identities])
    if read_manifest(folder) != manifest:  # reading refuses to replace a file that is not ours
        content = {"format_version": FORMAT_VERSION, **vars(manifest)}
        (Location.of(folder) / FILE_NAME).write_bytes(json.dumps(content).encode())
