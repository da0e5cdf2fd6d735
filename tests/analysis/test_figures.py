import numpy as np
import pytest

from tests.analysis.sweeps import add_cell, gate_row, progress_row, study_of
from twbr_analysis.figures import curves, trends
from twbr_analysis.figures.style import assign_looks
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import EpisodeRow, Status
from twbr_rllib.records.tables import History


@pytest.fixture(autouse=True)
def unrendered(monkeypatch):
    """Drawing gives each figure's axes, title and legend, in place of its pixels."""
    for module in (curves, trends):
        monkeypatch.setattr(module, "finish", lambda figure, title, legend: (figure.axes, title, legend))


def curves_of(folder):
    study = study_of(folder)
    return curves.draw_curves(study.cells, study.results, assign_looks(study.cells))


def trends_of(folder, by):
    study = study_of(folder, by=by)
    return trends.draw_trends(study.cells, study.metric, by, assign_looks(study.cells))


def history(returns, **rows):
    return History([progress_row(steps, value) for steps, value in returns.items()], **rows)


def test_the_mean_curve_holds_each_finished_runs_last_audit(tmp_path):
    add_cell(tmp_path, "twbr", [0], history=history({100: 0.0, 300: 10.0}))
    add_cell(tmp_path, "twbr", [0], first_seed=1, history=history({150: 2.0, 200: 4.0, 400: 20.0}))
    add_cell(tmp_path, "twbr", [0], first_seed=2, history=history({200: -99.0}), status=Status.FAILED)
    [([axes], _, legend)] = curves_of(tmp_path)
    mean = max(axes.lines, key=lambda line: line.get_linewidth())
    assert mean.get_drawstyle() == "steps-post"
    np.testing.assert_array_equal(mean.get_xydata(), [[100, np.nan], [150, 1], [200, 2], [300, 7], [400, 15]])
    assert list(legend) == ["twbr", "unfinished run"]


def test_the_floor_and_each_verdict_are_drawn_where_they_were(tmp_path):
    gates = [gate_row(200, "harmful"), gate_row(300, "pass"), gate_row(400, "pass")]
    add_cell(tmp_path, "twbr", [0], summary={"floor": -165.0}, history=history({100: -150.0}, gates=gates))
    [((_, strip), _, legend)] = curves_of(tmp_path)
    rows = [label.get_text() for label in strip.get_yticklabels()]
    marks = {steps: rows[round(row)] for dots in strip.collections for steps, row in dots.get_offsets()}
    assert marks == {200: "harmful", 300: "pass", 400: "pass"}
    assert list(legend["floor"].get_ydata()) == [-165, -165]


def test_an_unaudited_run_shows_its_collected_episodes(tmp_path):
    episodes = [
        EpisodeRow(steps=steps, purpose=purpose, policy_hash="a", seed=0, episode_return=-5.0, length=200)
        for steps, purpose in [(200, Purpose.COLLECT), (400, Purpose.GATE)]
    ]
    add_cell(tmp_path, "twbr", [None], history=history({200: None}, episodes=episodes))
    [(_, _, legend)] = curves_of(tmp_path)
    assert legend["twbr (unaudited: collected episodes)"].get_offsets().tolist() == [[200, -5]]


def test_a_trend_joins_only_cells_that_differ_in_the_chosen_setting(tmp_path):
    for level in (0.0, 1.0):
        for threshold in (0.5, 0.1):
            add_cell(tmp_path, "twbr", [level + threshold], level=level, settings={"replay": {"threshold": threshold}})
    by_threshold = trends_of(tmp_path, "replay.threshold")
    assert [(title, list(legend)) for _, title, legend in by_threshold] == [
        ("Pendulum-v1, actuator 0", ["twbr"]),
        ("Pendulum-v1, actuator 1", ["twbr"]),
    ]
    np.testing.assert_allclose(by_threshold[1][0][0].lines[-1].get_xydata(), [[0.1, 1.1], [0.5, 1.5]])
    [(_, title, legend)] = trends_of(tmp_path, "shift.level")
    assert title == "Pendulum-v1, actuator shift"
    assert list(legend) == ["twbr (replay.threshold=0.1)", "twbr (replay.threshold=0.5)"]


@pytest.mark.parametrize("by", ["data", "data.recipe"])
def test_a_setting_that_is_no_number_gives_categories(tmp_path, by):
    for recipe in ("expert", "medium"):
        add_cell(tmp_path, "twbr", [1], settings={"data": {"recipe": recipe, "rows": 5}}, data_hash=recipe)
    [(axes, _, _)] = trends_of(tmp_path, by)
    assert [label.get_text() for label in axes[0].get_xticklabels()] == ["expert", "medium"]


def test_plotting_against_the_kind_of_shift_keeps_its_levels_apart(tmp_path):
    for kind in ("mass", "gravity"):
        for level in (0.0, 1.0):
            add_cell(tmp_path, "twbr", [1], shift_kind=kind, level=level)
    titles = [title for _, title, _ in trends_of(tmp_path, "shift.kind")]
    assert titles == ["Pendulum-v1 (shift.level=0.0)", "Pendulum-v1 (shift.level=1.0)"]


def test_a_method_keeps_its_colour_whatever_is_beside_it(tmp_path):
    add_cell(tmp_path, "twbr", [1])
    alone = assign_looks(study_of(tmp_path).cells)
    for method in ("darc", "naive", "ours"):
        add_cell(tmp_path, method, [1])
    together = assign_looks(study_of(tmp_path).cells)
    assert together["twbr"].colour == alone["twbr"].colour
    assert len({look.colour for look in together.values()}) == 4
