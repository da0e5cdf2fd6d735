"""The settings of one run: one cell of a sweep."""

from typing import Self

from pydantic import Field, model_validator

from twbr_rllib.settings.control import ControlSettings
from twbr_rllib.settings.learning import LearnerSettings, NetworkSettings, PretrainSettings
from twbr_rllib.settings.limits import MAX_STEPS, require_fit
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.settings.residual import ResidualSettings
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
    residual: ResidualSettings = ResidualSettings()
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

    @property
    def correction_hidden(self) -> tuple[int, ...]:
        """A correction is simpler than a policy, and small networks leave time for the model's updates."""
        return self.residual.hidden or tuple(min(width, 64) for width in self.networks.hidden)

    @property
    def correction_batch_size(self) -> int:
        return self.residual.batch_size or min(self.learner.batch_size, 128)

    @property
    def needs_a_copy(self) -> str | None:
        """The key of a setting that cannot work on a correction, since it reads a whole policy or plain critics."""
        keys = {
            "linear.enabled": self.linear.enabled,
            "learner.from_scratch": self.learner.from_scratch,
            "learner.cloning_weight": self.learner.cloning_weight,
            "prior_choice.blend": self.prior_choice.blend != "none",
            "kl.anchor": self.kl.anchor == "moving",
            "replay.adaptive": self.replay.adaptive,
            "replay.imagined_mass": self.replay.imagined_mass,
        }
        return next((key for key, is_set in keys.items() if is_set), None)

    @property
    def needs_a_correction(self) -> str | None:
        keys = {
            "residual.enabled": self.residual.enabled,
            "limits": self.limits.are_declared,
            "an external prior": any(prior.external for prior in self.priors.values()),
        }
        return next((key for key, is_set in keys.items() if is_set), None)

    @model_validator(mode="after")
    def _check_residual(self) -> Self:
        obstacle = "residual.enabled: false" if self.residual.enabled is False else self.needs_a_copy
        if self.needs_a_correction and obstacle:
            raise ValueError(
                f"{self.needs_a_correction} needs a residual policy, which {obstacle} rules out; remove one"
            )
        return self
