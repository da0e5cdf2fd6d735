import re

import pandas as pd
import pytest

from tests.data.rows import RETURNS, TARGET, assert_rows, flat, log, read, without_last_observations
from twbr_rllib.data.formats import read_recording
from twbr_rllib.errors import InputError

CLEAN = log().to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines(keepends=True)
ROBOT = {"obs_0": "q1", "obs_1": "q2", "obs_2": "q10", "action": "u", "terminated": "fell", "time": "clock"}
COLUMNS = {"observations": "q*", "actions": "u", "terminations": "fell", "time": "clock"}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


AS_SAVED = {
    "semicolons and decimal commas": log().to_csv(sep=";", decimal=","),
    "quoted decimal commas": log().to_csv(decimal=","),
    "tabs": log().to_csv(sep="\t"),
    "spaces, as numpy writes": "# " + log().to_csv(sep=" ", na_rep="nan", index=False),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "letter case and padding": HEADER.upper().replace("_", " ").replace(",", " , ") + "".join(LINES),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title rows": "Pendulum run, lab 2\nobservations and actions\n\n" + CLEAN,
    "another code page": ("Température: 20°\n" + CLEAN).encode("cp1252"),
    "units in names": CLEAN.replace("time", "Time (s)").replace("obs_2", "obs[2] [rad/s]"),
    "units in a row": HEADER + ",s,rad,rad,rad/s,Nm,,\n" + "".join(LINES),
    "exponents": log().to_csv(float_format="%.6E"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "reversed columns": log().iloc[:, ::-1],
    "words for flags": log().assign(terminated=log().terminated.map({0: "FALSE", 1: "TRUE"})),
    "flag on the closing row": log().assign(terminated=log().terminated.shift().where(log().action.isna())),
    "episode named once": log().assign(episode=log().episode.map("run {}".format).where(log().time == 0)),
    "no episode column": log().drop(columns="episode"),
    "logs appended": "".join(one.drop(columns=["episode", "time"]).to_csv() for _, one in log().groupby("episode")),
    "logs appended, each of episode 0": "".join(
        one.assign(episode=0).drop(columns="time").to_csv() for _, one in log().groupby("episode")
    ),
    "another word for the episode": log().drop(columns="time").rename(columns={"episode": "Trial No."}),
    "a running clock and a step counter": log()
    .assign(step=log().groupby("episode").cumcount(), time=log().index)
    .drop(columns="episode"),
    "a step that is no counter": log().assign(step="swing").drop(columns="episode"),
    "episodes taking turns": log().sort_values("time", kind="stable"),
    "dates": log().assign(time=pd.to_datetime(log().time, unit="s")),
    "a vector in a cell": pd.DataFrame({name: list(column) for name, column in flat().items()}),
    "a note on one row only": HEADER.replace("\n", ",note\n") + "".join(LINES).replace("\n", ",start\n", 1),
    "a totals row": CLEAN + "Total,1,2,3,4,5,6,1\n",
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_log_as_people_save_it_gives_the_clean_rows(saved, way):
    assert_rows(read(saved(AS_SAVED[way])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-0.375", "err", 1), "`obs_0` is `err` in line 3"),
        (CLEAN.replace("-0.375", '"1,375"', 1), "`1,375` in line 3, but .* Use one decimal mark"),
        ('obs,action,reward\n1,1,"1,375"\n2,2,2\n', "decimals or thousands"),
        (CLEAN.replace(".", ","), "Line 2 has 15 cells, but the header has 8"),
        (CLEAN[:-12], "Line 17 has 4 cells.*cut short"),
        ("obs,action,reward,volts\n1,2,3,24\n2,5,24\n3,1,1,24\n", "Line 3 has 3 cells, but the header has 4"),
        (CLEAN.encode("utf-16"), "Save it as CSV UTF-8"),
        (HEADER, "no rows"),
        ("".join(LINES), "none of its first 100 lines is a header"),
        (CLEAN.replace("obs_2", "obs_1"), "skip or repeat"),
        (log().assign(Reward=0), "fits several columns: reward, Reward"),
        (log().iloc[::-1], "`time` goes back"),
        (log().assign(terminated=2), "`terminated` is 2 in line 2"),
        (log().drop(columns="reward"), "no rewards.*data.reward"),
        (log().rename(columns=ROBOT), "No observations .* episode, clock, q1.*--observations"),
        (log().assign(obs_3=1), "has 4 numbers, but in Toy-v0 it has 3. Columns read as observations: obs_0, obs_1"),
    ],
    ids=lambda value: re.sub(r"\W", "", value)[:20] if isinstance(value, str) else "",
)
def test_an_ambiguous_or_broken_log_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(InputError, match=f"log.csv: .*{message}"):
        read(saved(content))


def test_named_columns_are_found_in_any_case_and_a_pattern_counts_upwards(saved):
    assert_rows(read(saved(log().rename(columns=ROBOT).rename(columns=str.upper).iloc[:, ::-1]), columns=COLUMNS))
    with pytest.raises(InputError, match="Did you mean `fell`"):
        read(saved(log().rename(columns=ROBOT)), columns=COLUMNS | {"terminations": "fall"})


def test_a_column_that_was_not_read_is_listed(saved):
    assert read(saved(log().assign(volts=24.5, fan=log().index % 2))).files[0].columns["unread"] == ["volts", "fan"]


def test_a_row_of_vectors_alone_is_no_row_of_units(saved):
    rows = read_recording(saved('obs,action\n"[1, 2]",[-0.5]\n"[3, 4]",[0.25]\n')).transitions
    assert (rows.observations.tolist(), rows.actions.tolist()) == ([[1, 2], [3, 4]], [[-0.5], [0.25]])


def test_an_order_that_names_do_not_give_is_reported_and_must_agree_between_files(saved):
    frame = log().rename(columns={"obs_0": "obs_cos", "obs_1": "obs_sin", "obs_2": "obs_speed"})
    paths = [saved(frame, "a.csv"), saved(frame.iloc[:, ::-1], "b.csv")]
    assert "in a guessed order: obs_speed, obs_sin, obs_cos" in read(paths[1]).warnings[0]
    with pytest.raises(InputError, match="observations in different orders"):
        read(paths)
    assert_rows(read(paths[1], columns={"observations": ["obs_cos", "obs_sin", "obs_speed"]}))


def test_next_observations_follow_the_order_of_the_named_ones(saved):
    path = saved("a,b,next_a,next_b,action,reward\n1,2,3,4,0,0\n")
    assert read(path, None, columns={"observations": ["b", "a"]}).transitions.next_observations.tolist() == [[4, 3]]


def test_with_no_episode_column_a_file_is_an_episode(saved, tmp_path):
    for number, episode in log().dropna().rename(columns=ROBOT).groupby("episode"):
        saved(episode.drop(columns="episode"), f"{number}.csv")
    reading = read(tmp_path / "*.csv", columns=COLUMNS)
    assert_rows(reading, without_last_observations())
    assert [file.returns.item() for file in reading.files] == RETURNS
    assert reading.warnings[0].startswith("0.csv and 1 more: The last row of 1 episode")


def test_a_fall_on_the_last_allowed_step_stays_a_fall(saved):
    frame = log().rename(columns=ROBOT)[:6]
    frame.loc[4, "fell"] = 1
    assert read(saved(frame), columns=COLUMNS).files[0].terminated.tolist() == [True]


@pytest.mark.parametrize("closing_rows", [False, True])
@pytest.mark.parametrize("target", [TARGET, None])
def test_an_episode_that_was_stopped_early_hides_no_time_outs(saved, closing_rows, target):
    frames = []
    for number, steps in enumerate([5, 2, 5]):
        frame = log()[: steps + closing_rows].assign(episode=number, terminated=lambda rows: rows.index == 4)
        frame.loc[steps:, ["action", "reward"]] = None
        frames.append(frame.rename(columns={"terminated": "done"}))
    [file] = read(saved(pd.concat(frames)), target).files
    assert (file.lengths.tolist(), file.terminated.tolist()) == ([5, 2, 5], [False] * 3)


def test_files_that_all_end_after_the_same_time_are_doubted(saved):
    paths = [saved(f"obs,action,reward,done\n1,1,1,0\n2,0,{last},1\n", f"{last}.csv") for last in (2, 3)]
    assert "Every file is terminal after exactly 2 steps" in read(paths, None).warnings[-1]


def test_rows_logged_after_a_fall_are_no_episodes(saved):
    reading = read(saved("obs,action,reward,terminated\n1,1,1,0\n2,0,2,1\n3,1,4,1\n4,1,8,1\n"), None)
    assert (reading.files[0].returns.tolist(), reading.transitions.terminations.tolist()) == ([3], [False, True])


def test_a_step_across_a_lost_sample_is_dropped(saved):
    reading = read(saved(log().drop(index=2)))
    assert (len(reading.transitions), reading.transitions.observations[:3, 0].tolist()) == (11, [-0.5, -0.125, 0])
    assert "Sample times are uneven: 1 of 12 rows" in reading.warnings[0]


def test_files_that_disagree_or_repeat_are_reported(saved):
    slow = log().assign(time=log().time * 2, reward=log().reward + 1)
    assert read([saved(CLEAN, "a.csv"), saved(AS_SAVED["tabs"], "b.csv"), saved(slow, "c.csv")]).warnings == [
        "b.csv: It has the same rows as a.csv, so they count twice.",
        "The sample time is 0.05 in a.csv, but 0.1 in c.csv.",
    ]
    with pytest.raises(InputError, match=r"sizes \(3, 1\) in .*a.csv, but \(2, 1\)"):
        read([saved(CLEAN, "a.csv"), saved(log().drop(columns="obs_2"))], None)
