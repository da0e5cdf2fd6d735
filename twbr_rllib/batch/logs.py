"""Uploaded files as whole episodes. Nothing is dropped or mended here, since that could change a return."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.batch.wording import counted
from twbr_rllib.data.boundaries import mend_episodes
from twbr_rllib.data.checks import require_sizes
from twbr_rllib.data.formats import read_recording
from twbr_rllib.data.recording import Recording, Target
from twbr_rllib.data.repairs import scale_actions
from twbr_rllib.data.rewards import with_rewards
from twbr_rllib.data.roles import ignored_columns, plain
from twbr_rllib.errors import InputError
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.limits import Limits
from twbr_rllib.records.history import ObservationHistory, with_histories
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings

_COST, _SUCCESS, _COMMAND = "cost", "(is)?success", r"command\d*"
_FINEST = 7  # significant digits, as many as float32 has


@dataclass(frozen=True, eq=False)
class Log:
    """One episode, without any history."""

    source: str
    rows: Transitions
    lacks_last: bool
    cost: float | None
    succeeded: bool | None  # None without a column `success`
    aborted: bool
    sample_time: float | None
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # of its file, by role

    @property
    def failed(self) -> bool:
        return self.aborted or bool(self.rows.terminations[-1] and not self.succeeded)

    @property
    def is_unmarked(self) -> bool:
        return self.succeeded is None and bool(self.rows.terminations[-1])

    @cached_property
    def roundings(self) -> tuple[Array, Array]:
        """Of the observations, and of the actions."""
        return rounding_of(self.rows.observations), rounding_of(self.rows.actions)


def rounding_of(values: Array) -> Array:
    """For each column of [N, C]: the place of the last digit that its largest numbers were written with."""
    sizes = np.abs(values).astype(np.float64)
    decade = 10 ** np.floor(np.log10(sizes.max(axis=0).clip(min=1e-30)))
    largest, rounding = np.where(sizes >= decade, sizes, 0), decade / 10 ** (_FINEST - 1)
    for digits in range(_FINEST - 1, 1, -1):  # fewer than two are taken for round numbers, such as flags
        place = decade / 10 ** (digits - 1)
        fits = np.abs(largest - place * np.round(largest / place)) <= 2e-7 * largest
        rounding = np.where(fits.all(axis=0), place, rounding)
    return rounding.astype(np.float32)


def as_policies_see(rows: Transitions, history: int) -> Transitions:
    """One episode, with that `history`."""
    if len(rows) > 1 or history == 1:
        return with_histories(rows, history)
    steps = ObservationHistory(history, rows.observations.shape[1], rows.actions.shape[1])
    start = steps.start(rows.observations)
    return replace(
        rows, observations=start, next_observations=steps.advance(start, rows.actions, rows.next_observations)
    )


def read_logs(
    path: Path,
    settings: DataSettings,
    system: System,
    *,
    needs_costs: bool,
    needs_commands: bool = False,
    limits: Limits | None = None,
) -> list[Log]:
    recording = read_recording(path, settings)
    costs, successes = (next(iter(_columns(path, recording, settings, names)), None) for names in (_COST, _SUCCESS))
    commands = _columns(path, recording, settings, _COMMAND)
    try:
        if needs_commands and len(commands) != system.action_size:
            raise InputError(
                f"It has {counted(len(commands), 'column')} called `command` or `command_N`, and needs one for each "
                f"of {counted(system.action_size, 'action')}: your controller's output, before any correction."
            )
        if needs_costs and (costs is None or not np.isfinite(costs).all()):
            raise InputError("gate.max_cost is set, so it needs a column `cost` with a number in every row.")
        require_sizes(recording, Target("this folder's system", system))
        if settings.normalised_actions:
            recording = scale_actions(recording, system)
        with np.errstate(invalid="ignore", over="ignore"):
            # Guessing at time-outs would make an episode's end depend on the others in its file.
            recording = mend_episodes(replace(recording, marks_timeouts=True), system.max_episode_steps)
            recording = with_rewards(recording, settings.reward)
        if needs_commands:
            recording = _with_commands(recording, np.column_stack(commands), settings, system)
        logs = list(_split(path, recording, system, costs, successes))
        return [_until_crossing(log, limits) for log in logs] if limits else logs
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _columns(path: Path, recording: Recording, settings: DataSettings, pattern: str) -> list[Array]:
    """Further numbers for each step. Each is read in the place of the reward, so that it lines up with the rows."""
    unread = recording.columns.get("unread", [])
    names = [name for name in unread if re.fullmatch(pattern, plain(name))]
    names = sorted(
        set(names) - ignored_columns(unread, settings.columns), key=lambda name: (len(plain(name)), plain(name), name)
    )
    ignored = (*(settings.columns.ignore or ()), *recording.columns.get("rewards", []))
    roles = (settings.columns.model_copy(update={"rewards": name, "ignore": ignored}) for name in names)
    return [read_recording(path, settings.model_copy(update={"columns": each})).transitions.rewards for each in roles]


def _with_commands(recording: Recording, commands: Array, settings: DataSettings, system: System) -> Recording:
    """They are logged in the actions' units, and may lie past their range."""
    if settings.normalised_actions:
        as_actions = replace(recording, transitions=replace(recording.transitions, actions=commands))
        commands = scale_actions(as_actions, system).transitions.actions
    commands = commands.clip(system.action_low, system.action_high).astype(np.float32)
    return replace(recording, transitions=replace(recording.transitions, commands=commands))


def _until_crossing(log: Log, limits: Limits) -> Log:
    """As in any other run, an episode ends where it crosses a limit, and has failed."""
    if (rows := limits.until_crossing(log.rows)) is None:
        return log
    return replace(
        log, rows=rows, lacks_last=log.lacks_last and len(rows) == len(log.rows), succeeded=False, aborted=False
    )


def _split(
    path: Path, recording: Recording, system: System, costs: Array | None, successes: Array | None
) -> Iterator[Log]:
    starts, unread = recording.transitions.episode_starts(), recording.columns.get("unread", [])
    further = {"also": [name for name in unread if re.fullmatch("|".join([_COST, _SUCCESS, _COMMAND]), plain(name))]}
    further["unread"] = [name for name in unread if name not in further["also"]]
    columns = {role: names for role, names in (dict(recording.columns) | further).items() if names}
    is_any_end = any(plain(name) in ("done", "dones") for name in recording.columns.get("terminations", []))
    for place, (start, end) in enumerate(zip(starts, [*starts[1:], len(recording.transitions)], strict=True), 1):
        rows, where = recording.transitions[start:end], f"its episode {place}"
        _require_whole(rows, system, where)
        if is_any_end and (rows.truncations[-1] or len(rows) == system.max_episode_steps):
            rows = replace(
                rows, terminations=np.zeros_like(rows.terminations), truncations=rows.terminations | rows.truncations
            )
        yield Log(
            source=str(path) if len(starts) == 1 else f"{path} ({where})",
            rows=replace(rows, truncations=rows.truncations & ~rows.terminations, simulator_states=None),
            lacks_last=bool(recording.lacks_next[end - 1]),
            cost=None if costs is None else float(np.nan_to_num(costs[start:end]).sum(dtype=np.float64)),
            succeeded=None if successes is None else bool(successes[end - 1] > 0),
            aborted=len(rows) < system.max_episode_steps and not rows.terminations[-1],
            sample_time=None if recording.times is None else _median_step(recording.times[start:end]),
            columns=columns,
        )


def _require_whole(rows: Transitions, system: System, where: str) -> None:
    if len(rows) > system.max_episode_steps:
        raise InputError(
            f"{where} has {len(rows):,} steps, and max_episode_steps is {system.max_episode_steps:,}. If episodes have "
            "run together, give each its own label in an `episode` column. A closing row must leave its action blank."
        )
    numbers = np.column_stack([rows.observations, rows.actions, rows.rewards, rows.next_observations])
    if (unusable := ~np.isfinite(numbers).all(axis=1)).any():
        raise InputError(
            f"{where} has a NaN, an infinity or a blank at step {unusable.argmax():,}, counted from 0, so its return "
            "is unknown. Fill that in, or delete the episode's rows from there on: it then counts as aborted."
        )
    if rows.commands is not None and (blank := np.isnan(rows.commands).any(axis=1)).any():
        raise InputError(f"{where} has no `command` at step {blank.argmax():,}, counted from 0. Fill that in.")


def _median_step(times: NDArray[np.float64]) -> float | None:
    """Over ten rows at a time, where there are so many, since a clock may tick more coarsely than the samples come."""
    span = 10 if len(times) > 20 else 1
    steps = (times[span:] - times[:-span]) / span
    steps = steps[np.isfinite(steps)]
    return float(np.median(steps)) if len(steps) > 1 and np.median(steps) > 0 else None
