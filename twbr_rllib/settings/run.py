"""The settings of one run: one cell of a sweep."""

from typing import Self

from pydantic import Field, model_validator

from twbr_rllib.settings.control import ControlSettings
from twbr_rllib.settings.learning import LearnerSettings, NetworkSettings, PretrainSettings
from twbr_rllib.settings.limits import MAX_STEPS, require_fit
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.settings.task import TaskSettings
from twbr_rllib.settings.transfer import MismatchSettings, ReplaySettings


class RunSettings(ControlSettings, TaskSettings):
    """Fully resolved: the method's preset has been applied."""

    method: str = "twbr"
    """The algorithm, as a named set of settings: `twbr`, a baseline such as `online_only` or `naive`, or one that you
    define under `methods`. Any setting that you give yourself overrides the method's."""
    budget: int = Field(30000, gt=0, le=MAX_STEPS)
    """The steps that a run may take on the target, in all: to gather data, to measure the priors, and to test new
    policies before they are deployed."""
    seed: int = Field(0, ge=0, le=4 * 10**9)  # RLlib adds to it, and NumPy takes 32 bits
    """Seeds the learner and every episode."""
    networks: NetworkSettings = NetworkSettings()
    learner: LearnerSettings = LearnerSettings()
    pretrain: PretrainSettings = PretrainSettings()
    replay: ReplaySettings = ReplaySettings()
    mismatch: MismatchSettings = MismatchSettings()
    linear: LinearSettings = LinearSettings()

    @model_validator(mode="after")
    def _check_learner(self) -> Self:
        sizes = ("networks.hidden", "networks.critics", "learner.batch_size")
        require_fit(self.networks.hidden, self.networks.critics, self.learner.batch_size, keys=sizes)
        sizes = ("mismatch.hidden", "mismatch.members", "mismatch.batch_size")
        require_fit(self.mismatch.hidden, self.mismatch.members, self.mismatch.batch_size, keys=sizes)
        if (self.learner.critic_subset or 0) > self.networks.critics:
            raise ValueError("learner.critic_subset is above networks.critics; lower it, or add critics")
        if self.learner.entropy.target is not None and not self.learner.entropy.temperature:
            raise ValueError("learner.entropy.target tunes a temperature; set learner.entropy.temperature above 0")
        if self.mismatch.estimator.type == "reward_correction" and self.replay.reward != "relabel":
            raise ValueError("the reward_correction estimator changes only rewards; set replay.reward to relabel")
        return self
