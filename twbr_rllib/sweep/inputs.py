"""The user's own files that a sweep reads."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from twbr_rllib.settings.data import parts_of
from twbr_rllib.sweep.plan import PlannedRun


def input_files(runs: Iterable[PlannedRun]) -> list[Path]:
    """Data, priors and code."""
    datasets: set[str] = set()
    priors: set[str] = set()
    code: set[str] = set()
    for run in runs:
        datasets.update(run.settings.data.paths)
        priors.update(path for prior in run.settings.priors.values() for path in prior.files().values())
        code.update(run.settings.code)
    parts = [part for path in datasets for part in parts_of(Path(path))]
    weights = [file for path in priors for file in _external_weights(Path(path))]
    return sorted({*parts, *weights, *map(Path, priors | code)})


def configured_files(runs: Iterable[PlannedRun]) -> list[Path]:
    """What `env_config` names below the working folder, such as a simulator's model or a folder of meshes."""
    texts = {text for run in runs for text in _texts(run.settings.env_config)}
    named = [Path(text) for text in texts if os.path.exists(text)]  # noqa: PTH110, since any text may come
    below = [path for path in named if path.parts and not path.is_absolute() and ".." not in path.parts]
    return sorted({file for path in below for file in (path, *path.rglob("*")) if file.is_file()})


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _external_weights(prior: Path) -> set[Path]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        tensors = onnx.load(prior, format="protobuf", load_external_data=False).graph.initializer
    except DecodeError:  # a policy of another format
        return set()
    named = {prior.parent / entry.value for one in tensors for entry in one.external_data if entry.key == "location"}
    return named | set(filter(Path.is_file, (Path(f"{prior}.data"), Path(f"{prior}_data"))))  # a run's id covers these
