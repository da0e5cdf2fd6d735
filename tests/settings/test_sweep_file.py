import re

import pytest

from twbr_rllib.errors import InputError
from twbr_rllib.settings.grid import expand, overridden_presets
from twbr_rllib.settings.sweep import load_sweep
from twbr_rllib.settings.sweep_file import shipped_sweeps

CLEAN = """env: Pendulum-v1
shift:
  kind: mass
learner:
  actor_step_size: 0.0002
seeds: 2
grid:
  shift.level: [0, 1]
  method: [twbr, naive]
"""


@pytest.fixture
def sweep_of(tmp_path):
    def load(text, *arguments):
        (tmp_path / "study.yaml").write_bytes(text.encode())
        return load_sweep(str(tmp_path / "study.yaml"), arguments)

    return load


@pytest.fixture
def cells(sweep_of):
    return lambda text, *arguments: expand(sweep_of(text, *arguments))


def coordinates(cells):
    return [(cell.settings.seed, cell.settings.shift.level, cell.settings.method) for cell in cells]


def test_the_grid_is_crossed_with_the_seeds_which_vary_last(cells):
    assert coordinates(cells(CLEAN)) == [
        (seed, level, method) for seed in (0, 1) for method in ("twbr", "naive") for level in (0, 1)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("  ", "\t").replace(": ", ":\t"),
        CLEAN.replace("  ", "\xa0 ").replace(": ", ":\xa0"),
        CLEAN.replace("0.0002", "2e-4"),
        CLEAN.replace("seeds", "Seeds").replace("grid", "GRID").replace("naive", "Naive").replace("shift.l", "Shift.L"),
        CLEAN.replace("shift.level: [0, 1]", "shift: {level: [0, 1]}"),
        CLEAN.replace("seeds: 2", "seeds: [0, 1, 1]"),
        "---\n" + CLEAN + "cases:\nexclude:\n",
    ],
)
def test_a_file_as_people_type_it_gives_the_clean_files_cells(cells, text):
    assert cells(text) == cells(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        ("seeds: 2", "`env` is missing"),
        (CLEAN + "seeds: 3", 'line 10, is not valid YAML: while constructing a mapping; found duplicate key "seeds"'),
        (CLEAN + "gate:\n\tdelta: 0.1", "line 11 with a tab"),
        (CLEAN + "seed: 3", "Both `seeds` and `seed`"),
        (CLEAN + "exclued: []", "Did you mean `exclude`?"),
        (CLEAN + "exclude: [{methd: naive}]", "Did you mean `method`?"),
        (CLEAN + "exclude: [{method: niave}]", "Did you mean `naive`?"),
        (CLEAN + "exclude: [{env: Pendulum-v1}]", "leaves no cell"),
        (CLEAN + "exclude: [{shift.level: [0, 1]}]", "one value"),
        (CLEAN + "  gate.delt: [0.1]", "Did you mean `gate.delta`?"),
        (CLEAN + "exclude: [{seeds: 0}]", "or write `seed`"),
        (CLEAN + "  seeds: [0, 1]", "`seeds` is for the whole sweep, not the grid"),
        (CLEAN + "cases: [{resources.num_learners: 1}]", "`resources` is for the whole sweep, not a case"),
        (CLEAN + "methods: {mine: {name: x}}", "`name` is for the whole sweep, not a method"),
        (CLEAN + "  budget: []", "no values for `budget`"),
        (CLEAN + "methods: [twbr]", "grid: {method: [...]}"),
        (CLEAN + "methods: {unused: {budgte: 1}}", "Did you mean `budget`?"),
        (CLEAN + "name: ../elsewhere", "no slashes"),
        (CLEAN + "resources: {num_learners: 2}", "num_learners=2"),
        (CLEAN + "resources: {num_env_runner: 2}", "`resources.num_env_runners`"),
        (CLEAN + "gate: &loop {delta: *loop}", "inside its anchor"),
        (CLEAN.replace("seeds: 2", "seeds: 99999"), "399,996 cells, and the limit is 100,000"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(cells, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        cells(text)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["seed=5", "method=naive", "shift.level=0.5"], [(5, 0.5, "naive")]),
        (["seeds=1", "method=twbr", "shift.level=[0.2, 0.4]"], [(0, 0.2, "twbr"), (0, 0.4, "twbr")]),
        (["seeds=[4]", "grid.method=[online_only]", "shift={level: 1}"], [(4, 1, "online_only")]),
    ],
)
def test_an_argument_replaces_its_axis(cells, arguments, expected):
    assert coordinates(cells(CLEAN, *arguments)) == expected


def test_a_grid_argument_with_no_key_is_refused(cells):
    with pytest.raises(InputError, match=re.escape("`grid` cannot be [0, 1]")):
        cells(CLEAN, "grid=[0, 1]")


def test_a_list_is_one_value_for_a_setting_that_holds_a_list(cells):
    assert [cell.settings.networks.hidden for cell in cells("env: A", "networks.hidden=[8, 4]")] == [(8, 4)]
    assert [cell.variant for cell in cells("env: A", "networks.hidden=[[8], [4]]")] == [
        "networks.hidden=[8]",
        "networks.hidden=[4]",
    ]


def test_a_pinned_axis_keeps_its_variant(cells):
    assert [cell.variant for cell in cells("env: A\ngrid: {budget: [10, 20]}", "budget=20")] == ["budget=20"]


def test_cases_are_crossed_with_the_grid_and_arguments_go_over_them(cells):
    text = "grid: {method: [twbr, naive]}\ncases: [{env: A, budget: 1}, {env: B, env_config: {size: 3}}]"
    found = [(cell.settings.env, cell.settings.method, cell.settings.budget) for cell in cells(text, "budget=7")]
    assert found == [("A", "twbr", 7), ("A", "naive", 7), ("B", "twbr", 7), ("B", "naive", 7)]
    assert cells(text)[-1].variant == "env_config.size=3"


def test_an_exclusion_matches_typed_values_presets_and_invalid_cells(cells):
    text = CLEAN.replace("[0, 1]", "[0, 1, 7]") + "exclude: [{shift.level: 7}, {gate.enabled: false, shift.level: 0.0}]"
    assert coordinates(cells(text, "seed=0")) == [(0, 0, "twbr"), (0, 1, "twbr"), (0, 1, "naive")]


def test_paths_start_at_the_file_but_on_the_command_line_at_the_working_folder(cells, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    [cell] = cells("env: A\ncode: [ours.py]\ndata: old.npz", "data=new.npz")
    assert cell.settings.code == (str(tmp_path / "ours.py"),)
    assert cell.settings.data.paths == (str(tmp_path / "here" / "new.npz"),)


def test_a_dotted_key_adds_to_a_shorthand(cells):
    for [cell] in (cells("env: A\ndata: expert", "data.rows=50"), cells("env: A\ndata: expert\ndata.rows: 50")):
        assert (cell.settings.data.recipe, cell.settings.data.rows) == ("expert", 50)


def test_a_setting_that_undoes_a_method_draws_a_note(sweep_of):
    sweep = sweep_of(CLEAN + "replay.weight: hard\ngate.enabled: true")
    assert [*overridden_presets(sweep, expand(sweep))] == [
        "Method naive keeps its own `replay.weight: uniform`.",
        "`gate.enabled: true` overrides the false that method naive sets.",
    ]


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("learner: {update_ratio: 4}", []),
        ("grid: {learner.update_ratio: [4]}", []),
        ("cases: [{learner.update_ratio: 4}]", []),
        ("", ["learner.update_ratio=4"]),
    ],
)
def test_no_shared_setting_makes_the_control_learn(text, typed, cells):
    found = cells(f"env: A\n{text}", "method=[twbr, KEEP_PRIOR]", *typed)
    assert {cell.settings.method: cell.settings.learner.update_ratio for cell in found} == {"twbr": 4, "keep_prior": 0}
    assert "=4" not in found[1].variant


def test_a_method_keeps_what_its_base_keeps(cells):
    text = """
    env: A
    replay.weight: clipped
    methods:
      gated: {base: online_only, gate.enabled: true}
      changed: {base: naive, replay.weight: hard}
      free: {base: twbr, gate.enabled: false}
    grid: {method: [gated, changed, free, twbr_soft]}
    """
    assert [cell.settings.replay.weight.type for cell in cells(text)] == ["none", "hard", "clipped", "soft"]
    [soft] = cells("env: A\nmethod: twbr_soft\nreplay.weight.temperature: 3")
    assert soft.settings.replay.weight.options == {"temperature": 3}


def test_each_shipped_sweep_expands():
    assert all(expand(load_sweep(name)) for name in shipped_sweeps())
