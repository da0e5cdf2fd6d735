import itertools

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from tests.analysis.sweeps import add_cell, episode_row, gate_row, progress_row, study_of
from twbr_analysis.figures import gallery
from twbr_analysis.figures.balance import balance_charts
from twbr_analysis.figures.chart import Chart, build_figure, draw
from twbr_analysis.figures.curves import learning_charts, played_charts
from twbr_analysis.figures.episodes import episode_charts
from twbr_analysis.figures.headline import headline_charts
from twbr_analysis.figures.looks import assign_looks, batches
from twbr_analysis.figures.trends import threshold_charts, trend_charts
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import EpisodeRow, Status
from twbr_rllib.records.tables import RunRows

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def trends_of(folder, by):
    return list(trend_charts(study_of(folder, by=by)))


def history(returns, **rows):
    return RunRows([progress_row(steps, value) for steps, value in returns.items()], **rows)


def as_seen(colour, vision):
    """In CIELAB, where a distance of about 2 is just noticeable."""
    rgb = np.array(to_rgb(colour))
    seen = np.clip(np.dot(VISION[vision], np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)), 0, 1)
    x, y, z = np.cbrt(np.dot([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]], seen))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_the_mean_curve_holds_each_finished_runs_last_audit(tmp_path):
    summary = {"floor": -165.0}
    add_cell(tmp_path, "twbr", [0], history=history({1000: 0.0, 3000: 10.0}), summary=summary)
    add_cell(tmp_path, "twbr", [0], first_seed=1, history=history({1500: 2.0, 2000: 4.0, 4000: 20.0}), summary=summary)
    add_cell(tmp_path, "twbr", [0], first_seed=2, history=history({2000: -99.0}), status=Status.FAILED)
    [chart] = learning_charts(study_of(tmp_path))
    failed, mean, floor = build_figure(chart).axes[0].lines
    drawn = dict(mean.get_xydata())
    expected = {1000: np.nan, 1600: 1, 2000: 2, 3000: 7, 4000: 15, 4040: np.nan}
    np.testing.assert_array_equal([drawn[steps] for steps in expected], list(expected.values()))
    assert (failed.get_xydata().tolist(), list(floor.get_ydata())) == ([[2000, -99]], [-165, -165])
    assert list(chart.legend) == ["twbr", "floor", "an unfinished run ends"]


def test_an_unaudited_run_shows_its_episodes_and_a_gate_with_no_lower_bound(tmp_path):
    episode = EpisodeRow(steps=200, purpose=Purpose.COLLECT, policy_hash="a", seed=0, episode_return=-5.0, length=200)
    gates = [gate_row(400, "inconclusive", lower=-np.inf)]
    add_cell(tmp_path, "twbr", [None], history=history({200: None}, episodes=[episode], gates=gates))
    [chart] = episode_charts(study_of(tmp_path))
    marks = {line.get_marker(): line.get_xydata().tolist() for line in build_figure(chart).axes[0].lines}
    assert (marks["."], marks["o"], marks["_"]) == ([[200, -5]], [[400, 1]], [[400, 0.5]])


def test_trials_are_drawn_and_a_failure_is_charged_for_the_costs_that_it_escaped(tmp_path):
    episodes = [
        episode_row(100, "trial", -40.0, counted_return=-40.0),
        episode_row(110, "trial", -5.0, counted_return=-95.0, failed=True),
        episode_row(210, "gate", -130.0, counted_return=-100.0, failed=True),
        episode_row(250, "trial", -1.0, cut_short=True),
    ]
    summary = {"returns_from": "budget"}
    add_cell(tmp_path, "twbr", [-50], history=history({250: -50.0}, episodes=episodes), summary=summary)
    [chart] = episode_charts(study_of(tmp_path))
    marks = {line.get_marker(): line.get_xydata().tolist() for line in build_figure(chart).axes[0].lines}
    assert (marks["d"], marks["x"]) == ([[100, -40], [110, -95]], [[110, -95], [210, -130]])


def test_the_played_curve_averages_whoever_played_and_leaves_out_audits(tmp_path):
    played = [
        (200, "prior", 1.0),
        (400, "trial", 3.0),
        (400, "audit", 99.0),
        (401, "gate", 10.0),
        (8000, "collect", 6.0),
    ]
    rows = RunRows(episodes=[episode_row(*each) for each in played])
    add_cell(tmp_path, "twbr", [0], history=rows, summary={"played_return": 5.0})
    [chart] = played_charts(study_of(tmp_path))
    drawn = dict(build_figure(chart).axes[0].lines[0].get_xydata())
    assert [drawn[steps] for steps in (400, 800, 7600, 8000)] == [2, 10, 10, 6]


def test_the_balance_is_drawn_with_its_allowance_zero_and_each_failure(tmp_path):
    states = [(100, None, 1), (200, 30.0, 1), (300, 20.0, 2), (400, 25.0, 2)]
    rows = [progress_row(steps, 0.0, balance=balance, failures=failures) for steps, balance, failures in states]
    add_cell(tmp_path, "twbr", [0], history=RunRows(rows), summary={"allowance": 30.0})
    add_cell(tmp_path, "naive", [0], history=history({100: 0.0}))
    [chart] = balance_charts(study_of(tmp_path))
    [axes] = build_figure(chart).axes
    [balance], [allowance] = (collection.get_segments() for collection in axes.collections)
    _, failures, zero = axes.lines
    assert balance.tolist() == [[200, 30], [300, 20], [400, 25]]
    assert failures.get_xydata().tolist() == [[200, 30], [300, 20]]
    assert (allowance[:, 1].tolist(), list(zero.get_ydata())) == ([30, 30], [0, 0])
    assert axes.get_ylim()[0] < 0


def test_a_study_of_the_demos_size_shows_the_account_and_the_played_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "draw", lambda chart: chart)
    for level, method in itertools.product((0.0, 1.0), ("twbr", "online_only", "naive")):
        row = progress_row(100, 1.0, balance=3.0 if method == "twbr" else None)
        rows = RunRows([row], episodes=[episode_row(100, "collect", 1.0)])
        add_cell(tmp_path, method, [1, 2, 3], level=level, history=rows, summary={"played_return": 1.0})
    kinds = [chart.kind for chart in gallery.draw_gallery(study_of(tmp_path)).drawings]
    assert [kinds.count(kind) for kind in ("balance", "played", "episodes")] == [1, 1, 2]


def test_a_figure_of_returns_says_where_no_audit_measured_them(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "draw", lambda chart: chart)
    for env, source in [("Plant", "budget"), ("Simulator", "audits")]:
        add_cell(tmp_path, "twbr", [1], env=env, history=history({100: 1.0}), summary={"returns_from": source})
    charts = gallery.draw_gallery(study_of(tmp_path)).drawings
    assert {(chart.kind, chart.task) for chart in charts if "budget's own episodes" in chart.note} == {
        ("headline", None),
        ("curves", "Plant, actuator shift"),
        ("metrics", "Plant, actuator shift"),
    }


def test_a_trend_joins_only_cells_that_differ_in_the_chosen_setting(tmp_path):
    for level in (0.0, 1.0):
        for threshold in (0.5, 0.1):
            add_cell(tmp_path, "twbr", [level + threshold], level=level, settings={"replay": {"threshold": threshold}})
    by_threshold = trends_of(tmp_path, "replay.threshold")
    assert [(chart.title, list(chart.legend)) for chart in by_threshold] == [
        ("Pendulum-v1, actuator 0", ["twbr"]),
        ("Pendulum-v1, actuator 1", ["twbr"]),
    ]
    for chart in (by_threshold[1], list(threshold_charts(study_of(tmp_path)))[1]):
        np.testing.assert_allclose(build_figure(chart).axes[0].lines[-1].get_xydata(), [[0.1, 1.1], [0.5, 1.5]])
    [chart] = trends_of(tmp_path, "shift.level")
    assert chart.title == "Pendulum-v1, actuator shift"
    assert list(chart.legend) == ["twbr (replay.threshold=0.1)", "twbr (replay.threshold=0.5)"]


@pytest.mark.parametrize("by", ["data", "data.recipe"])
def test_a_setting_that_is_no_number_gives_categories(tmp_path, by):
    for recipe in ("expert", "medium"):
        add_cell(tmp_path, "twbr", [1], settings={"data": {"recipe": recipe, "rows": 5}}, data_hash=recipe)
    [chart] = trends_of(tmp_path, by)
    assert [label.get_text() for label in build_figure(chart).axes[0].get_xticklabels()] == ["expert", "medium"]


def test_plotting_against_the_kind_of_shift_keeps_its_levels_apart(tmp_path):
    for kind in ("mass", "gravity"):
        for level in (0.0, 1.0):
            add_cell(tmp_path, "twbr", [1], shift_kind=kind, level=level)
    titles = [chart.title for chart in trends_of(tmp_path, "shift.kind")]
    assert titles == ["Pendulum-v1 (shift.level=0.0)", "Pendulum-v1 (shift.level=1.0)"]


def test_the_headline_has_a_panel_for_each_task(tmp_path):
    for env, method, value in [("A", "twbr", 1), ("A", "naive", 2), ("A", "twbr_soft", 3), ("B", "twbr", 4)]:
        add_cell(tmp_path, method, [value], env=env)
    [chart] = headline_charts(study_of(tmp_path))
    panels = {axes.get_title(): [line.get_ydata()[0] for line in axes.lines] for axes in build_figure(chart).axes}
    assert panels == {"A, actuator shift": [1, 2], "B, actuator shift": [4]}


def test_the_headline_stands_without_its_caption_and_leaves_no_arm_without_a_comparison(tmp_path):
    for env, method, returns in [("A", "twbr", [1, 3]), ("A", "naive", [4]), ("B", "twbr", [5]), ("B", "gated", [6])]:
        add_cell(tmp_path, method, returns, env=env)
    add_cell(tmp_path, "naive", [None], first_seed=1, env="A", status=Status.FAILED)
    [chart] = headline_charts(study_of(tmp_path))
    figure = build_figure(chart)
    panels = {axes.get_xlabel(): [line.get_ydata()[0] for line in axes.lines] for axes in figure.axes}
    assert panels == {"Shift level, 1 to 2 seeds": [2, 4], "Shift level, 1 seed": [5, 6]}
    words = " ".join(text.get_text() for text in figure.texts).replace("\n", " ")
    assert "95% intervals" in words
    assert "1 unfinished run" in words


@pytest.mark.filterwarnings("error")  # matplotlib warns of a missing glyph
def test_a_name_outside_ascii_is_drawn_and_its_font_embedded():
    pdf = draw(Chart("metrics", "Höhe, τ", "", [lambda axes: None], 1)).pdf
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_figures_past_the_cap_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PANELS", 4)
    monkeypatch.setattr(gallery, "draw", lambda chart: chart)
    add_cell(tmp_path, "twbr", [1], history=history({100: 1.0}))
    drawn = gallery.draw_gallery(study_of(tmp_path))
    assert ([chart.kind for chart in drawn.drawings], drawn.left_out) == (["curves"], 1)
    assert gallery.draw_gallery(study_of(tmp_path), all_figures=True).left_out == 0


@pytest.mark.parametrize("usual", [[], ["twbr", "online_only", "naive"], ["twbr"]])
def test_lines_in_one_plot_differ_in_marker_dashes_and_colour_for_every_kind_of_vision(usual):
    for names in batches([*"abcdefghijkl", *usual], ["twbr"]):
        for one, other in itertools.combinations(assign_looks(names).values(), 2):
            assert one.marker != other.marker
            assert one.dashes != other.dashes
            for vision in VISION:
                assert np.linalg.norm(as_seen(one.colour, vision) - as_seen(other.colour, vision)) > 10
