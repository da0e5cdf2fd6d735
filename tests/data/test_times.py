import numpy as np
import pandas as pd
import pytest

from tests.data.logs import cart, following
from tests.data.rows import read
from twbr_rllib.data.frames import read_frame
from twbr_rllib.errors import InputError

LOG = following(cart(lengths=[30], fell=[False]), "none")
# Half a minute apart, across a midnight whose date reads either way, with a gap after row 19.
SECONDS = pd.Series(30 * (np.arange(30) + 8 * (np.arange(30) >= 20)))
STAMPS = pd.Timestamp("2024-03-04 23:55") + pd.to_timedelta(SECONDS, unit="s")


@pytest.fixture
def read_with(tmp_path):
    def save_and_read(times, **columns):
        LOG.assign(**times).to_csv(tmp_path / "log.csv", index=False)
        return read(tmp_path / "log.csv", None, columns=columns)

    return save_and_read


def assert_timed(reading):
    [file] = reading.files
    assert (file.sample_time, file.places.tolist()) == (30, [*range(19), *range(20, 29)])


@pytest.mark.parametrize(
    "style",
    [
        *("%m/%d/%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d.%m.%y %H:%M:%S,000", "%m/%d/%y %I:%M:%S %p"),
        *("%d-%b-%Y %H:%M:%S", "%a %b %d %H:%M:%S %Y", "%B %d, %Y %I:%M:%S %p", "%Y/%m/%d %H:%M:%S"),
        *("%Y-%m-%dT%H:%M:%S.%f+01:00", "%Y-%m-%d %H:%M:%S UTC", "%Y%m%dT%H%M%S", "%H:%M:%S", "%I:%M:%S %p", "%M:%S.0"),
        *("%Y-%m-%d_%H-%M-%S", "%Y%m%d%H%M%S", "%d.%m.%Y %H:%M:%S:000 CET"),
    ],
)
def test_dates_as_people_write_them_show_the_gap(read_with, style):
    assert_timed(read_with({"timestamp": STAMPS.dt.strftime(style)}))


@pytest.mark.parametrize(
    "times",
    [
        *({name: SECONDS} for name in ("Time [s]", "time_sec", "t", "t_s", "T (s)", "elapsed", "%time", "sim_time")),
        *({name: STAMPS} for name in ("Date/Time", "date", "Time Stamp", "timestamp_utc")),
        {"Date": STAMPS.dt.strftime("%d/%m/%Y"), "Time": STAMPS.dt.strftime("%H:%M:%S")},
        {"time": STAMPS.dt.strftime("%m/%d/%Y %H:%M:%S").str.removesuffix(" 00:00:00")},
        {"time": pd.to_timedelta(SECONDS, unit="s")},
    ],
    ids=lambda times: "-".join(times),
)
def test_time_is_found_under_its_usual_names(read_with, times):
    assert_timed(read_with(times))
    assert_timed(read_frame(LOG.assign(**times)))


@pytest.mark.parametrize("name", ["T", "T [K]", "Ts", "t"])
def test_a_temperature_is_not_taken_for_time(read_with, name):
    warming = 20 + np.sqrt(LOG.index) if name != "t" else 20 + np.sin(LOG.index / 3)
    [file] = read_with({name: warming}).files
    assert (file.sample_time, len(file.transitions), file.columns["unread"]) == (None, 29, [name])


def test_a_clock_without_seconds_still_shows_the_gap(read_with):
    assert 19 not in (places := read_with({"time": STAMPS.dt.strftime("%d.%m.%Y %H:%M")}).files[0].places)
    assert len(places) == 28


def test_only_dates_whose_order_changes_the_sample_time_are_refused():
    days = [f"{day:02}/01/2024" for day in range(1, 31)]
    assert read_frame(LOG.assign(date=days)).files[0].sample_time == 86_400
    with pytest.raises(InputError, match="whether the day or the month comes first"):
        read_frame(LOG.assign(date=days)[:10])


def test_words_are_no_times(read_with):
    assert "Sample times are not checked. `step` holds `soak`" in read_with({"step": "soak"}).warnings[0]
    with pytest.raises(InputError, match="Times must be numbers or dates"):
        read_with({"step": "soak"}, time="step")
