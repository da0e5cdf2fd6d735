import base64
import csv
import html
import json
import re
import warnings

import pandas as pd
import pytest

from tests.analysis.sweeps import add_cell, gate_row, progress_row
from twbr_analysis import load_tables, write_report
from twbr_analysis.figures import style
from twbr_analysis.figures.chart import Chart, draw
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import RunRows


@pytest.fixture
def sweep(tmp_path):
    folder = tmp_path / "sweep"
    history = RunRows([progress_row(100, -900.0), progress_row(200, -200.0)], [gate_row(200, "pass")])
    summary = {"floor": -990.0, "floor_violated": False, "admit_rate": 0.08}
    add_cell(folder, "twbr", [-100, -200, -300], history=history, summary=summary)
    add_cell(folder, "online_only", [-250])
    add_cell(folder, "online_only", [None], first_seed=1, status=Status.FAILED, error="the loss is NaN")
    return folder


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_writes_a_page_that_holds_its_figures_and_opens_with_its_conclusion(sweep, twbr):
    status, printed, _ = twbr("report", sweep, "--json")
    result, page = json.loads(printed), (sweep / "report.html").read_text(encoding="utf-8")
    assert (status, result["report"], result["baseline"]) == (0, str(sweep / "report.html"), "online_only")
    opening = html.unescape(page[: page.index("<img")])
    assert result["conclusion"][0].startswith("1 of 5 runs did not finish (1 failed).")
    assert all(sentence in opening for sentence in result["conclusion"])
    pngs = list(sweep.glob("figures/*.png"))
    assert sweep / "figures" / "curves-pendulum-v1-actuator-shift.png" in pngs
    assert all(png.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for png in pngs)
    embedded = {f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}" for png in pngs}
    assert set(re.findall(r'(?:src|href)="([^"]*)"', page)) == embedded | {"data:,"}
    assert "the loss is NaN" in page
    assert 'title="pass at step 200: mean 1, approximate lower bound 0, bar 0.5"' in page

    # The half-width is 4.303 * 100 / sqrt(3).
    assert "-200<small>-448 to 48.4</small>" in page
    assert "-250<small>too few for an interval</small>" in page
    assert r"twbr & 3 &  & $-$200 ($-$448 to 48.4) \\" in (sweep / "tables" / "returns.tex").read_text()
    stored, loaded = pd.read_csv(sweep / "tables" / "returns.csv"), load_tables(sweep)["returns"]
    pd.testing.assert_frame_equal(stored, loaded, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "in_csv", "in_latex"),
    [
        ("<script>", "<script>", r"\textless{}script\textgreater{}"),
        ("=1+1", "'=1+1", "=1+1"),
        (
            '@../"$\\input{x}$ {{ 7 }}&%\n#',
            "'@../\"$\\input{x}$ {{ 7 }}&%\n#",
            r"@../\texttt{\char34}\$\textbackslash{}input\{x\}\$ \{\{ 7 \}\}\&\% \#",
        ),
    ],
)
def test_users_text_stays_text_in_the_page_the_tables_and_the_file_names(tmp_path, text, in_csv, in_latex):
    named, out = {"sweep": text, "env": text, "shift_kind": None, "level": 0.0}, tmp_path / "out"
    add_cell(tmp_path / "in", text, [1], **named)
    add_cell(tmp_path / "in", text, [None], first_seed=1, status=Status.FAILED, error=text, **named)
    page = write_report(tmp_path / "in", out).read_text(encoding="utf-8")
    assert "<script" not in page
    assert f"<h1>{text}</h1>" in html.unescape(page)
    failed = read_csv(out / "tables" / "runs.csv")[1]
    assert [failed[column] for column in ("sweep", "task", "arm", "error")] == [in_csv] * 4
    assert f"\n{in_latex} & 0 & {in_latex} & 1 & failed" in (out / "tables" / "unfinished.tex").read_text()
    assert [path.parent for path in tmp_path.rglob("*.png")] == [out / "figures"]


def test_a_statement_stays_text_in_the_conclusion_and_the_tables(tmp_path):
    statement = "=Keep <script>pid</script>."
    add_cell(tmp_path, "twbr", [1], summary={"answer": "keep_controller", "statement": statement})
    page = write_report(tmp_path, tmp_path).read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("=Keep &lt;script&gt;pid&lt;/script&gt;.") == 2
    for table in ("runs", "statements"):
        [row] = read_csv(tmp_path / "tables" / f"{table}.csv")
        assert (row["answer"], row["statement"]) == ("keep_controller", f"'{statement}")


def test_tasks_whose_names_make_one_file_name_keep_a_figure_each(tmp_path):
    for env in ("Arm", "arm"):
        add_cell(tmp_path, "twbr", [1], env=env)
    write_report(tmp_path, tmp_path)
    assert len(list(tmp_path.glob("figures/metrics-*.png"))) == 2


def test_a_new_report_removes_the_last_ones_files_and_no_others(tmp_path):
    add_cell(tmp_path, "twbr", [None], status=Status.RUNNING)
    write_report(tmp_path, tmp_path)
    (tmp_path / "tables" / "unfinished.csv").rename(tmp_path / "tables" / "mine.csv")
    add_cell(tmp_path, "twbr", [None])
    write_report(tmp_path, tmp_path)
    assert not (tmp_path / "tables" / "unfinished.tex").exists()
    assert read_csv(tmp_path / "tables" / "mine.csv")[0]["status"] == "running"


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--metric", "reward", "'reward' is not a metric. Choose one of: prior_return,"),
        ("--baseline", "rlpd", "Choose a baseline from: online_only, twbr."),
        ("--rival", "rlpd", "Choose a rival from: online_only, twbr."),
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


def test_letters_that_no_font_has_draw_one_note(caplog, recwarn):
    style._say_that_letters_are_missing.cache_clear()
    for title in ("\U00013000\U00013001", "方法 \U00013002"):  # hieroglyphs, which no fallback has either
        draw(Chart("kind", title, "", [lambda axes: warnings.warn("another", stacklevel=1)], columns=1))
    assert ["Install a font" in message for message in caplog.messages] == [True]
    assert {str(warning.message) for warning in recwarn} == {"another"}
