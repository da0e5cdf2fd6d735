"""Settings of the controller."""

from twbr_rllib.settings.base import Section


class ControlSettings(Section):
    """The keys of a run that decide what is deployed."""
