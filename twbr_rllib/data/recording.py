"""What a reader gives back."""

from dataclasses import dataclass

from twbr_rllib.records.transitions import Transitions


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


@dataclass(frozen=True, eq=False)
class Recording:
    """One file's rows, in our types, and before any repair."""

    transitions: Transitions
    origin: Origin | None = None
    marks_timeouts: bool = True  # False where a termination may really be a time-out
