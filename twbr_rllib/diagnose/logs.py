"""The two logs, checked against each other, and as the model sees them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from twbr_rllib.data.boundaries import episode_lengths
from twbr_rllib.data.reading import Reading, reading_of, repaired
from twbr_rllib.data.roles import listing, plain
from twbr_rllib.data.steps import Steps, assemble
from twbr_rllib.errors import InputError
from twbr_rllib.records.history import ObservationHistory, with_histories
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.run import RunSettings

_ROLES = ("observations", "actions")
_SAMPLE_TIME_SPREAD = 1.05


@dataclass(frozen=True)
class Logs:
    offline: Transitions
    online: Transitions
    history: ObservationHistory
    observation_names: list[str]
    action_names: list[str]
    has_rewards: bool  # in both logs
    warnings: list[str]

    @classmethod
    def of(cls, offline: Reading, online: Reading, settings: RunSettings) -> Self:
        _require_same_columns(offline, online)
        observations, actions = (
            _names(offline, role) or _names(online, role) or _numbered(offline, role) for role in _ROLES
        )
        history = ObservationHistory(settings.history, len(observations), len(actions))
        old, new = (with_histories(reading.transitions, history.length) for reading in (offline, online))
        warnings = [*_warnings(offline, online), *_unused(settings)]
        if not (has_rewards := all(file.has_rewards for reading in (offline, online) for file in reading.files)):
            old, new = (replace(rows, rewards=np.zeros_like(rows.rewards)) for rows in (old, new))
        names = history.names(observations, actions)
        logs = cls(old, _with_known_outcomes(new), history, names, actions, has_rewards, warnings)
        for name, rows in (("offline", logs.offline), ("online", logs.online)):
            if len(rows) < (fewest := settings.mismatch.min_rows):
                raise InputError(
                    f"The {name} data has {len(rows):,} usable rows, and nothing can be estimated from under "
                    f"{fewest:,} (`mismatch.min_rows`). Record more."
                )
        return logs


def as_reading(log: Reading | Transitions, label: str, names: Mapping[str, list[str]]) -> Reading:
    """Bare rows get the repairs of a file. Those write over their arrays, so they work on a copy."""
    if isinstance(log, Reading):
        return log
    columns = {name: np.array(column) for name, column in log.columns().items() if name != "simulator_states"}
    for role, given in names.items():
        if given and len(given) != (width := columns[role].shape[1]):
            raise InputError(f"`{role}` names {len(given)} columns, but the {label} log has {width}. Name each one.")
    recording = assemble(Steps(**columns), trusts_terminations=True)
    named = replace(recording, columns={role: given for role, given in names.items() if given})
    return reading_of([repaired(Path(label), named, DataSettings(), None)])


def system_of(offline: Transitions) -> System:
    """From the offline rows alone, so that their model is cached whatever they are compared with."""
    low, high = offline.actions.min(axis=0), offline.actions.max(axis=0)
    high = np.where(high > low, high, low + 1 + np.abs(low))
    longest = int(episode_lengths(offline).max())
    return System(offline.observations.shape[1], tuple(low.tolist()), tuple(high.tolist()), longest)


def _width(reading: Reading, role: str) -> int:
    return getattr(reading.transitions, role).shape[1]


def _names(reading: Reading, role: str) -> list[str]:
    """Empty unless the log has a column for each number."""
    names = reading.files[0].columns.get(role, [])
    return list(names) if len(names) == _width(reading, role) else []


def _numbered(reading: Reading, role: str) -> list[str]:
    return [f"{role}[{index}]" for index in range(_width(reading, role))]


def _require_same_columns(offline: Reading, online: Reading) -> None:
    for role in _ROLES:
        if _width(offline, role) != _width(online, role):
            raise InputError(
                f"An {role.removesuffix('s')} has {_width(offline, role)} numbers in the offline data, but "
                f"{_width(online, role)} in the online data. Name the columns that both have with --{role}."
            )
        old, new = ([plain(name) for name in _names(reading, role)] for reading in (offline, online))
        if any(one != other and (one in new or other in old) for one, other in zip(old, new, strict=False)):
            raise InputError(
                f"The {role} are {listing(_names(offline, role))} in the offline data, but "
                f"{listing(_names(online, role))} in the online data. List each column with --{role}."
            )


def _with_known_outcomes(rows: Transitions) -> Transitions:
    """A terminal row whose own observation stands in for the next would look like a system that froze."""
    stands_in = rows.terminations & (rows.observations == rows.next_observations).all(axis=1)
    ends_now = np.append(stands_in[1:], False) & ~rows.terminations
    return Transitions(**rows.columns() | {"truncations": rows.truncations | ends_now})[~stands_in]


def _warnings(offline: Reading, online: Reading) -> Iterator[str]:
    yield from (f"Offline: {warning}" for warning in offline.warnings)
    yield from (f"Online: {warning}" for warning in online.warnings)
    old, new = offline.files[0].sample_time, online.files[0].sample_time
    if old and new and max(old, new) > _SAMPLE_TIME_SPREAD * min(old, new):
        yield f"The sample time is {old:.4g} offline, but {new:.4g} online. That alone is a shift of the dynamics."
    known = {file.transitions.content_hash() for file in offline.files}
    if shared := [file.path.name for file in online.files if file.transitions.content_hash() in known]:
        yield f"The rows of {listing(shared)} are in the offline data too, so they cannot show a shift."


def _unused(settings: RunSettings) -> Iterator[str]:
    estimator, weight = settings.mismatch.estimator.type, settings.replay.weight.type
    if (estimator, weight) != ("ensemble", "hard"):
        yield f"The settings name `{estimator}` and `{weight}`, but a diagnosis uses `ensemble` and `hard` weights."
