"""The settings of one run: one cell of a sweep."""

from pydantic import Field

from twbr_rllib.settings.control import ControlSettings
from twbr_rllib.settings.learning import LearnerSettings, NetworkSettings, PretrainSettings
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.settings.task import TaskSettings
from twbr_rllib.settings.transfer import MismatchSettings, ReplaySettings


class RunSettings(ControlSettings, TaskSettings):
    """Fully resolved: the method's preset has been applied."""

    method: str = "twbr"
    """A shipped preset, or one of `methods`. Any other setting overrides it."""
    budget: int = Field(30000, gt=0, le=10**8)
    """Steps on the target: collection, the priors' evaluation and the gate together."""
    seed: int = Field(0, ge=0, le=4 * 10**9)  # RLlib adds to it, and NumPy takes 32 bits
    """Seeds the learner and every episode."""
    networks: NetworkSettings = NetworkSettings()
    learner: LearnerSettings = LearnerSettings()
    pretrain: PretrainSettings = PretrainSettings()
    replay: ReplaySettings = ReplaySettings()
    mismatch: MismatchSettings = MismatchSettings()
    linear: LinearSettings = LinearSettings()
