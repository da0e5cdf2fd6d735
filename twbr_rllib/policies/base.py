"""What every policy offers."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Act = Callable[[NDArray[np.float32]], NDArray[np.float32]]

# The names in a policy's ONNX graph. It maps observations [B, O] and, if it is stochastic, standard normal noise [B, A]
# to actions [B, A]: all float32, in the system's own units.
OBSERVATION, NOISE, ACTION = "observation", "noise", "action"
# One with memory also takes a state [B, S], which is zeros when an episode starts, and gives the next.
STATE, NEXT_STATE = "state", "next_state"
# A correction takes the prior's command, and gives what it adds to that. It proposed more where a limit held it back.
COMMAND, CORRECTION, PROPOSED, TAKEOVER = "command", "correction", "proposed", "takeover"


class Policy(Protocol):
    """An immutable, picklable description of a behaviour, so that each call to a worker can carry it."""

    @property
    def hash(self) -> str:
        """Changes with anything that changes the actions, the action mode included."""
        ...

    def start_episode(self, rng: np.random.Generator) -> Act:
        """One episode's map from an observation [O] to an action [A] in the system's units. Draws only from `rng`."""
        ...
