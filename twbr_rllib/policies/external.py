"""A controller that twbr knows only by name, and so cannot run."""

from dataclasses import dataclass

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Act


@dataclass(frozen=True)
class ExternalPolicy:
    """One that lives on the user's hardware, or what a file keeps of Python code, since no file may choose code."""

    name: str
    hash: str

    def start_episode(self, rng: np.random.Generator) -> Act:
        raise InputError(
            f"This policy needs the commands of your controller `{self.name}`, which twbr does not hold. Name that "
            'beside the file, as in {path: policy.safetensors, policy: "module:object"}.'
        )
