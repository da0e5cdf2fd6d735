"""Numbers and lists as the report writes them."""

from collections.abc import Sequence

from twbr_analysis.estimates import CONFIDENCE, Estimate

INTERVAL = f"{CONFIDENCE:.0%} interval"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.3g}"


def interval(estimate: Estimate) -> str:
    if estimate.lower is None or estimate.upper is None:
        return "one seed is too few for an interval"
    return f"{number(estimate.lower)} to {number(estimate.upper)}"


def with_interval(estimate: Estimate) -> str:
    """Such as `-1,030 (95% interval -1,400 to -660, 3 seeds)`."""
    if estimate.lower is None:
        return f"{number(estimate.mean)} ({interval(estimate)})"
    return f"{number(estimate.mean)} ({INTERVAL} {interval(estimate)}, {len(estimate.values)} seeds)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
