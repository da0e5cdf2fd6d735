"""Tune stops a trial in mid-run, and starts it again from another trial's state."""

import json

import pytest
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

from twbr_rllib import TWBRConfig
from twbr_rllib.records.tables import read_table
from twbr_rllib.sweep.cluster import local_ray

pytestmark = [pytest.mark.ray, pytest.mark.faults]


@pytest.mark.parametrize("reuse_actors", [False, True])
def test_a_population_without_a_gate_exploits_and_ends(values, twbr, tmp_path, reuse_actors):
    config = TWBRConfig().update_from_dict(values).training(gate={"enabled": False}, budget=200)
    mutations = {
        "lr": tune.loguniform(1e-4, 1e-2),
        "train_batch_size_per_learner": [16, 32],
        "learner": {"polyak": [0.01, 0.02]},
    }
    config.learner.pop("batch_size")
    scheduler = PopulationBasedTraining(
        "training_iteration", perturbation_interval=5, hyperparam_mutations=mutations, quantile_fraction=0.5, synch=True
    )
    with local_ray({"CPU": 2, "GPU": 0}):
        results = tune.Tuner(
            "TWBR",
            param_space=config.reporting(results_dir=(out := tmp_path / "tables")),
            tune_config=tune.TuneConfig(
                "max", "twbr/deployed_return", scheduler=scheduler, num_samples=2, reuse_actors=reuse_actors
            ),
            run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
        ).fit()
    assert (results.errors, [result.metrics["num_env_steps_sampled_lifetime"] for result in results]) == ([], [200] * 2)
    runs = read_table(out, "runs")
    assert list(runs["status"]) == ["finished"] * 2
    assert "`learner.actor_step_size` was" in " ".join(runs["notices"].dropna())
    step_sizes = {json.loads(settings)["learner"]["actor_step_size"] for settings in runs["settings"]}
    assert step_sizes == {result.config["lr"] for result in results}
    assert twbr("report", out)[0] == 0
