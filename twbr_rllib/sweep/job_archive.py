"""What a job takes to the cluster: one zip file, which Ray unpacks on each node as the job's working folder.

Each of the user's files lies under files/, at its full path on this machine, so relative paths hold as they are.
"""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import write_atomically
from twbr_rllib.settings.data import RECIPES
from twbr_rllib.settings.keys import nest
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.sweep import Sweep
from twbr_rllib.settings.sweep_file import PATH_KEY
from twbr_rllib.settings.sweep_keys import EveryKey
from twbr_rllib.settings.yaml_text import parse_yaml
from twbr_rllib.sweep.plan import JOB_FILES, JOB_FOLDER, configured_files, input_files
from twbr_rllib.sweep.preflight import CheckedSweep

MAX_MEGABYTES = 100  # Ray's job server takes 105

_SWEEP_FILE = "twbr-job.yaml"
_HOLDS_SETTINGS = re.compile(r"^(grid|cases|exclude|methods\.[^.]+)\.")
_READ_AS_IN_THE_FILE = ("cases", "exclude", "methods")  # also when they are typed


@dataclass(frozen=True)
class JobArchive:
    file: Path
    arguments: list[str]  # of `twbr sweep` on the cluster, starting with the sweep file


def archive_file(name: str) -> Path:
    """Ray forgets an archive soon after its job, so it is kept here for a resume."""
    return default_cache_dir() / "jobs" / Path(name).name


def pack(checked: CheckedSweep, overrides: Sequence[str]) -> JobArchive:
    """The same sweep and files give the same archive, which Ray then uploads only once."""
    runs, sweep_file = checked.plan.runs, _place(checked.sweep.folder / _SWEEP_FILE)
    files = {_place(path): path for path in input_files(runs)} | {p.as_posix(): p for p in configured_files(runs)}
    _check_size(list(files.values()))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        zipped.writestr(zipfile.ZipInfo(sweep_file), _sweep_text(checked.sweep))
        for name, path in files.items():
            zipped.writestr(zipfile.ZipInfo(name), path.read_bytes())
    file = archive_file(f"{hashlib.sha256(content.getbuffer()).hexdigest()[:16]}.zip")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content.getvalue())
    return JobArchive(file, [str(JOB_FOLDER / sweep_file), *map(_shipped_override, overrides)])


def _check_size(files: list[Path]) -> None:
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    if megabytes > MAX_MEGABYTES:
        raise InputError(
            f"This sweep's files hold {megabytes:,.0f} MB, and a job takes up to {MAX_MEGABYTES} MB. The largest is "
            f"{max(files, key=lambda file: file.stat().st_size)}. Put them in a folder that all nodes share, and run "
            "the sweep on the head node with --address auto."
        )


def _place(path: Path) -> str:
    return str(PurePosixPath(JOB_FILES, *Path(os.path.normpath(path)).parts[1:]))


def _sweep_text(sweep: Sweep) -> str:
    """With what it extends written out."""
    keys = sweep.keys.model_dump(exclude_unset=True, exclude={"extends"}) | {"name": sweep.name}
    return _yaml(_shipped(keys | sweep.shared, key="", typed_in=None))


def _shipped_override(argument: str) -> str:
    key, _, text = argument.partition("=")
    if key.partition(".")[0].strip().lower() not in EveryKey.model_fields:
        return argument
    [(key, value)] = nest({key.strip(): parse_yaml(text, source=f"`{argument}`")}, EveryKey).items()
    shipped = _shipped(value, key, typed_in=None if key in _READ_AS_IN_THE_FILE else Path.cwd())
    return argument if shipped == value else f"{key}={_yaml(shipped).removesuffix('...').strip()}"


def _shipped(value: Any, key: str, typed_in: Path | None) -> Any:
    """`value`, with each path that does not start from the sweep file leading into the archive."""
    if isinstance(value, Mapping):
        return {name: _shipped(one, f"{key}.{name}".lstrip("."), typed_in) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_shipped(item, key, typed_in) for item in value]
    if not isinstance(value, str) or value in RECIPES or not PATH_KEY.fullmatch(_HOLDS_SETTINGS.sub("", key.lower())):
        return value
    path = (typed_in or Path()) / Path(value).expanduser()
    return str(JOB_FOLDER / _place(path)) if path.is_absolute() else value


def _yaml(value: Any) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width, writer.representer.sort_base_mapping_type_on_output = True, 10**9, False
    writer.dump(value, text)
    return text.getvalue().strip()
