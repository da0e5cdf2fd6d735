"""What a reader gives back, and what it is checked against."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions

DISCRETE_ACTIONS = "It says that its actions are discrete, but TWBR needs continuous ones."


@dataclass(frozen=True)
class Origin:
    """Where rows were recorded."""

    env: str  # with its version, as in Hopper-v5
    env_config: dict
    shift: dict
    physics_hash: str
    policy_hash: str
    seed: int
    versions: dict[str, str]
    position_count: int | None  # how many of a simulator state's numbers are qpos; the rest are qvel


@dataclass(frozen=True)
class Target:
    """The system that the data is meant for."""

    name: str
    system: System
    observation_bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    is_described: bool = False  # it has no simulator and no version, and an `observation_size` of 0 leaves that open
    observation_parts: tuple[tuple[str, int], ...] = ()  # of a dict: each key and its size, in the order of joining


@dataclass(frozen=True, eq=False)
class Recording:
    """One file's rows, in our types. Each repair gives a changed one, and may write over its arrays."""

    transitions: Transitions
    lacks_next: NDArray[np.bool_]  # [N]; no next observation is known, and the row's own stands in for it
    places: NDArray[np.intp]  # [N]; each step's row in the file
    stored_rows: int  # in the file, with those that are no step
    format: str = ""
    origin: Origin | None = None
    recorded_with: Mapping[str, str] = field(default_factory=dict)  # the environment's id, and library versions
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # the names that were read, by role
    parts: Mapping[str, int] = field(default_factory=dict)  # the observation's columns or keys, with their sizes
    guessed_orders: tuple[str, ...] = ()  # the roles whose columns' names do not say which comes first
    times: NDArray[np.float64] | None = None  # [N]
    has_rewards: bool = True
    stores_next: bool = True  # False where each next observation was taken from the following row
    marks_timeouts: bool = True  # False where a termination may really be a time-out
    marks_episodes: bool = True  # False where one episode may run into the next with no sign
    non_steps: int = 0  # rows that were taken out because they record nothing, such as a buffer's unfilled end
    overrun: int = 0  # rows that were taken out because they follow their episode's termination
    is_ours: bool = False  # twbr wrote it, so any scaling of its actions has been done
    may_be_normalised: bool = False  # whether the writer often stores actions from -1 to 1, whatever their range
    warnings: tuple[str, ...] = ()

    def warned(self, warning: str, **columns: Any) -> Self:
        """A copy with these columns of the transitions changed, and with the sentence that says so."""
        return replace(self, transitions=replace(self.transitions, **columns), warnings=(*self.warnings, warning))

    def some_rows(self, found: NDArray[np.bool_]) -> str:
        return some_rows(found, self.places)

    def names(self, role: str) -> list[str]:
        """One for each number of an observation, an action or a reward."""
        width, names = getattr(self.transitions, role)[:1].size, self.columns.get(role, [])
        if role == "observations" and len(self.parts) > 1:
            return [f"{key}[{at}]" if size > 1 else key for key, size in self.parts.items() for at in range(size)]
        return names if len(names) == width else [f"{role}[{index}]" for index in range(width)]


def some_rows(found: NDArray[np.bool_], places: NDArray[np.intp]) -> str:
    return f"{found.sum():,} of {len(found):,} rows (first at row {places[found].min():,})"
