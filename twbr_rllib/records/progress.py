"""How long work reports its progress, without knowing who is watching."""

from collections.abc import Callable

ShowProgress = Callable[[str, int, int], None]


def silent(label: str, done: int, total: int) -> None:
    """The `ShowProgress` that shows nothing."""
