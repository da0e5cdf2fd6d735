"""The result tables of a run that the user's own script or Tuner drives. Its checkpoints are theirs to keep."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from twbr_rllib.errors import InputError
from twbr_rllib.loop.run import Run
from twbr_rllib.records.files import StorageError
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.messages import silent
from twbr_rllib.records.rows import Answer, RunIdentity, Status
from twbr_rllib.records.tables import add_columns, lacks_columns
from twbr_rllib.settings.grid import Cell
from twbr_rllib.settings.paths import content_key
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.sweep.locks import driving
from twbr_rllib.sweep.plan import plan_runs
from twbr_rllib.sweep.recorder import Recorder


def identity_of(settings: RunSettings, cache_dir: Path, trial: str | None) -> RunIdentity:
    """With a sweep's id, except for a `trial` of a population, which stays one run while its settings change.

    A trial is not told which settings Tune varies, so its variant is a hash of all but the seed.
    """
    variant = f"config={content_key(trial or settings.content_dump() | {'seed': 0})[:8]}"
    [planned] = plan_runs("rllib", [Cell(settings, variant)], cache_dir, silent).runs
    return replace(planned.identity, run_id=content_key(trial)) if trial else planned.identity


class RunTables:
    def __init__(self, folder: ResultsFolder, identity: RunIdentity) -> None:
        self._folder, self._identity = folder, identity
        self._recorder: Recorder | None = None
        self._held = ExitStack()
        self._has_warned = False

    @contextmanager
    def recording(self, run: Run) -> Iterator[None]:
        """Around each step."""
        self._recorder = recorder = self._recorder or self._open(run)
        if recorder is None:
            yield
            return
        try:
            with recorder.marking_errors():
                yield
                recorder.identity = replace(self._identity, budget=max(self._identity.budget, run.steps))
                recorder.update(run)
        except BaseException:
            self.close()  # a restore may follow
            raise
        if run.done:
            self.close()

    def refuse_a_second_try(self, run: Run) -> None:
        row = self._folder.row(self._identity.run_id)
        if row and row["budget"] > max(self._identity.budget, run.steps):
            raise InputError(
                f"This run's test has gone on since, as {self._folder.path} shows, and a second try would void its "
                f"confidence. See its answer with `twbr status`."
            )

    def close(self) -> None:
        recorder, self._recorder = self._recorder, None
        with self._held, suppress(StorageError):
            if recorder:
                recorder.suspend()

    def _open(self, run: Run) -> Recorder | None:
        """None while another trial with the same settings and seed writes this run, and once one has finished it."""
        folder, run_id = self._folder, self._identity.run_id
        folder.require_writable()
        with ExitStack() as held:
            driver = held.enter_context(driving(folder, json.dumps([vars(self._identity)]).encode()))
            if (lock := driver.try_lock(run_id)) and self._may_write(run):
                for earlier in folder.runs():
                    if lacks_columns(folder.path, earlier):
                        add_columns(folder.path, earlier)
                folder.create()
                self._held = held.pop_all()
                recorder = Recorder(folder, self._identity, lock, only_if_finished=run.is_certifying)
                recorder.start()
                return recorder
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "%s has a run with these settings and this seed, which is kept. To record this one too, give another "
                "seed or another results_dir.",
                folder.path,
            )
        return None

    def _may_write(self, run: Run) -> bool:
        row = self._folder.row(self._identity.run_id)
        if row is None or row["status"] != Status.FINISHED:
            return True
        return run.is_certifying and row["answer"] == Answer.BETTER_SO_FAR
