"""The user's own controller, as a policy."""

import copy
import inspect
import pickle
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import cloudpickle
import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Act
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.records.messages import System
from twbr_rllib.settings.paths import content_key
from twbr_rllib.settings.plugins import import_object, source_hash


@dataclass(frozen=True)
class ScriptedPolicy:
    """Carries the controller's name and not its code, which each process imports for itself."""

    name: str  # module:object
    noise: float  # a share of half the action range
    system: System
    source_hash: str | None

    @classmethod
    def named(cls, name: str, noise: float, system: System) -> Self:
        """Tries a copy of it once, so that one that does not fit the system is refused before any episode."""
        policy = cls(name, noise, system, source_hash(name))
        if (controller := _throwaway(import_object(name))) is None:
            return policy
        try:
            policy._acting(controller, np.random.default_rng(0))(np.ones(system.observation_size, np.float32))
        except InputError:
            raise
        except ArithmeticError:
            pass  # it need not suit an observation that was made up
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"{name} cannot act on an observation of {system.observation_size} numbers: {error}. It must take one "
                "flat array, and return the action."
            ) from error
        return policy

    @property
    def hash(self) -> str:
        return content_key(self)

    def start_episode(self, rng: np.random.Generator) -> Act:
        return self._acting(_fresh(import_object(self.name)), rng)

    def _acting(self, controller: Any, rng: np.random.Generator) -> Act:
        low, high = np.array([self.system.action_low, self.system.action_high], np.float32)
        std = self.noise * (high - low) / 2

        def act(observation: Array) -> Array:
            action = np.asarray(controller(observation[: self.system.observation_size].copy()), np.float32).ravel()
            if len(action) != len(low):
                raise InputError(f"{self.name} returned {len(action)} numbers, but an action has {len(low)}.")
            # Clipped first too: noise around a saturated command would otherwise never explore.
            return (action.clip(low, high) + std * rng.standard_normal(len(low), np.float32)).clip(low, high)

        return act


def _fresh(controller: Any) -> Any:
    """A class is instantiated and anything else is copied, so that no episode meets the memory of another."""
    if inspect.isclass(controller):
        return controller()
    try:
        if inspect.isfunction(controller) or isinstance(controller, partial):  # with what it closes over
            return cloudpickle.loads(cloudpickle.dumps(controller))
        return copy.deepcopy(controller)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError):  # it holds a connection or a compiled model
        return controller


def _throwaway(controller: Any) -> Any:
    """With its module's variables too, since a made-up observation could wind up a PID there. None if uncopyable."""
    if (fresh := _fresh(controller)) is not controller:
        return fresh
    if not (inspect.isfunction(controller) and (module := inspect.getmodule(controller))):
        return controller if inspect.isbuiltin(controller) else None
    cloudpickle.register_pickle_by_value(module)
    try:
        return None if (fresh := _fresh(controller)) is controller else fresh
    finally:
        cloudpickle.unregister_pickle_by_value(module)
