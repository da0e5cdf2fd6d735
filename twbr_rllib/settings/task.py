"""Settings that describe the user's problem: the system, its shift, the data and the priors."""

from twbr_rllib.settings.base import Section


class TaskSettings(Section):
    env: str
    """A Gymnasium id, or `module:factory`."""
