"""Dates and times of day, as people and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from twbr_rllib.errors import InputError

Seconds = NDArray[np.float64]

_DAY, _HOUR = 86_400, 3_600
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:\.\d+)? ?(?:[AP]M)? ?(?:Z|UTC|[-+]\d\d:?\d\d$)?"
_STAMP = rf"^(?P<before>.*?)[T_ ]*(?P<clock>{_CLOCK})(?P<after>.*)$|^(?P<day>.*)$"
_DURATION = r"^(\d+ DAYS?,? )?\d+:\d\d:\d\d(\.\d+)?$"
_MINUTES = r"^(\d+:\d\d)[.,](\d+)$"  # as a spreadsheet shows times with fractions of a second
_RESPELLINGS = (
    (r"\s\s+|[\x{a0}\x{202f}]", " "),
    (r"(\d[ _T]\d\d?)[-.](\d\d)[-.](\d\d)\b", r"\1:\2:\3"),  # 2024-01-31_12-00-00
    (r"(:\d\d:\d\d)[,:](\d)", r"\1.\2"),
    (r"([AP])\. ?M\.", r"\1M"),
    (r"(:[\d.]+(?: ?[AP]M)?) [A-Z]{2,3}T\b", r"\1"),  # a zone's name, which no parser can place
)
_ANY_DAY = "2000-01-01"


class AmbiguousDatesError(InputError):
    pass


def is_time_of_day(texts: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.match_substring_regex(_tidied(texts), rf"^{_CLOCK}$")).as_py())


def seconds_of(texts: pa.ChunkedArray, name: str) -> Seconds:
    """From the earliest. Whether the day or the month comes first follows from which lets time run on evenly."""
    import pandas as pd

    written, texts = texts, _tidied(texts)
    turn = _HOUR if pc.all(pc.match_substring_regex(texts, _MINUTES)).as_py() else _DAY
    texts = pc.replace_substring_regex(texts, _MINUTES, r"0:\1.\2")
    if pc.all(pc.match_substring_regex(texts, _DURATION)).as_py():
        durations = pd.to_timedelta(pc.utf8_lower(texts).to_pandas(), errors="coerce")
        return _unwrapped(durations.dt.total_seconds().to_numpy(), turn)
    # Apart, each has few distinct values, which keeps a million rows quick in any format.
    before, clocks, after, day = pc.extract_regex(texts, _STAMP).flatten()
    days = pc.utf8_trim(pc.binary_join_element_wise(before, after, day, " "), " .")
    within = _parsed(pc.binary_join_element_wise(_ANY_DAY, clocks, " "), dayfirst=False)
    if not pc.any(pc.not_equal(days, "")).as_py():
        readings = [_unwrapped(within, turn)]
    else:
        orders = [False] if pc.all(pc.match_substring_regex(days, r"^\d{4}")).as_py() else [False, True]
        readings = [_parsed(days, dayfirst=dayfirst) + within for dayfirst in orders]
    if (wrong := np.isnan(readings[0]) & texts.is_valid().to_numpy()).any():
        raise InputError(
            f"`{name}` holds `{written[int(wrong.argmax())].as_py()[:40]}`. Times must be numbers or dates, such as "
            "2024-01-31 12:00:00.25."
        )
    best, *others = sorted(readings, key=lambda one: (_breaks(one), np.nanmax(one) - np.nanmin(one)))
    if others and _breaks(others[0]) == _breaks(best) and _usual(others[0]) != _usual(best):
        example = written[int(np.nanargmax(np.abs(others[0] - best)))].as_py()
        raise AmbiguousDatesError(
            f"`{name}` holds dates such as `{example}`, and the sample time depends on whether the day or the month "
            "comes first. Write them as 2024-01-31."
        )
    return best - np.nanmin(best)


def from_digits(times: Seconds, name: str) -> Seconds:
    """Numbers such as 20240131120000 are dates, in which a minute would otherwise have 100 seconds."""
    if not ((times > 1.97e13) & (times < 2.1e13) & (times % 100 < 60) & (times % 10_000 < 6000)).all():
        return times
    digits = pa.chunked_array([times.astype(np.int64)]).cast(pa.string())
    return seconds_of(pc.replace_substring_regex(digits, r"(\d{8})(\d\d)(\d\d)", r"\1 \2:\3:"), name) + times % 1


def _tidied(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = pc.utf8_upper(pc.utf8_trim_whitespace(texts.cast(pa.string())))
    for pattern, replacement in _RESPELLINGS:
        if pc.any(pc.match_substring_regex(texts, pattern)).as_py():  # far quicker than a replacement
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _parsed(texts: pa.ChunkedArray, *, dayfirst: bool) -> Seconds:
    import pandas as pd

    distinct = texts.unique()
    stamps = pd.to_datetime(distinct.to_pandas(), format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
    seconds = (stamps - pd.Timestamp(_ANY_DAY, tz="UTC")).dt.total_seconds().to_numpy()
    return seconds[pc.index_in(texts, distinct).to_numpy()]


def _unwrapped(seconds: Seconds, turn: int) -> Seconds:
    """A clock with no date goes back at midnight, and that is no restart if the step across it is a usual one."""
    across = np.diff(seconds) + turn
    return seconds + turn * np.append(0, np.cumsum((across > 0) & (across < min(turn / 2, 1.5 * _usual(seconds)))))


def _usual(seconds: Seconds) -> float:
    steps = np.diff(seconds)
    return round(float(np.median(steps[steps > 0])), 4) if (steps > 0).any() else 0.0


def _breaks(seconds: Seconds) -> int:
    steps = np.diff(seconds)
    return int(((steps < 0) | (steps > 1.5 * _usual(seconds))).sum())
