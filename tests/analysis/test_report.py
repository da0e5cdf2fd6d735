import base64
import html
import json
import re

import pytest

from tests.analysis.sweeps import add_cell, gate_row, progress_row, study_of
from twbr_analysis.report import write_report
from twbr_analysis.tables import build_tables
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import History


@pytest.fixture
def sweep(tmp_path):
    folder = tmp_path / "sweep"
    history = History([progress_row(100, -900.0), progress_row(200, -200.0)], [gate_row(200, "pass")])
    summary = {"floor": -990.0, "floor_violated": False, "admit_rate": 0.08}
    add_cell(folder, "twbr", [-100, -200, -300], history=history, summary=summary)
    add_cell(folder, "online_only", [-250])
    add_cell(folder, "online_only", [None], first_seed=1, status=Status.FAILED, error="the loss is NaN")
    return folder


def test_the_command_writes_a_page_that_holds_its_figures_and_opens_with_its_conclusion(sweep, twbr):
    status, printed, _ = twbr("report", sweep, "--json")
    result, page = json.loads(printed), (sweep / "report.html").read_text()
    assert (status, result["report"], result["baseline"]) == (0, str(sweep / "report.html"), "online_only")
    opening = html.unescape(page[: page.index("<img")])
    assert len(result["conclusion"]) == 5
    assert all(sentence in opening for sentence in result["conclusion"])
    figures = {path.name: path.read_bytes() for path in (sweep / "figures").iterdir()}
    assert sorted(figures) == ["curves-pendulum-v1-actuator-1.png", "trends-pendulum-v1-actuator-shift.png"]
    embedded = {f"data:image/png;base64,{base64.b64encode(png).decode()}" for png in figures.values()}
    assert set(re.findall(r'(?:src|href)="([^"]*)"', page)) == embedded | {"data:,"}


def test_the_tables_show_every_cell_and_every_run_that_is_not_there(sweep):
    tables = {table.title: table.rows for table in build_tables(study_of(sweep))}
    baseline, ours = (row[1:] for row in tables["Final return in each cell"])
    assert baseline[:2] == ["online_only", "1 finished, 1 failed, 1 missing"]
    assert baseline[2:4] == ["-250", "one seed is too few for an interval"]
    assert ours[2:5] == ["-200", "-448 to 48.4", "0.08"]  # the half-width is 4.303 * 100 / sqrt(3)
    assert ours[5].split() == ["0:", "-100;", "1:", "-200;", "2:", "-300"]
    assert tables["Paired differences from online_only"][0][3:5] == ["1", "150"]
    gaps = [(seed, status, error) for _, _, seed, status, _, error in tables["Unfinished and missing runs"]]
    assert gaps == [("1", "failed", "the loss is NaN"), ("2", "missing", "")]


def test_users_text_stays_text_in_the_page_the_figures_and_the_file_names(tmp_path):
    text = r'../<script>"$\nonsense{$ {{ 7 * 7 }}'
    named = {"sweep": text, "env": text, "shift_kind": text, "settings": {"note": text}}
    add_cell(tmp_path / "in", text, [None], status=Status.FAILED, error=text, **named)
    page = write_report([tmp_path / "in"], tmp_path / "out", by="note").read_text()
    assert "<script" not in page
    assert f"<h1>{text}</h1>" in html.unescape(page)
    assert [path.parent for path in tmp_path.rglob("*.png")] == [tmp_path / "out" / "figures"] * 2


def test_conditions_whose_names_make_one_file_name_keep_a_figure_each(tmp_path):
    for env in ("Arm", "arm"):
        add_cell(tmp_path, "twbr", [1], env=env)
    write_report([tmp_path], tmp_path, metric="admit_rate", by="env")
    assert len(list(tmp_path.glob("figures/curves-*.png"))) == 2


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--metric", "reward", "'reward' is not a metric. Choose one of: prior_return,"),
        ("--baseline", "rlpd", "Choose a baseline from: online_only, twbr."),
        ("--by", "shift.levle", "Did you mean shift.level?"),
        ("--by", "seed", "averages over seeds"),
        ("--out", "runs.parquet", "inside a parquet table"),
        ("--out", "notes.txt", "Cannot write the report into notes.txt"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(sweep, twbr, monkeypatch, option, value, cause):
    monkeypatch.chdir(sweep)
    (sweep / "notes.txt").write_text("mine")
    before = sorted(sweep.rglob("*"))
    status, printed, errors = twbr("report", sweep, option, value)
    assert (status, printed) == (2, "")
    assert cause in errors
    assert sorted(sweep.rglob("*")) == before


def test_a_folder_without_runs_is_refused(tmp_path, twbr):
    assert "holds no results" in twbr("report", tmp_path)[2]
    (tmp_path / "runs.parquet").mkdir()
    assert "There is no run in" in twbr("report", tmp_path)[2]
