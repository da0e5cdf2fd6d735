"""Knowing an episode again by its numbers, whatever file it comes in and however that was rounded."""

from typing import Generic, TypeVar

import numpy as np

from twbr_rllib.batch.logs import rounding_of
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.records.transitions import Transitions

Label = TypeVar("Label")

_FEWEST_SHARED_STEPS = 10  # before a part of an episode is taken for the same one


class Seen(Generic[Label]):
    def __init__(self) -> None:
        self._episodes: list[tuple[Transitions, Label]] = []

    def add(self, rows: Transitions, label: Label) -> None:
        self._episodes.append((rows, label))

    def find(self, rows: Transitions) -> Label | None:
        """Rewards play no part, so that an episode with other rewards is still the same one."""
        steps = _steps(rows)
        rounding, spread = rounding_of(steps), np.abs(steps).max(axis=0)
        for other, label in self._episodes:
            shared = min(len(rows), len(other))
            if shared < _FEWEST_SHARED_STEPS and len(rows) != len(other):
                continue
            if (np.abs(_steps(other[:1]) - steps[0]) <= np.maximum(rounding, spread / 10)).all():  # a quick look first
                theirs = _steps(other)
                if (np.abs(theirs[:shared] - steps[:shared]) <= np.maximum(rounding, rounding_of(theirs))).all():
                    return label
        return None


def _steps(rows: Transitions) -> Array:
    return np.hstack([rows.observations, rows.actions])
