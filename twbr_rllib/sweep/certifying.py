"""Spending the episodes that a policy which is better so far still needs.

The stored run is the record: it is saved after every wave and before the tables, so no episode is dropped or repeated.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace

from twbr_rllib.checkpoints.file import CorruptCheckpoint
from twbr_rllib.errors import InputError
from twbr_rllib.loop.run import Run
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.rows import Answer, GateRow, RunIdentity, Status
from twbr_rllib.records.tables import write_run
from twbr_rllib.sweep.locks import Lock, driving
from twbr_rllib.sweep.recorder import Recorder
from twbr_rllib.sweep.signals import StopRequest
from twbr_rllib.sweep.stored_run import dump_run, load_run, same_target
from twbr_rllib.sweep.summary import counted, next_command, run_label, with_failures

Tell = Callable[[Iterable[str]], None]


def certify_run(folder: ResultsFolder, chosen: Row, show: ShowProgress, tell: Tell, stop: StopRequest) -> bool:
    """Whether its gate ended. After a request to stop it returns once the wave under way is saved."""
    _require_something_to_certify(folder, chosen)
    identity = RunIdentity(**{field.name: chosen[field.name] for field in fields(RunIdentity)})
    use_one_thread()
    # The note keeps a command with other settings from setting this run aside meanwhile.
    with driving(folder, json.dumps([vars(identity)]).encode()) as driver:
        lock = driver.require_lock(identity.run_id)
        if folder.row(identity.run_id) != chosen:
            raise InputError(
                f"This run has no part of its own in {folder.path}, or another command has just changed it. Give the "
                "folder that the run wrote, and try again."
            )
        with same_target(chosen) as (settings, env):
            file = folder.to_certify(identity.run_id)
            try:
                run = load_run(file.read_bytes(), settings, env)
            except CorruptCheckpoint as error:
                raise InputError(f"{file} is damaged. Copy it again, or run afresh.") from error
            if run.steps < identity.budget:
                raise InputError(
                    f"{file} is older than the run's tables, so it would repeat episodes of the same test. Put back "
                    "the file that was written last, or run afresh."
                )
            return _Certification(folder, chosen, identity, lock, run).play(show, tell, stop)


def _require_something_to_certify(folder: ResultsFolder, run: Row) -> None:
    name, file = f"The run {run_label(run)}", folder.to_certify(run["run_id"])
    if run["status"] != Status.FINISHED:
        raise InputError(f"{name} is {run['status']}. Only a finished run has a policy to certify, so finish it first.")
    if run["answer"] is None:
        raise InputError(
            f"{name} is from an earlier release, which kept nothing that its test could go on from. Run it again."
        )
    if run["answer"] == Answer.CERTIFIED:
        command = next_command(folder, run)
        raise InputError(f"{name} is certified already.{f' Next: {command}' if command else ''}")
    if run["answer"] == Answer.KEEP_CONTROLLER:
        raise InputError(f"{name} has no better policy to certify. {run['statement']}")
    if not file.exists():
        raise InputError(f"{file} is missing, and it holds the policy to certify. Copy the whole folder again.")


@dataclass(frozen=True)
class _Certification:
    folder: ResultsFolder
    row: Row  # as this command found it
    identity: RunIdentity
    lock: Lock
    run: Run

    def play(self, show: ShowProgress, tell: Tell, stop: StopRequest) -> bool:
        run, earlier_notices = self.run, (self.row["notices"] or "").splitlines()
        # A run that is done and ahead of its tables was killed before it had written its verdict there.
        if run.done and run.steps == self.identity.budget:
            run.extend()
        most = run.episodes_left
        tell([f"Playing up to {counted(most, 'episode')} on {self.identity.env}."] if most else [])
        with stop.deferred():
            is_playing = self._save(stop)
            while is_playing:
                run.step()
                is_playing = self._save(stop)
                tell(notice for notice in run.notices if notice not in earlier_notices)
                left = run.episodes_left if run.is_certifying else 0
                show(with_failures("Certifying", run.summary().failures), most - left, most)
        return run.done

    def _save(self, stop: StopRequest) -> bool:
        """Whether another wave is to be played."""
        run, is_playing = self.run, self.run.is_certifying and not stop.is_made
        identity = replace(self.identity, budget=run.steps)
        self.lock.require()
        self.folder.to_certify(identity.run_id).write_bytes(dump_run(run, is_playing=is_playing))
        if run.done:
            Recorder(self.folder, identity, self.lock).update(run)
        elif run.steps > self.identity.budget:
            self._write_so_far(identity)
        return is_playing

    def _write_so_far(self, identity: RunIdentity) -> None:
        """It stays finished, or a sweep would start it again. An open gate has no row, so the earlier ones stay."""
        left = self.run.episodes_left
        statement = (
            "BETTER SO FAR, NOT CERTIFIED: `twbr certify` has begun the new policy's test, and finishing it takes up "
            f"to {counted(left, 'more episode')}."
        )
        summary = replace(
            self.run.summary(),
            answer=Answer.BETTER_SO_FAR,
            episodes_needed=left,
            statement=statement,
            delta_spent=self.row["delta_spent"],
        )
        rows = self.folder.rows("gates", identity.run_id)
        gates = [GateRow(**{field.name: row[field.name] for field in fields(GateRow)}) for row in rows]
        write_run(self.folder.path, identity, Status.FINISHED, summary, replace(self.run.history, gates=gates))
