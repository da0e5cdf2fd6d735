"""Deciding which planned episode each log is, or why the upload is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from twbr_rllib.batch import store
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Entry, Ledger
from twbr_rllib.batch.logs import Log
from twbr_rllib.batch.matching import LogMatch, LogMatcher
from twbr_rllib.batch.misfits import explain
from twbr_rllib.batch.repeats import Seen
from twbr_rllib.batch.wording import listed
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.modes import action_mode

_MOST_PROBLEMS = 40  # explaining one is slow, and only the first are shown


@dataclass
class Intake:
    entries: list[Entry] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)  # one for each entry
    repeats: list[str] = field(default_factory=list)  # what was skipped, and why


def take_in(logs: Sequence[Log], folder: BatchFolder, ledger: Ledger, policies: Mapping[str, StoredPolicy]) -> Intake:
    """Repeats are skipped, since a growing log file holds them. Any other fault refuses the whole upload."""
    sorter, problems = _Sorter(folder, ledger, policies), []
    for log in sorted(logs, key=lambda log: -len(log.rows)):  # a short one fits more, so it chooses last
        if problem := sorter.place(log):
            problems.append(f"{log.source}: {problem}")
        if len(problems) == _MOST_PROBLEMS:
            break
    if problems:
        raise InputError(f"The upload is refused, and nothing has changed.\n{listed(problems)}")
    if not sorter.intake.entries:
        raise InputError(
            "Nothing is new, and an episode is never counted twice. To replace an upload, first withdraw it with "
            f"`twbr batch amend`.\n{listed(sorter.intake.repeats)}"
        )
    return sorter.intake


class _Sorter:
    def __init__(self, folder: BatchFolder, ledger: Ledger, policies: Mapping[str, StoredPolicy]) -> None:
        self.intake = Intake()
        self._ledger, self._matcher = ledger, LogMatcher(ledger, policies)
        self._filled = {slot: entry.source for slot, entry in ledger.entries().items()}
        self._current = [slot.number for slot in ledger.rounds[-1].slots]
        self._tried = {entry.slot for upload in ledger.uploads for entry in upload.entries}
        self._counted, self._withdrawn, self._old = Seen[tuple[Entry, str]](), Seen[Entry](), Seen[bool]()
        for upload in ledger.uploads:
            for entry, rows in zip(upload.entries, store.episodes_of(folder, upload), strict=True):
                if upload.withdrawal:
                    self._withdrawn.add(rows, entry)
                else:
                    self._counted.add(rows, (entry, f"{entry.source} in upload {upload.number}"))
        offline = store.load_rows(folder, store.OFFLINE)
        starts = offline.episode_starts()
        for start, end in zip(starts, np.append(starts[1:], len(offline)), strict=True):
            self._old.add(offline[start:end], True)

    def place(self, log: Log) -> str | None:
        """Gives the problem, if there is one."""
        if twin := self._counted.find(log.rows):
            return self._skip(log, *twin)
        if self._old.find(log.rows):
            return "it is an episode of the old data, which `init` has read."
        replay, before = LogMatch(self._matcher, log), self._withdrawn.find(log.rows)
        # Without noise a log fits every episode of its policy. A withdrawn one may return only to its own place.
        numbers = [before.slot] if before else sorted(self._matcher.planned, key=self._preference)
        if (number := replay.best_fit(each for each in numbers if each not in self._filled)) is None:
            return self._why_unplanned(replay)
        log = replay.with_corrections(number) if self._ledger.settings.residual.enabled else log
        self._enter(log, number, is_second_attempt=before.is_second_attempt if before else number in self._tried)
        return None

    def _skip(self, log: Log, entry: Entry, origin: str) -> str | None:
        """A file that was copied in mid-episode left an abort, which would cost the round if its end were skipped."""
        is_open = self._ledger.open_round is not None and entry.slot in self._current
        goes_further = is_open and entry.aborted and len(log.rows) > entry.length
        if goes_further and LogMatch(self._matcher, log).first_stray(entry.slot) is None:
            return (
                f"it goes on where episode {entry.slot} counts as aborted, after {entry.length:,} steps, from "
                f"{origin}. If that log was only cut short, withdraw its upload with `twbr batch amend`, and upload "
                "again. Otherwise delete the further rows."
            )
        self.intake.repeats.append(f"{log.source} is already recorded as episode {entry.slot}, from {origin}.")
        return None

    def _preference(self, number: int) -> tuple[bool, bool]:
        return number not in self._current, number in self._tried

    def _enter(self, log: Log, number: int, *, is_second_attempt: bool) -> None:
        ledger, rewards = self._ledger, log.rows.rewards
        entry = Entry(
            slot=number,
            source=log.source,
            length=len(log.rows),
            episode_return=float(rewards @ ledger.settings.gate.discount ** np.arange(len(rewards), dtype=np.float64)),
            cost=log.cost,
            failed=log.failed,
            aborted=log.aborted,
            lacks_last=log.lacks_last,
            is_late=ledger.open_round is None or number not in self._current,
            is_second_attempt=is_second_attempt,
            is_unmarked=log.is_unmarked,
        )
        self.intake.entries.append(entry)
        self.intake.logs.append(log)
        self._filled[number] = log.source
        self._counted.add(log.rows, (entry, log.source))

    def _why_unplanned(self, replay: LogMatch) -> str:
        if (number := replay.best_fit(self._filled)) is None:
            return explain(replay, self._current)
        known = self._matcher.planned[number][1].policy_hash
        if action_mode(self._matcher.policies[known]) == "deterministic":
            return (
                f"{self._ledger.label(known)} has all its planned episodes. Upload only those that it ran first. A "
                "policy that was fed zeros for its noise acts like it, so check that too."
            )
        return (
            f"it is another attempt at episode {number}, which {self._filled[number]} holds. Each planned episode is "
            "run once: upload only the first attempt, however it went."
        )
