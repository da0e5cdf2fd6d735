"""Environments and their shifts. Importing this package registers the `twbr/` ids with Gymnasium."""

from twbr_rllib.envs import finite, registry

__all__ = ["finite", "registry"]
