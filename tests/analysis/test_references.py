"""Scores against fixed returns, and the two files that users type for them."""

import json

import numpy as np
import pytest

from tests.analysis.sweeps import add_cell, progress_row, rows_of, study_of
from twbr_analysis.figures.benchmark import benchmark_charts
from twbr_analysis.figures.chart import build_figure
from twbr_analysis.references import read_references
from twbr_rllib.envs.odrl import ODRL_TASKS
from twbr_rllib.errors import InputError
from twbr_rllib.records.tables import RunRows

HOPPER, ANT = "twbr/odrl-hopper-morph-foot-hard-v0", "twbr/odrl-ant-gravity-0.5-v0"
UNSHIFTED = {"shift_kind": None, "level": 0.0}


def scores(table, folder, **question):
    return {
        (row.get("condition"), row["arm"], row["origin"]): row["score"] for row in rows_of(table, folder, **question)
    }


def typed(folder, text):
    (folder / "typed.csv").write_text(text)
    return folder / "typed.csv"


@pytest.fixture
def odrl(tmp_path):
    """TWBR scores 50 and 100, and online-only learning 0 on Hopper alone."""
    add_cell(tmp_path, "twbr", [1603.982] * 2, env=HOPPER, **UNSHIFTED)
    add_cell(tmp_path, "twbr", [4317.06] * 2, env=ANT, **UNSHIFTED)
    add_cell(tmp_path, "online_only", [-26.336] * 2, env=HOPPER, **UNSHIFTED)
    return tmp_path


def test_odrls_tasks_are_scored_and_compared_on_its_own_scale(odrl):
    here = "measured here"
    expected = {(HOPPER, "twbr", here): 50, (ANT, "twbr", here): 100, (HOPPER, "online_only", here): 0}
    assert scores("benchmark", odrl) == pytest.approx(expected)
    assert scores("benchmark_means", odrl) == pytest.approx({(None, "twbr", here): 75})
    assert [row["lead"] for row in rows_of("leads", odrl)] == pytest.approx([0.5])


def test_each_of_odrls_tasks_has_reference_returns_unless_it_was_changed(tmp_path):
    for env in ODRL_TASKS:
        add_cell(tmp_path / "all", "twbr", [0], env=env, settings={"env_config": {}}, **UNSHIFTED)
    highs = {cell.env: scale.high for cell, scale in study_of(tmp_path / "all").fixed_scales.items()}
    assert highs.keys() == ODRL_TASKS.keys()
    names = ("halfcheetah-friction-0.1", "walker2d-gravity-5.0", "hopper-gravity-2.0", "ant-morph-alllegs-easy")
    assert [highs[f"twbr/odrl-{name}-v0"] for name in names] == [41696.55, 3665.39, 3234.3, 5139.83]
    for change in ({"env_config": {"max_episode_steps": 200}}, {"gate": {"discount": 0.9}}):
        add_cell(tmp_path / "changed", "twbr", [0], env=HOPPER, settings=change, **UNSHIFTED)
    assert not study_of(tmp_path / "changed").fixed_scales


def test_published_rows_stand_beside_ours_and_enter_no_comparison(odrl):
    text = (
        "task,method,score,return\nhopper_morph_foot_hard,Theirs,20,\nant-gravity-0.5,Theirs,,1995.73\nmoon,Theirs,1,"
    )
    published = typed(odrl, text)
    assert scores("benchmark", odrl, published=published)[ANT, "Theirs", "published"] == pytest.approx(50)
    assert scores("benchmark_means", odrl, published=published)[None, "Theirs", "published"] == pytest.approx(35)
    assert [row["rival"] for row in rows_of("leads", odrl, published=published)] == ["online_only"]


def test_a_users_reference_returns_score_each_level_by_the_most_particular_name(tmp_path):
    for level in (0.0, 1.0):
        add_cell(tmp_path, "twbr", [-300], level=level)
    reference = typed(tmp_path, 'task,low,high\nPendulum-v1,-1100,-100\n"Pendulum-v1, actuator 1",-500,-100')
    assert list(scores("benchmark", tmp_path, reference=reference).values()) == pytest.approx([80, 50])


@pytest.mark.parametrize(
    "text",
    [
        "task,low,high\nA,-1.5,2000",
        "\N{BYTE ORDER MARK}Our references\n\nTask;Min;Max;Note\r\n\r\n a ;\N{MINUS SIGN}1,5;2000;new\r\n;;;\r\n",
        "HIGH\tenv\trandom\n2e3\tA\t-1.50\n2000\ta\t-1.5",
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, text):
    assert read_references(typed(tmp_path, text), None).given == {"a": (-1.5, 2000)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("task,low\nA,1", "names the columns task, low, high"),
        ("task,low,high\nA,2,1", "Line 2 .* greater"),
        ('task,low,high\nA,0,"2,000"', "decimals or thousands"),
        ("task;low;high\nA;0,5;2.000", "decimals or thousands"),
        ("task;low;high\nA;-280;12.135", "decimals or thousands"),
        ('task,low,high,seeds\nA,-280,"12,135","1,2"', "decimals or thousands"),
        ("task,low,high\nA,0,2,000", "more cells than the header"),
        ("task,low,high\nA,0,9 ± 1", "one plain number"),
        ("task,low,high\nA,0,1\na,0,2", "Line 3 .* other returns"),
        ("task,low,high\nA,0,1", "No task in .* can be scored.*hopper-morph-foot-hard"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(odrl, text, cause):
    with pytest.raises(InputError, match=cause):
        study_of(odrl, reference=typed(odrl, text))


def test_a_published_name_stays_text_in_the_page_and_the_csv(odrl, twbr):
    published = typed(odrl, "task,method,score\nant-gravity-0.5,=<b>x,20")
    status, out, _ = twbr("report", odrl, "--published", published, "--json")
    assert (status, json.loads(out)["report"]) == (0, str(odrl / "report.html"))
    assert "=&lt;b&gt;x" in (odrl / "report.html").read_text()
    assert "'=<b>x" in (odrl / "tables" / "benchmark.csv").read_text()


def test_the_figure_has_the_mean_score_at_each_step_and_the_mean_worst_episode(tmp_path):
    for env, low, high in [(HOPPER, -26.336, 3234.3), (ANT, -325.6, 4317.06)]:
        history = RunRows(
            [progress_row(0, low), progress_row(4000, high if env == ANT else low), progress_row(8000, high)]
        )
        summary = {"worst_episode": low + (high - low) * (0.1 if env == ANT else 0.3)}
        add_cell(tmp_path, "twbr", [high], env=env, history=history, summary=summary, **UNSHIFTED)
    [chart] = benchmark_charts(study_of(tmp_path))
    curve, worst = (axes.lines[0] for axes in build_figure(chart).axes)
    assert np.interp([2000, 6000, 8000], *curve.get_data()) == pytest.approx([0, 50, 100])
    assert worst.get_ydata()[0] == pytest.approx(20)


def test_returns_with_noise_and_without_are_never_compared(tmp_path):
    add_cell(tmp_path / "a", "twbr", [2, 2], settings={"audit": {"deterministic": True}}, sweep="a")
    add_cell(tmp_path / "b", "online_only", [1, 1], sweep="b")
    assert len(study_of(tmp_path).tasks) == 2
