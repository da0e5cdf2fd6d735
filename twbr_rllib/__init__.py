"""Transfer-Weighted Bellman Replay: safe offline-to-online reinforcement learning under dynamics shift."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"
__all__ = ["TWBR", "TWBRConfig"]


def __getattr__(name: str) -> Any:
    """Imports RLlib only when it is asked for, since that takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("twbr_rllib.api.twbr"), name)
