"""A policy that sees only the present observation, as one that takes a history and ignores the past."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.imported import ImportedPolicy, NetworkPolicy, OnnxPolicy
from twbr_rllib.records.history import HistorySystem, present_system
from twbr_rllib.records.messages import System


def read_for_history(read: Callable[[System], StoredPolicy], system: HistorySystem) -> StoredPolicy:
    """`read` refuses a policy that does not fit the system that it is given."""
    try:
        return widened(read(present_system(system)), system.observation_size)
    except InputError as refusal:
        try:
            return read(system)
        except InputError:
            raise InputError(
                f"{refusal} With `history: {system.history.length}`, a policy may also take the whole history of "
                f"{system.observation_size} numbers."
            ) from refusal


def widened(policy: StoredPolicy, size: int) -> StoredPolicy:
    """It acts as before, and can be stored and exported like any other policy of the run."""
    if not isinstance(policy, GaussianPolicy | ImportedPolicy):
        raise InputError("This correction was learned without a history. Give its policy.onnx instead.")
    past = size - len(policy.observation_mean)
    mean, std = np.pad(policy.observation_mean, (0, past)), np.pad(policy.observation_std, (0, past), constant_values=1)
    if isinstance(policy, OnnxPolicy):
        from twbr_rllib.policies.history_graphs import reading_the_present  # `onnx` is slow to load

        source = reading_the_present(policy.source.tobytes(), len(policy.observation_mean), size)
        return replace(policy, observation_mean=mean, observation_std=std, source=np.frombuffer(source, np.uint8))
    assert isinstance(policy, GaussianPolicy | NetworkPolicy)
    weights = (np.pad(policy.weights[0], ((0, past), (0, 0))), *policy.weights[1:])
    return replace(policy, observation_mean=mean, observation_std=std, weights=weights)
