"""The whole job from Python, with no YAML and no Ray. docs/python.md is its guide."""

from twbr_rllib.jobs.functions import Result, diagnose, fine_tune

__all__ = ["Result", "diagnose", "fine_tune"]
