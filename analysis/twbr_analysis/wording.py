"""Numbers and lists as the report writes them."""

from collections.abc import Callable, Sequence

from twbr_analysis.estimates import CONFIDENCE, Estimate

INTERVAL = f"{CONFIDENCE:.0%} interval"
FROM_THE_BUDGET = (
    "Where a run had no audits, its returns and floor come from the budget's own episodes, and selection flatters "
    "those from a gate a little."
)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.3g}"


def percent(share: float) -> str:
    return f"{share:z.1%}" if abs(share) < 0.1 and share else f"{share:z,.0%}"


def with_interval(estimate: Estimate, write: Callable[[float], str] = number, sample: str = "seed") -> str:
    """Such as `-1,030 (95% interval -1,400 to -660, 3 seeds)`."""
    if estimate.lower is None or estimate.upper is None:
        return f"{write(estimate.mean)} (one {sample} is too few for an interval)"
    if estimate.lower == estimate.upper:
        return f"{write(estimate.mean)} (the same in every {sample})"
    size = f", {counted(len(estimate.values), sample)}" if estimate.values else ""
    return f"{write(estimate.mean)} ({INTERVAL} {write(estimate.lower)} to {write(estimate.upper)}{size})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def few(names: Sequence[str], most: int, noun: str) -> str:
    """Such as `a, b and 3 other arms`."""
    return listed([*names[:most], counted(len(names) - most, f"other {noun}")] if len(names) > most + 1 else names)


def shortened(sentences: Sequence[str], most: int) -> list[str]:
    """The first few, and a pointer to the rest."""
    if len(sentences) <= most + 1:
        return list(sentences)
    return [*sentences[:most], f"The tables hold {len(sentences) - most} more such findings."]
