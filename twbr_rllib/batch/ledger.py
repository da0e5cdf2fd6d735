"""batch.json: what was planned, uploaded, withdrawn and decided. Nothing is ever taken out of it."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from twbr_rllib.batch.control.planner import RoundPlan
from twbr_rllib.control.episodes import Request
from twbr_rllib.records.messages import System
from twbr_rllib.records.rows import Answer, RunIdentity
from twbr_rllib.settings.run import RunSettings

FORMAT_VERSION = 2


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


class Slot(BaseModel):
    """A planned episode. Numbers run on from round to round."""

    number: int
    request: int  # its place among the round's requests
    seed: int  # of its noise


class Options(BaseModel):
    """What `propose` was asked for."""

    episodes: int
    limit: float | None = None
    deterministic: bool = False
    certify: bool = False


class Round(BaseModel):
    number: int
    options: Options
    plan: RoundPlan
    reasons: list[str]  # one for each request
    floor: float | None  # as it was estimated when the round was planned
    slots: list[Slot]
    result: dict[str, Any] | None = None  # once it is closed

    def request_of(self, slot: Slot) -> Request:
        return self.plan.requests[slot.request]


class Entry(BaseModel):
    """An uploaded episode. Its rows are kept beside the ledger."""

    slot: int
    source: str  # its file, and its place there
    length: int
    episode_return: float  # as logged
    cost: float | None
    failed: bool
    aborted: bool
    lacks_last: bool
    is_late: bool  # its round was already closed
    is_second_attempt: bool  # another episode was uploaded for its slot, and withdrawn
    is_unmarked: bool = False  # it was terminated, in a log with no column `success`


class Timing(BaseModel):
    """None for what the logs do not show."""

    sample_time: float | None = None
    action_lag: int | None = None  # the steps before an action takes effect


class Withdrawal(BaseModel):
    reason: str
    lapsed: list[str] = []  # the policies that lost their certificates
    time: str = Field(default_factory=now)


class Upload(BaseModel):
    number: int
    files: dict[str, str]  # each one's hash
    entries: list[Entry]
    timing: Timing
    reward: str | None = None  # the function that gave its rewards, if they are not the logs' own
    time: str = Field(default_factory=now)
    withdrawal: Withdrawal | None = None


class Standing(BaseModel):
    deployed: str  # a policy's hash
    certified: bool = False
    delta_spent: float = 0.0
    episodes_left: int
    answer: Answer | None = None  # None in a folder of version 1, until its state is next read
    conclusion: str | None = None  # the answer in plain words
    episodes_needed: int | None = None  # to certify the policy that is better so far
    why_no_candidates: str | None = None  # why no later round will have one
    failures: int = 0  # in the closed rounds
    candidate_failures: int | None = None  # among those
    balance: float | None = None  # None until the priors have set a floor


class Ledger(BaseModel):
    format_version: int = FORMAT_VERSION
    identity: RunIdentity
    system: System  # without any history
    priors: dict[str, str]  # each one's hash
    action_names: list[str] = []  # as in the old data
    usual_episodes: int
    old_timing: Timing  # the offline data's
    standing: Standing
    certificates: list[str] = []  # the candidates whose passes still stand
    uploads_before_change: int = 0  # those up to the last declared change of the system
    rounds: list[Round] = []
    uploads: list[Upload] = []

    @cached_property
    def settings(self) -> RunSettings:
        """Their paths say where things came from. The folder has its own copies."""
        return RunSettings.model_validate(json.loads(self.identity.settings))

    @property
    def open_round(self) -> Round | None:
        return self.rounds[-1] if self.rounds and self.rounds[-1].result is None else None

    @property
    def standing_uploads(self) -> list[Upload]:
        return [upload for upload in self.uploads if upload.withdrawal is None]

    @property
    def comparable_uploads(self) -> list[Upload]:
        """The standing ones since the system last changed."""
        return [upload for upload in self.standing_uploads if upload.number > self.uploads_before_change]

    def planned(self) -> Iterator[tuple[Round, Slot, Request]]:
        """The newest round's first."""
        for each in reversed(self.rounds):
            for slot in each.slots:
                yield each, slot, each.request_of(slot)

    def entries(self) -> dict[int, Entry]:
        """By slot, without those that were withdrawn."""
        return {entry.slot: entry for upload in self.standing_uploads for entry in upload.entries}

    def missing(self, of: Round) -> list[Slot]:
        filled = self.entries()
        return [slot for slot in of.slots if slot.number not in filled]

    def abandoned(self, of: Round) -> list[tuple[Upload, Entry]]:
        """Its episodes that were withdrawn, and not uploaded again."""
        numbers = {slot.number for slot in of.slots}
        latest = {
            (entry.slot, entry.is_second_attempt): (upload, entry)
            for upload in self.uploads
            for entry in upload.entries
            if entry.slot in numbers
        }
        return [(upload, entry) for upload, entry in latest.values() if upload.withdrawal]

    def first_round_of(self, candidate_hash: str) -> Round | None:
        """None for a prior."""
        asked = ((each, one) for each in self.rounds for one in each.plan.requests if one.purpose.is_a_candidates)
        return next((each for each, request in asked if request.policy_hash == candidate_hash), None)

    def label(self, policy_hash: str) -> str:
        if first := self.first_round_of(policy_hash):
            is_tested = policy_hash in (first.plan.probe, first.plan.gate and first.plan.requests[-1].policy_hash)
            return f"the {'' if is_tested else 'exploring '}candidate of round {first.number}"
        return next(f"the prior `{name}`" for name, known in self.priors.items() if known == policy_hash)
