import pytest

from twbr_rllib.errors import InputError
from twbr_rllib.settings.grid import expand
from twbr_rllib.settings.sweep import load_sweep

BASE = """name: base
env: Pendulum-v1
shift: {kind: mass}
gate: {delta: 0.02, count: 3}
seeds: 2
resources: {num_env_runners: 2}
grid:
  shift.level: [0, 1]
  method: [twbr, naive]
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(top, base=BASE):
        (tmp_path / "shared").mkdir(exist_ok=True)
        (tmp_path / "shared" / "base.yaml").write_text(base)
        (tmp_path / "top.yaml").write_text(f"extends: shared/base.yaml\n{top}")
        return load_sweep(str(tmp_path / "top.yaml"))

    return write_and_load


def test_a_files_own_keys_go_over_those_of_the_file_that_it_extends(load):
    sweep = load("gate.count: 7\nresources.max_concurrent_trials: 3")
    gate, resources = expand(sweep)[0].settings.gate, sweep.keys.resources
    assert (sweep.name, gate.delta, gate.count) == ("top", 0.02, 7)
    assert (resources.num_env_runners, resources.max_concurrent_trials) == (2, 3)


@pytest.mark.parametrize(
    ("top", "levels", "seeds"),
    [
        ("grid: {shift: {level: [0.2, 0.4, 0.6]}}", {0.2, 0.4, 0.6}, {0, 1}),
        ("shift.level: 0.5\nseeds: [7]", {0.5}, {7}),
        ("seed: 4", {0, 1}, {4}),
    ],
)
def test_an_axis_or_a_single_value_replaces_that_axis_alone(load, top, levels, seeds):
    cells = [(cell.settings.shift.level, cell.settings.seed, cell.settings.method) for cell in expand(load(top))]
    assert set(cells) == {(level, seed, method) for level in levels for seed in seeds for method in ("twbr", "naive")}


@pytest.mark.parametrize(
    "data",
    ["data: a.npz", "grid: {data: [a.npz]}", "cases: [{data.paths: [a.npz]}]", "methods: {twbr: {data: a.npz}}"],
)
def test_a_path_starts_at_the_file_that_holds_it(load, tmp_path, data):
    [cell] = expand(load("code: [ours.py]", f"env: Pendulum-v1\n{data}"))
    assert cell.settings.data.paths == (str(tmp_path / "shared" / "a.npz"),)
    assert cell.settings.code == (str(tmp_path / "ours.py"),)


def test_a_shipped_sweep_is_extended_by_its_name(load):
    assert expand(load("", "extends: demo")) == expand(load_sweep("demo"))


@pytest.mark.parametrize(
    ("base", "message"),
    [("extends: ../top.yaml", "leads back"), ("extends: dmeo", "Did you mean `demo`"), ("extends: [a]", "`extends`")],
)
def test_a_circle_or_a_missing_base_is_refused(load, base, message):
    with pytest.raises(InputError, match=message):
        load("", base)
