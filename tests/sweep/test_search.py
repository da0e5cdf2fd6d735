import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from twbr_rllib.cli.sweep import check
from twbr_rllib.errors import InputError
from twbr_rllib.settings.sweep import load_sweep
from twbr_rllib.settings.sweep_keys import Asha
from twbr_rllib.sweep.search import Halving, best_samples, cells_of, rung_returns

STEP_SIZE = "learner.actor_step_size: {loguniform: [1e-5, 1e-2]}"


@pytest.fixture
def draw(tmp_path):
    def cells(space, *arguments):
        (tmp_path / "study.yaml").write_text(f"env: Pendulum-v1\nsearch:\n  space: {{{space}}}\n")
        return [cell.settings for cell in cells_of(load_sweep(str(tmp_path / "study.yaml"), arguments))]

    return cells


def step_sizes(cells):
    return [cell.learner.actor_step_size for cell in cells]


def test_draws_follow_their_sampler(draw):
    exponents = np.log10(step_sizes(draw(STEP_SIZE, "search.samples=100")))
    assert stats.kstest(exponents, stats.uniform(-5, 3).cdf).pvalue > 0.01
    cells = draw("networks.hidden: {choice: [[8], [8, 8]]}, learner.batch_size: {randint: [4, 6]}", "search.samples=40")
    assert sorted((len(cell.networks.hidden), cell.learner.batch_size) for cell in cells) == [
        (layers, size) for layers in (1, 2) for size in (4, 5)
    ]


def test_more_samples_or_keys_leave_the_earlier_draws_and_another_seed_does_not(draw):
    few = step_sizes(draw(STEP_SIZE, "search.samples=3"))
    assert step_sizes(draw(f"learner.polyak: {{uniform: [0.01, 0.1]}}, {STEP_SIZE}"))[:3] == few
    assert not set(step_sizes(draw(STEP_SIZE, "search.seed=1"))) & set(few)


def test_every_method_and_seed_gets_the_same_draws(draw):
    cells = draw(STEP_SIZE, "search.samples=3", "seeds=2", "method=[twbr, naive]")
    assert (len(cells), len(set(step_sizes(cells)))) == (12, 3)


@pytest.mark.parametrize(
    ("space", "arguments", "message"),
    [
        ("learner.polyak: {unifrom: [0, 1]}", [], "Did you mean `uniform`"),
        ("learner.polyak: [0.1, 0.2]", [], "Write KEY"),
        ("learner.polyak: {uniform: [0.1]}", [], "LOW, HIGH"),
        ("learner.polyak: {uniform: [0.2, 0.1]}", [], "LOW, HIGH"),
        ("learner.polyak: {loguniform: [0, 1]}", [], "LOW, HIGH"),
        ("learner.polyak: {choice: []}", [], "A, B"),
        ("learner.polyak: {uniform: [5, 6]}", [], "learner.polyak"),
        ("learner.polyack: {uniform: [0, 1]}", [], "learner.polyak"),
        ("seed: {randint: [0, 9]}", [], "belong in the grid"),
        (STEP_SIZE, ["search.samples=10000", "seeds=100"], "the limit is"),
    ],
)
def test_a_bad_search_is_refused(draw, space, arguments, message):
    with pytest.raises(InputError, match=message):
        draw(space, *arguments)


def test_runs_are_compared_at_the_first_iteration_that_reaches_each_rung():
    rungs = Asha(grace=0.1, reduction_factor=3).rungs(1000)
    progress = [{"steps": steps, "deployed_return": steps / 10} for steps in (50, 120, 200, 300, 800)]
    assert (rungs, rung_returns(progress, rungs)) == ((100, 300, 900), (12.0, 30.0))


@pytest.fixture
def runs(study):
    """Three samples on seed 0, and then the same on seed 1."""
    Path(study).write_text(json.dumps(json.loads(Path(study).read_text()) | {"seeds": 2}))
    return check(study, [f"search={{samples: 3, space: {{{STEP_SIZE}}}}}"], None, "auto").plan.runs


def test_halving_stops_a_run_that_trails_the_others_of_its_own_seed(runs):
    halving = Halving(Asha(reduction_factor=2))
    assert [halving.stops(run, [value]) for run, value in zip(runs, [5, 9, 6, 1, 0, 2], strict=True)] == [
        *(False, False, True),
        *(False, True, False),
    ]
    assert not halving.stops(runs[0], [5]), "a resumed run is judged again"
    assert [halving.stops(runs[1], [9, 9]), halving.stops(runs[0], [5, 8])] == [False, True]


def test_the_best_sample_is_one_that_finished_on_the_most_seeds(runs):
    returns = [1.0, 4.0, 99.0, 2.0, 3.0, None]
    rows = {
        run.identity.run_id: {"status": "stopped" if value is None else "finished", "final_return": value}
        for run, value in zip(runs, returns, strict=True)
    }
    [best], _ = best_samples(runs, rows)
    assert (best["settings"], best["seeds"], best["final_return"]) == (runs[1].sample, 2, 3.5)
