"""Transfer-Weighted Bellman Replay: safe offline-to-online reinforcement learning under dynamics shift."""

__version__ = "0.1.0"
