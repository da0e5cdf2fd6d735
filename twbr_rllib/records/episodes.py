"""An episode on the target, and why it was played."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.records.transitions import Transitions

_HALF_BITS = 14
SEEDS_OF_A_PURPOSE = 2 ** (2 * _HALF_BITS)  # more than the largest budget has steps
_DATASET_RANGE = 7  # the last of eight, which together fill 31 bits


class Purpose(StrEnum):
    """All but `audit` count toward the budget and feed the online buffer. The algorithm never sees an audit."""

    COLLECT = "collect"  # by the deployed policy
    PRIOR = "prior"
    GATE = "gate"
    AUDIT = "audit"
    TRIAL = "trial"  # by the newest candidate, for learning; a member's place here enters its episodes' seeds

    @property
    def is_a_candidates(self) -> bool:
        return self in (Purpose.GATE, Purpose.TRIAL)


class EpisodeError(InputError):
    """An environment or a policy failed. It ends the run: another try would choose the episodes that a bound sees."""


@dataclass(slots=True)
class Place:
    """How far play has come, for the message if it fails there."""

    purpose: Purpose | None = None
    seed: int = 0
    step: int = 0  # 0 is the reset
    actor: str = "environment"  # or the policy

    def __str__(self) -> str:
        moment = f"step {self.step}" if self.step else "the reset"
        return f"at {moment} of the {f'{self.purpose} ' if self.purpose else ''}episode with seed {self.seed}"


@dataclass(frozen=True, eq=False)
class Episode:
    seed: int
    policy_hash: str  # as reported by the process that played it
    transitions: Transitions
    cost: float | None = None  # the sum of `info["cost"]`, where the environment reports one
    failed: bool = False  # it ended in a failure, such as a fall
    is_unmarked: bool = False  # it was terminated, and nothing says whether in success or in failure

    def __len__(self) -> int:
        return len(self.transitions)

    def total_reward(self, discount: float = 1.0) -> float:
        return float(self.transitions.rewards @ discount ** np.arange(len(self), dtype=np.float64))


def episode_seed(run_seed: int, purpose: Purpose, number: int) -> int:
    """Depends on the episode's place in the run, and not on its worker. No two places in a run share a seed.

    It has 31 bits, since many simulators take no more than `numpy.random.RandomState` or a C int does.
    """
    return _seed_in_range(list(Purpose).index(purpose), run_seed, number)


def dataset_seed(data_seed: int, number: int) -> int:
    """Of a recorded episode. No episode of any run has it, so a gate never repeats an episode of the data."""
    return _seed_in_range(_DATASET_RANGE, data_seed, number)


def _seed_in_range(index: int, key: int, number: int) -> int:
    """A Feistel network shuffles the range: random draws of so few bits would repeat within a long run."""
    assert 0 <= number < SEEDS_OF_A_PURPOSE
    left, right = divmod(number, 2**_HALF_BITS)
    for turn in range(4):
        digest = hashlib.blake2b(f"{key} {index} {turn} {right}".encode(), digest_size=2).digest()
        left, right = right, left ^ (int.from_bytes(digest) % 2**_HALF_BITS)
    return index * SEEDS_OF_A_PURPOSE + (left << _HALF_BITS) + right
