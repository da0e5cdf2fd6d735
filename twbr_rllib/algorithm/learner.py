"""The deep learner inside RLlib's Learner, and the run's handle on it, whether it is in this process or remote."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.nets.kernels import numeric_path
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.messages import Hyperparameters, Losses, Overlap, printing_progress
from twbr_rllib.records.transitions import Transitions


class TWBRLearner(TorchLearner):
    """Its module is the candidate. It keeps flat buffers, so one call does many updates and carries no batch."""

    def build(self) -> None:
        if self._is_built:
            return
        use_one_thread()
        super().build()
        networks = self.module[DEFAULT_MODULE_ID].networks
        settings = self.config.derived_settings()
        self.deep = build_learner(
            settings, self.config.cache(), networks=networks, device=self.device, show=printing_progress()
        )

    def configure_optimizers(self) -> None:
        """The deep learner has its own."""

    def compute_loss_for_module(self, **kwargs: Any) -> Any:
        raise NotImplementedError("TWBR learns from its own buffers, in train(). It takes no batch through update().")


class GroupLearner:
    """The loop's `Learner`, served by the one learner of a LearnerGroup."""

    def __init__(self, group: LearnerGroup) -> None:
        self._group = group
        self._priors: dict[str, Policy] = dict(self._call("priors"))

    def priors(self) -> Mapping[str, Policy]:
        return self._priors

    def restart_from(self, policy: Policy) -> None:
        self._call("restart_from", policy)

    def observe(self, transitions: Transitions, *, failed: bool) -> None:
        self._call("observe", transitions, failed=failed)

    def forget_target(self) -> None:
        self._call("forget_target")

    def reweigh(self, hyperparameters: Hyperparameters) -> Overlap:
        return self._call("reweigh", hyperparameters)

    def learn(self, updates: int, hyperparameters: Hyperparameters) -> Losses:
        return self._call("learn", updates, hyperparameters)

    def candidate(self) -> Policy:
        return self._call("candidate")

    def predicted_gains(self, over: Policy) -> Sequence[float]:
        return self._call("predicted_gains", over)

    def get_state(self) -> dict[str, Any]:
        return self._call("get_state")

    def set_state(self, state: dict[str, Any]) -> None:
        priors = self._priors  # a checkpoint brings its own
        self._apply(lambda deep: deep.priors().update(priors))
        self._call("set_state", state)

    def numeric_path(self) -> str:
        """On the learner's own node."""
        [result] = self._group.foreach_learner(lambda learner: numeric_path(torch.device(learner.device)))
        return result.get()

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return self._apply(lambda deep: getattr(deep, method)(*arguments, **keywords))

    def _apply(self, function: Callable[[Any], Any]) -> Any:
        """The learner's own errors come back as values: RLlib would take a remote one out of service."""

        def attempt(learner: TWBRLearner) -> Any:
            try:
                return function(learner.deep)
            except Exception as error:
                return error

        [result] = self._group.foreach_learner(attempt)
        if isinstance(result.get(), Exception):
            raise result.get()
        return result.get()
