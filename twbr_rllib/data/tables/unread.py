"""Refusing a table in which a column that was not read seems to say where episodes end, or how."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.filler import runs
from twbr_rllib.data.jumps import Jumps, Rows, differ, sampled, stands_out
from twbr_rllib.data.roles import Roles, as_typed, is_index, is_spelt_as, words_of
from twbr_rllib.data.steps import Steps
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.data.tables.end_flags import EndFlags, Flags
from twbr_rllib.data.tables.episodes import changes, counts_steps, episode_order, filled_down, listed_starts, take_turns
from twbr_rllib.errors import InputError

_ENDS = re.compile(
    r"(terminal|terminat|truncat|timeout|done|fell|fall|fail|crash|tripp|trip|abort|finish|end|dead|died|gameover)"
    r"(s|e|ed|en|ion|ions|ure)?"
)
_SCORES = re.compile(r".*(success|cost)")  # they describe an end, and decide none
_MOST_WORDS = 5  # in a column of states, such as `running` and `failed`
_USUAL_WORD = 0.8
_CHANCE = 0.05


def require_no_hidden_ends(table: Table, names: Sequence[str], steps: Steps, roles: Roles, flags: EndFlags) -> None:
    is_placed = "episode" in roles or "lengths" in roles or "starts" in roles or "ends" in roles
    episodes = _Episodes(steps, flags.tells_kinds, is_placed or (flags.tells_kinds and steps.truncations is not None))
    if episodes.knows_kinds and episodes.knows_places:
        return
    for name in names:
        if is_index(name) or is_spelt_as("rewards", name) or _SCORES.fullmatch("".join(words_of(name))):
            continue
        if table.may_be_mark(name) and (doubt := episodes.doubt(name, *table.numbers_or_labels(name))):
            raise InputError(
                f"`{name}` was not read, but it seems to decide where episodes end, or how: {doubt}. If it does not, "
                f"add {as_typed('ignore', name)}."
            )


@dataclass(frozen=True, eq=False)
class _Episodes:
    """As the columns that were read give them."""

    steps: Steps
    knows_kinds: bool
    knows_places: bool

    def doubt(self, name: str, values: NDArray, is_numeric: bool) -> str | None:
        """What the column shows, and how to have it read."""
        count = len(self.steps.actions)
        if len(values) != count:
            is_list = is_numeric and len(values) > 1 and listed_starts(values, count) is not None
            return f"it splits the rows. Add {as_typed('episode', name)}" if is_list and not self.knows_places else None
        values = values if self.steps.places is None else values[self.steps.places]
        if (marked := _rare_values(values, is_numeric)) is not None and (
            doubt := self._flag_doubt(name, marked, is_numeric)
        ):
            return doubt
        if self.knows_places or (is_numeric and (np.nan_to_num(values) % 1).any()):
            return None
        return self._label_doubt(name, filled_down(values), is_numeric)

    def _flag_doubt(self, name: str, marked: Flags, is_numeric: bool) -> str | None:
        advice = (
            f"Add {as_typed('terminations', name)} if the task ends there, or {as_typed('truncations', name)} if only "
            "the recording does"
            if is_numeric
            else "Add a column `terminated` that is 1 where the task ends, and a column `episode`"
        )
        marked = marked & ~self._empty
        first, last = runs(marked)
        if not self.knows_places:
            if self._resets_after(first) or self._resets_after(last):
                return f"the observation jumps after the rows that it marks. {advice}"
            if self._resets_after(first - 1):
                advice = f"Add {as_typed('episode', name)}" if is_numeric else advice
                return f"the observation jumps before the rows that it marks. {advice}"
        is_known = self.steps.terminations is not None and np.array_equal(marked, self.steps.terminations)
        if self.knows_kinds or is_known or not marked.any():
            return None
        if self._last_rows[marked].all() and self._last_rows.mean() ** marked.sum() < _CHANCE:
            return f"it marks only last rows of episodes. {advice}"
        is_named_so = _ENDS.fullmatch(("", *words_of(name.removesuffix("flag")))[-1])
        return f"its name says so. {advice}" if is_named_so and is_numeric else None

    def _label_doubt(self, name: str, labels: NDArray, is_numeric: bool) -> str | None:
        if take_turns(labels) and len(np.unique(labels)) < len(labels) / 2 and self._are_smoother_by(labels):
            return f"the rows follow on from those with the same value. Add {as_typed('episode', name)}"
        if is_numeric and counts_steps(labels):
            at, sign, role = np.flatnonzero(np.diff(labels) < 0), "goes back", "time"
        else:
            at, sign, role = np.flatnonzero(changes(labels)[1:]), "changes", "episode"
        following = self.steps.next_observations
        if not self._resets_after(at) or (
            following is not None and rows_where(differ, following[at], self.steps.observations[at + 1]).all()
        ):
            return None
        return f"the observation jumps where it {sign}. Add {as_typed(role, name)}"

    @cached_property
    def _ends(self) -> Flags:
        return self.steps.ends() | self._empty | np.roll(self._empty, -1)

    @cached_property
    def _empty(self) -> Flags:
        return self.steps.empty_rows()

    @cached_property
    def _last_rows(self) -> Flags:
        """With the step before a closing row, which has only an observation."""
        return self._ends | np.roll(self._ends & np.isnan(self.steps.actions[:, 0]), -1)

    @cached_property
    def _jumps(self) -> Jumps:
        return Jumps.of(self.steps.observations, ~self._ends)

    def _resets_after(self, at: Rows) -> bool:
        """Most coordinates jump, unlike at a contact, and only in that step, unlike after a change of set point."""
        at = at[at >= 0]
        at = sampled(at[~self._last_rows[at]]) if len(at) < len(self._ends) / 2 else at[:0]
        if not len(at) or self.steps.has_last_observations:
            return False
        jumps, observations = self._jumps, self.steps.observations
        moves = np.median(np.nan_to_num(np.abs(observations[at + 1] - observations[at])), axis=0) / jumps.usual
        beside = max(jumps.median_after(at - 1), jumps.median_after(at + 1))
        return (moves > 1.5).sum() > np.isfinite(jumps.usual).sum() / 2 and stands_out(
            jumps.median_after(at), beside, len(at)
        )

    def _are_smoother_by(self, labels: NDArray) -> bool:
        if self.steps.has_last_observations:
            return False
        order, observations = episode_order(labels), self.steps.observations
        at = sampled(np.flatnonzero(~changes(labels[order])[1:]))
        within = self._jumps.between(observations[order[at]], observations[order[at + 1]])
        return bool(np.median(within) < self._jumps.median_after(order[at]) / 2)


def _rare_values(values: NDArray, is_numeric: bool) -> Flags | None:
    """The rows that a flag marks, or in which a column of a few words has not its usual one."""
    if is_numeric:
        if np.nan_to_num(values[values != 1]).any():
            return None
        marked = (values == 1) if (values == 1).sum() <= len(values) / 2 or values[0] != 1 else (values == 0)
    else:
        words, counts = np.unique(np.nan_to_num(values, nan=-1), return_counts=True)
        # Among blanks they are notes, and with no usual one they are labels.
        if len(words) > _MOST_WORDS or words[0] < 0 or counts.max() < _USUAL_WORD * len(values):
            return None
        marked = values != words[counts.argmax()]
    return marked if marked.any() else None
