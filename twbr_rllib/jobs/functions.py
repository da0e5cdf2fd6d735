"""What `twbr diagnose`, `run`, `certify` and `export` do, as functions of Python objects."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import gymnasium
import pandas as pd
import torch

from twbr_rllib.cli.console import progress_bars, telling_once
from twbr_rllib.data.loading import load_offline
from twbr_rllib.data.reading import target_of
from twbr_rllib.data.summary import columns_note
from twbr_rllib.diagnose import diagnosis
from twbr_rllib.errors import InputError
from twbr_rllib.export.files import export_run
from twbr_rllib.jobs.inputs import Log, Reward, name_controller, name_env, read_log, write_rows
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.rows import Answer
from twbr_rllib.settings.keys import merge, nest
from twbr_rllib.settings.plugins import lending
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.sweep import Sweep
from twbr_rllib.settings.sweep_keys import SweepKeys
from twbr_rllib.sweep.certifying import certify_run
from twbr_rllib.sweep.in_process import run_first_cell
from twbr_rllib.sweep.preflight import check_sweep
from twbr_rllib.sweep.search import cells_of
from twbr_rllib.sweep.signals import StopRequest


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run. Everything is read from its folder, on which the commands work too."""

    folder: Path
    _run_id: str
    _lent: Mapping[str, Any]

    def __repr__(self) -> str:
        return textwrap.fill(self.statement, 100)

    @property
    def answer(self) -> Answer:
        return Answer(self._row["answer"])

    @property
    def statement(self) -> str:
        return self._row["statement"]

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode that was played."""
        return pd.DataFrame(ResultsFolder(self.folder).rows("episodes", self._run_id))

    def certify(self) -> Self:
        """After an answer of `better_so_far`, plays the episodes that the test still needs."""
        stop = StopRequest()
        with _working(self._lent) as show:
            if not certify_run(ResultsFolder(self.folder), self._row, show, telling_once(), stop):
                raise KeyboardInterrupt("Stopped. certify() goes on from here.")
        return self

    def export(self, out: str | Path, *, overwrite: bool = False) -> dict[str, Any]:
        """Writes the deployed policy and its certificate, and gives the certificate."""
        folder, out = ResultsFolder(self.folder), Path(out).expanduser()
        return export_run(folder, [self._run_id], out, deterministic=False, overwrite=overwrite)

    @property
    def _row(self) -> Row:
        return ResultsFolder(self.folder).runs(self._run_id)[self._run_id]


def diagnose(
    old: Log, new: Log, *, columns: Mapping[str, Any] | None = None, reward: Reward | None = None, **settings: Any
) -> diagnosis.Diagnosis:
    """What changed between two logs, and which old rows are still valid. Print the result, or `save` it."""
    resolved = resolve_run(merge({"env": ""}, nest(settings)))
    with _working({}) as show:
        first, second = (read_log(log, None, columns, reward, needs_rewards=False) for log in (old, new))
        return diagnosis.diagnose(first, second, resolved, show=show)


def fine_tune(
    data: Log,
    env: gymnasium.Env | Callable[..., gymnasium.Env] | str,
    controller: Any = None,
    *,
    columns: Mapping[str, Any] | None = None,
    reward: Reward | None = None,
    episodes: int | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    **settings: Any,
) -> Result:
    """Improve `controller` on `env`, with the help of the old `data`.

    `columns` says which of the data's columns have which role, and `reward` gives a step's reward from its
    observation, action and next observation if the data holds none. `episodes` is the budget. Every other keyword is a
    key of a sweep file, such as `limits` or `seed`. The results go to `out`, by default a new folder under `results`.
    With `resume`, a run that was stopped there goes on.
    """
    folder = Path(out or f"results/{datetime.now().astimezone():%Y-%m-%d-%H%M%S-%f}").expanduser().absolute()
    _require_fit(folder, settings, has_controller=controller is not None, episodes=episodes, resume=resume)
    lent: dict[str, Any] = {}
    values = merge(nest(settings), {"env": name_env(env, lent)})
    with _working(lent) as show:
        target = target_of(resolve_run(values | {"history": 1}).with_paths_under(Path.cwd()))
        reading = read_log(data, target, columns, reward, needs_rewards=True)
    assert target.system is not None
    if episodes is not None:
        values["budget"] = episodes * target.system.max_episode_steps
    (inputs := folder / "inputs").mkdir(parents=True, exist_ok=True)
    if controller is not None:
        values["priors"] = {"current": name_controller(controller, lent, inputs, is_resumed=_has_run(folder))}
    values["data"] = write_rows(reading, inputs)
    sweep, stop, tell = Sweep(folder.name, SweepKeys(), Path.cwd(), values, {}, {}, {}), StopRequest(), telling_once()
    with _working(lent) as show:
        checked = check_sweep(sweep, cells_of(sweep), folder, show)
        [planned] = checked.plan.runs
        if changes := checked.resumption.stale.values():
            raise InputError(f"The run in {folder} cannot go on, since this has changed: {', '.join(changes)}.")
        # The run's own note would name the columns of its copy of the data.
        of_copy = columns_note(load_offline(planned.settings, checked.cache_dir).columns)
        notes = [columns_note(reading.files[0].columns), *reading.warnings, *checked.notes, planned.trials]
        checked = replace(checked, notes=[note for note in notes if note not in ("", of_copy)])
        if not run_first_cell(checked, "cpu", show, tell, stop):
            raise KeyboardInterrupt(f"Stopped. To go on, call it again with out={str(folder)!r} and resume=True.")
    return Result(folder, planned.identity.run_id, lent)


def _require_fit(
    folder: Path, settings: Mapping[str, Any], *, has_controller: bool, episodes: int | None, resume: bool
) -> None:
    if has_controller and "priors" in settings:
        raise InputError("Give either `controller` or `priors`.")
    if episodes is not None and "budget" in settings:
        raise InputError("Give either `episodes` or a `budget` in steps.")
    if _has_run(folder) and not resume:
        raise InputError(
            f"{folder} holds a run already. Give another `out`. To go on with that run, give resume=True, but only if "
            "the environment and the controller are unchanged: twbr cannot tell that of Python objects."
        )


def _has_run(folder: Path) -> bool:
    return (results := ResultsFolder(folder)).has_tables and bool(results.runs())


@contextmanager
def _working(lent: Mapping[str, Any]) -> Iterator[ShowProgress]:
    """The work runs on one thread, and the caller's torch gets its own back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with lending(lent), progress_bars() as show:
            yield show
    finally:
        torch.set_num_threads(threads)
