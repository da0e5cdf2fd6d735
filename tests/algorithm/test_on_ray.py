import json
import resource
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import gymnasium
import numpy as np
import pytest
import ray
import torch
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.tune.schedulers import PopulationBasedTraining

from tests.algorithm import plant
from tests.algorithm.tiny import ledge_values, plant_values
from tests.envs import toys
from tests.loop.golden.runs import DEEP, FOLDER
from tests.residual import oven
from twbr_rllib import TWBR, TWBRConfig
from twbr_rllib.algorithm.env_runners import Pools
from twbr_rllib.api.population import CHANGEABLE
from twbr_rllib.envs.factory import make_env
from twbr_rllib.errors import InputError
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.policies import watchdog
from twbr_rllib.records.episodes import EpisodeError, Purpose
from twbr_rllib.records.files import StorageError
from twbr_rllib.records.tables import read_table
from twbr_rllib.settings.keys import flatten
from twbr_rllib.settings.plugins import import_object
from twbr_rllib.sweep.cluster import local_ray

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", autouse=True)
def shared_ray(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, local_ray({"CPU": 2, "GPU": 0}):
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path_factory.mktemp("logs")))
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import the tests
        yield


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    return ledge_values(tmp_path_factory.mktemp("ledge"))


def config_of(values, **changes):
    return TWBRConfig().update_from_dict(values).training(**changes).debugging(seed=3, log_sys_usage=False)


def finish(algorithm):
    while not algorithm.train()["done"]:
        pass
    return algorithm.run.history


def sabotage(deep):
    """Makes the candidate jump off the ledge."""
    candidate = deep.candidate()
    deep.restart_from(replace(candidate, biases=(*candidate.biases[:-1], candidate.biases[-1] + np.float32([9, 0]))))


def wildest_actions(pool):
    return pool.foreach_env_runner(lambda runner: runner.env.unwrapped.wildest_action, local_env_runner=False)


@pytest.fixture(scope="module")
def remote(values):
    """On 2 + 2 remote workers and a remote learner, under the strict rule: only gates run a candidate."""
    algorithm = (
        config_of(values, collect={"episodes": 2}, gate={"trials": False, "wave": 2})
        .env_runners(num_env_runners=2, num_cpus_per_env_runner=0.1)
        .evaluation(evaluation_num_env_runners=2, evaluation_interval=1, evaluation_duration=2)
        .learners(num_learners=1, num_cpus_per_learner=0.1)
        .build_algo()
    )
    yield algorithm
    algorithm.stop()


@pytest.fixture(scope="module")
def sabotaged(remote, tmp_path_factory):
    """A whole run, put through each call in which RLlib syncs weights."""
    algorithm, checkpoint = remote, tmp_path_factory.mktemp("checkpoint")
    algorithm.at_the_start = algorithm.dump_checkpoint()
    while not algorithm.train()["done"]:
        algorithm.learner_group.foreach_learner(lambda learner: sabotage(learner.deep))
        algorithm.restore_from_path(algorithm.save_to_path(checkpoint))
        algorithm.set_state(algorithm.get_state())
        algorithm.env_runner_group.sync_weights(from_worker_or_learner_group=algorithm.learner_group)
    return algorithm


def test_no_collector_ever_runs_a_sabotaged_candidate(sabotaged):
    history = sabotaged.run.history
    hashes = {purpose: {row.policy_hash for row in history.episodes if row.purpose == purpose} for purpose in Purpose}
    assert len(history.gates) >= 2
    assert {gate.verdict for gate in history.gates} == {"harmful"}
    assert len(hashes["prior"]) == 2
    assert hashes["collect"]
    assert hashes["collect"] <= hashes["prior"]  # either prior, since the choice between close ones may change
    assert not hashes["gate"] & (hashes["collect"] | hashes["audit"])


def test_only_the_evaluation_workers_environments_ever_felt_the_sabotage(sabotaged):
    collectors, evaluators = map(wildest_actions, (sabotaged.env_runner_group, sabotaged.eval_env_runner_group))
    assert len(collectors) == len(evaluators) == 2
    assert all(0 < action < 0.5 for action in collectors)
    assert all(action > 0.99 for action in evaluators)


def test_the_module_and_the_evaluation_are_of_the_deployed_policy(sabotaged):
    observations = torch.zeros(1, 2)
    assert abs(sabotaged.get_module().forward_inference({"obs": observations})["actions"].item()) < 0.2
    assert sabotaged.evaluate()["env_runners"]["episode_return_min"] > 8


def test_remote_workers_give_the_episodes_and_decisions_of_a_run_without_ray(sabotaged, cache_dir):
    learner = build_learner(sabotaged.settings, cache_dir)
    run = Run(sabotaged.settings, 10, learner, LocalEpisodes(make_env(sabotaged.settings)))
    while not run.done:
        run.step()
        sabotage(learner)
    assert run.history.episodes == sabotaged.run.history.episodes
    assert run.history.gates == sabotaged.run.history.gates


def seeds_played(pool):
    lists = pool.foreach_env_runner(lambda runner: runner.env.unwrapped.seeds, local_env_runner=False)
    return {seed for seeds in lists for seed in seeds}


def test_the_rollout_workers_play_the_trials_and_the_evaluation_workers_the_gates(sabotaged, values, cache_dir):
    settings = config_of(values, budget=300, gate={"epsilon": "50%"}).debugging(seed=4).derived_settings()
    groups = sabotaged.env_runner_group, sabotaged.eval_env_runner_group
    run = Run(settings, 10, build_learner(settings, cache_dir), Pools(*groups))
    while not run.done:
        run.step()
    by_rollout, by_evaluation = (
        {row.purpose for row in run.history.episodes if row.seed in seeds} for seeds in map(seeds_played, groups)
    )
    assert (by_rollout - {"collect"}, by_evaluation) == ({"trial"}, {"prior", "gate"})


def set_fault(pool, fault, workers=None):
    pool.foreach_env_runner(
        lambda runner: vars(runner.env.unwrapped).update(fault=fault, steps=999, wildest_action=0),
        local_env_runner=False,
        remote_worker_ids=workers,
    )


def evaluate_with_a_timeout(algorithm):
    pools = Pools(algorithm.env_runner_group, algorithm.eval_env_runner_group, timeout=1)
    pools.play(algorithm.deployed_policy, Purpose.GATE, [7], 10, 0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raises", "raised RuntimeError {place}.*the motor burned out"), ("hangs", "no answer for 1 s {place}")],
)
def test_an_environments_failure_on_a_worker_reaches_the_user(sabotaged, fault, message):
    set_fault(sabotaged.eval_env_runner_group, fault)
    with pytest.raises(EpisodeError, match=message.format(place="at step 1 of the gate episode with seed 7")):
        evaluate_with_a_timeout(sabotaged)
    set_fault(sabotaged.eval_env_runner_group, None)
    assert sabotaged.eval_env_runner_group.healthy_worker_ids() == [1, 2]


def test_workers_that_die_in_a_gate_or_are_lost_for_good_change_nothing(sabotaged, monkeypatch):
    monkeypatch.setattr("twbr_rllib.algorithm.env_runners.RESTART_SECONDS", 0)
    expected, evaluators = sabotaged.run.history, sabotaged.eval_env_runner_group
    collectors = list(sabotaged.env_runner_group._worker_manager.actors().values())
    sabotaged.load_dumped_checkpoint(sabotaged.at_the_start)
    set_fault(evaluators, "dies if pushed", workers=[1])
    sabotaged.run.step()
    while not sabotaged.run.done:
        if collectors:
            ray.kill(collectors.pop(), no_restart=True)
        sabotaged.learner_group.foreach_learner(lambda learner: sabotage(learner.deep))
        sabotaged.run.step()
    assert (sabotaged.env_runner_group.healthy_worker_ids(), evaluators.healthy_worker_ids()) == ([], [2])
    assert (sabotaged.run.history.episodes, sabotaged.run.history.gates) == (expected.episodes, expected.gates)


def test_a_worker_that_ends_itself_to_escape_a_hang_is_not_taken_for_a_killed_one(sabotaged):
    pool = sabotaged.eval_env_runner_group
    pool.foreach_env_runner(lambda _: setattr(watchdog, "_GRACE_SECONDS", 0.5), local_env_runner=False)
    set_fault(pool, "deadlocks")
    with pytest.raises(EpisodeError, match="no answer for 1 s at step 1 of the gate episode with seed 7"):
        evaluate_with_a_timeout(sabotaged)


def test_episodes_that_kill_every_worker_are_replayed_only_so_often():
    pool = Mock(**{"healthy_worker_ids.return_value": [1], "foreach_env_runner.return_value": []})
    with pytest.raises(EpisodeError, match=r"died 3 times in a row while it owed the gate episodes with the seeds \[7"):
        Pools(pool, pool).play(None, Purpose.GATE, [7], 10, 0)
    assert sum("remote_worker_ids" in call.kwargs for call in pool.foreach_env_runner.call_args_list) == 3


def test_a_restored_run_ends_as_an_undisturbed_one_does(values, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    improvable = plant_values(values, tmp_path / "journal", gain=3)
    config = config_of(improvable, gamma=0.9).evaluation(evaluation_duration=2)
    algorithm = config.build_algo()
    for _ in range(3):
        algorithm.train()
    algorithm.evaluate()
    path = algorithm.save_to_path("saved")
    by_rllib = Algorithm.from_checkpoint(path)
    assert (type(by_rllib), by_rllib.settings, by_rllib.run.history) == (
        TWBR,
        algorithm.settings,
        algorithm.run.history,
    )
    for file in Path(path).iterdir():
        if file.name != "algorithm.twbr":
            file.write_bytes(b"our own reader opens no pickle")
    restored = TWBR.from_checkpoint(path)
    assert (restored.settings, restored.training_iteration) == (algorithm.settings, 3)
    assert restored.evaluate() == algorithm.evaluate()
    expected, history = finish(algorithm), finish(restored)
    assert "pass" in {gate.verdict for gate in expected.gates}
    assert (history.episodes, history.gates) == (expected.episodes, expected.gates)


@pytest.mark.parametrize(
    ("filesystem", "error"), [(None, StorageError), (SubTreeFileSystem("/", LocalFileSystem()), OSError)]
)
def test_a_save_that_fails_leaves_the_earlier_checkpoint(values, tmp_path, filesystem, error):
    algorithm = config_of(values).build_algo()
    algorithm.save_to_path(tmp_path, filesystem=filesystem)
    earlier = {file: file.read_bytes() for file in tmp_path.iterdir()}
    algorithm.train()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(error, match="File too large"):
            algorithm.save_to_path(tmp_path, filesystem=filesystem)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == earlier
    algorithm.restore_from_path(tmp_path, filesystem=filesystem)
    assert algorithm.run.steps == 0


def break_the_motor(algorithm):
    vars(algorithm.eval_env_runner.env.unwrapped).update(fault="raises", steps=999)


def spoil_the_critics(algorithm):
    algorithm.learner_group.foreach_learner(lambda learner: learner.deep._networks.critics.flat.data.fill_(np.nan))


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [(break_the_motor, EpisodeError, "the motor burned out"), (spoil_the_critics, FloatingPointError, "diverged")],
)
def test_a_run_that_failed_keeps_its_prior_and_goes_on_only_from_a_checkpoint(values, tmp_path, fault, error, cause):
    algorithm = config_of(values).build_algo()
    algorithm.train()
    algorithm.save(tmp_path)
    expected = finish(algorithm)
    algorithm.restore(str(tmp_path))
    fault(algorithm)
    with pytest.raises(error, match=cause):
        finish(algorithm)
    for call in (algorithm.train, lambda: algorithm.save_to_path(tmp_path)):
        with pytest.raises(InputError, match=f"neither go on nor be saved.*{cause}"):
            call()
    assert algorithm.deployed_policy.hash in {row.policy_hash for row in expected.episodes if row.purpose == "prior"}
    algorithm.eval_env_runner.env.unwrapped.fault = None
    algorithm.restore(str(tmp_path))
    history = finish(algorithm)
    assert (history.episodes, history.gates) == (expected.episodes, expected.gates)


def test_a_config_with_code_in_it_must_be_given_again(values, tmp_path):
    config = config_of(values).callbacks(on_train_result=lambda **_: None)
    algorithm = config.build_algo()
    algorithm.train()
    algorithm.save_to_path(tmp_path)
    for reader in (TWBR, Algorithm):
        with pytest.raises(InputError, match=r"lacks `callbacks_on_train_result`.*config=config"):
            reader.from_checkpoint(str(tmp_path))
        assert reader.from_checkpoint(str(tmp_path), config=config).run.steps == algorithm.run.steps


def test_objects_in_env_config_do_not_keep_a_run_from_being_saved(values, tmp_path):
    config = config_of(values).environment(env_config={"flag": [object(), np.ones(2)]})
    algorithm = config.build_algo()
    algorithm.train()
    assert TWBR.from_checkpoint(algorithm.save_to_path(tmp_path), config=config).run.steps == algorithm.run.steps
    with pytest.raises(InputError, match="other settings: `env_config"):
        TWBR.from_checkpoint(tmp_path, config=config.environment(env_config={"flag": [object(), np.zeros(2)]}))


@pytest.mark.parametrize("folder", sorted(FOLDER.glob("v*/linear")), ids=lambda folder: folder.parent.name)
def test_rllib_opens_the_checkpoints_of_earlier_releases(folder):
    assert TWBR.from_checkpoint(folder).run.steps == json.loads((folder / "facts.json").read_text())["steps"]


def test_the_config_that_wrote_a_checkpoint_of_version_1_still_opens_it(monkeypatch):
    monkeypatch.chdir(FOLDER)
    config = TWBRConfig().update_from_dict(DEEP)
    algorithm = TWBR.from_checkpoint(FOLDER / "v1/deep", config=config)
    assert algorithm.run.steps == json.loads((FOLDER / "v1/deep/facts.json").read_text())["steps"]
    assert (algorithm.settings.learner.discount, algorithm.settings.kl.anchor) == (0.99, "prior")


def test_results_use_rllibs_keys_and_stop_at_the_budget(values):
    algorithm = config_of(values).build_algo()
    with pytest.raises(InputError, match="Call train"):
        algorithm.get_module()
    returns = [row.episode_return for row in finish(algorithm).episodes if row.purpose in ("collect", "trial")]
    result = algorithm.train()
    assert (result["done"], result["num_env_steps_sampled_lifetime"]) == (True, 600)
    assert result["env_runners"]["episode_return_mean"] == pytest.approx(np.mean(returns))


def test_a_run_plays_only_its_budget_and_certify_at_most_what_its_answer_states(values, tmp_path):
    algorithm = config_of(plant_values(values, journal := tmp_path / "journal", gain=1.1)).build_algo()
    assert np.isnan(algorithm.train()["twbr"]["answer"])
    for early_call in (lambda: algorithm.conclusion, algorithm.certify):
        with pytest.raises(InputError):
            early_call()
    finish(algorithm)
    result, needed = algorithm.train()["twbr"], algorithm.conclusion.episodes_needed
    assert (result["answer"], result["failures"], result["balance"] > 0) == ("better_so_far", 0, True)
    assert len(plant.episodes(journal)) == 30
    assert algorithm.certify().answer == algorithm.train()["twbr"]["answer"] == "certified"
    assert 30 < len(plant.episodes(journal)) <= 30 + needed
    assert algorithm.deployed_policy.hash == algorithm.run.history.gates[-1].policy_hash


def test_a_gate_that_can_never_pass_is_refused_before_any_training_or_step(values, tmp_path, monkeypatch):
    monkeypatch.setattr("twbr_rllib.loop.assembly.prepare", lambda *_: pytest.fail("it trained"))
    config = config_of(plant_values(values, journal := tmp_path / "journal", gain=3), gate={"max_failure_rate": 0.001})
    with pytest.raises(InputError, match="The gate can never pass"):
        config.build_algo()
    assert not journal.exists()


def test_the_module_acts_as_the_deployed_policy_does(values):
    algorithm = config_of(values, method="naive").evaluation(evaluation_config={"explore": False}).build_algo()
    finish(algorithm)
    observations = np.random.default_rng(0).uniform(-1, 1, (5, 2)).astype(np.float32)
    deterministic = replace(algorithm.deployed_policy, deterministic=True)
    actions = algorithm.get_module().forward_inference({"obs": torch.tensor(observations)})["actions"]
    np.testing.assert_allclose(actions, deterministic.act(observations, None), atol=1e-6)
    assert algorithm.evaluate()["policy_hash"] == deterministic.hash


class MyLedge(gymnasium.Wrapper):
    def __init__(self, config):
        super().__init__(sys.modules["ledge"].make(flag=config["flag"]))


@pytest.mark.parametrize("env", ["my-ledge", MyLedge])
def test_an_environment_named_in_rllibs_ways_gets_its_config(values, env, tmp_path):
    tune.register_env("my-ledge", MyLedge)
    algorithm = config_of(values).environment(env, env_config={"flag": "mine"}).build_algo()
    algorithm.train()
    assert algorithm.env_runner.env.unwrapped.flag == "mine"
    assert TWBR.from_checkpoint(algorithm.save_to_path(tmp_path)).env_runner.env.unwrapped.flag == "mine"


def test_a_remote_worker_builds_the_users_factory_with_its_dict_and_shift(values, tmp_path):
    log = "goal_x,goal_y,position,action,reward,episode\n"
    log += "".join(f"7,8,{2 * step},2,{2 * step + 2},{episode}\n" for episode in range(20) for step in range(4))
    (tmp_path / "cart.csv").write_text(log)
    cart = {
        "code": [toys.__file__],
        "env": "toys:cart",
        "env_config": {"observations": "dict"},
        "shift": {"kind": "toys:push", "level": 0.5, "range": [0, 2]},
        "data": {"paths": str(tmp_path / "cart.csv"), "columns": {"observations": ["goal*", "position"]}},
        "priors": {"steady": {"policy": "toys:two", "noise": 0}},
        "gate": {"baseline": 1e6},
        "budget": 120,
    }
    algorithm = config_of(values | cart).env_runners(num_env_runners=1, num_cpus_per_env_runner=0.1).build_algo()
    try:
        returns = {
            row.episode_return for row in finish(algorithm).episodes if row.purpose == "collect" and row.length == 4
        }
        [(reached, start)] = algorithm.env_runner_group.foreach_env_runner(
            lambda runner: (runner.env.unwrapped.position.item(), runner.env.reset()[0].tolist()),
            local_env_runner=False,
        )
    finally:
        algorithm.stop()
    assert returns == {3 + 6 + 9 + 12}  # each step is the prior's 2, and the shift's 1
    assert reached in (3, 6, 9, 12)
    assert start == [7, 8, 0]


def test_a_plain_tuner_finds_us_by_name_searches_nested_settings_and_gets_the_tables(values, twbr, tmp_path):
    space = config_of(values, replay={"threshold": tune.uniform(0.2, 0.3)}, budget=tune.grid_search([400]))
    search = {"num_samples": 2, "max_concurrent_trials": 1, "reuse_actors": True}
    results = tune.Tuner(
        "TWBR",
        param_space=space.reporting(results_dir=(out := tmp_path / "tables")),
        tune_config=tune.TuneConfig(metric="env_runners/episode_return_mean", mode="max", **search),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    best = results.get_best_result()
    assert best.metrics["num_env_steps_sampled_lifetime"] == 400
    assert best.metrics_dataframe["twbr/threshold"][0] == best.config["replay"]["threshold"]
    assert 0.2 <= best.config["replay"]["threshold"] <= 0.3
    assert TWBR.from_checkpoint(best.checkpoint).run.done
    assert Algorithm.from_checkpoint(best.checkpoint).run.done
    assert len({result.metrics["pid"] for result in results}) == 1

    runs = read_table(out, "runs")
    assert list(runs["status"]) == ["finished"] * 2
    recorded = {json.loads(settings)["replay"]["threshold"] for settings in runs["settings"]}
    assert recorded == {result.config["replay"]["threshold"] for result in results}
    assert runs["variant"].nunique() == 2


def tables_of(folder):
    tables = [read_table(folder, name) for name in ("gates", "episodes", "progress")]
    return [table.filter(regex="^(?!seconds)").to_json() for table in tables]


def test_the_tables_of_an_algorithm_are_those_of_twbr_run(values, twbr, tmp_path):
    (tmp_path / "run.yaml").write_text(json.dumps(values | {"seed": 3}))
    assert twbr("run", tmp_path / "run.yaml", "--out", tmp_path / "by hand")[0] == 0
    config = config_of(values).reporting(results_dir=(out := tmp_path / "by rllib"))
    first, twin = config.build_algo(), config.build_algo()
    first.train()
    finish(twin)
    assert list(read_table(out, "runs")["status"]) == ["running"]  # the twin leaves it to the first
    first.save_to_path(tmp_path / "saved")
    first.stop()
    assert list(read_table(out, "runs")["status"]) == ["stopped"]
    finish(TWBR.from_checkpoint(tmp_path / "saved"))
    assert tables_of(out) == tables_of(tmp_path / "by hand")
    assert not list((out / ".locks").iterdir())
    config.build_algo().train()
    assert list(read_table(out, "runs")["status"]) == ["finished"]


def test_the_tables_say_why_an_algorithm_failed(values, tmp_path):
    algorithm = config_of(values).reporting(results_dir=tmp_path).build_algo()
    break_the_motor(algorithm)
    with pytest.raises(EpisodeError):
        algorithm.train()
    [row] = read_table(tmp_path, "runs").to_dict("records")
    assert (row["status"], "the motor burned out" in row["error"]) == ("failed", True)


def test_every_way_to_export_gives_the_deployed_policy_and_one_certificate(values, twbr, tmp_path):
    config = config_of(plant_values(values, tmp_path / "journal", gain=1.1)).reporting(results_dir=tmp_path / "tables")
    algorithm = config.build_algo()
    finish(algorithm)
    uncertified = algorithm.save_to_path(tmp_path / "uncertified")
    assert "algo.certify()" in twbr("export", uncertified, "--out", tmp_path / "none")[2]
    algorithm.certify()
    algorithm.export_policy_model(tmp_path / "python")
    algorithm.save_to_path(tmp_path / "saved")
    for source in ("saved", "tables"):
        assert twbr("export", tmp_path / source, "--out", tmp_path / f"from-{source}")[0] == 0
    exports = [tmp_path / name for name in ("python", "from-saved", "from-tables")]
    [certificate] = map(json.loads, {(folder / "certificate.json").read_text() for folder in exports})
    assert (certificate["certified"], certificate["policy_hash"]) == (True, algorithm.deployed_policy.hash)
    corrected = runpy.run_path(exports[0] / "example.py")["corrected"](import_object("plant:controller"))
    observation, deployed = np.float32([0.3, -0.5]), algorithm.deployed_policy.start_episode(np.random.default_rng(0))
    np.testing.assert_allclose(corrected(observation), deployed(observation), atol=1e-6)

    with pytest.raises(InputError, match="second try"):
        TWBR.from_checkpoint(uncertified).certify()
    (tmp_path / "saved/results.zip").replace(tmp_path / "uncertified/results.zip")
    for folder in ("saved", "uncertified"):
        assert "no intact results.zip" in twbr("export", tmp_path / folder, "--out", tmp_path / "none")[2]


def test_a_correction_plays_on_a_remote_worker_as_it_does_without_ray(tmp_path, cache_dir):
    oven.log().to_csv(tmp_path / "old.csv", index=False)
    values = oven.SMALL | {
        "code": [oven.__file__],
        "env": "oven:make",
        "data": {"paths": str(tmp_path / "old.csv"), "columns": oven.COLUMNS},
        "priors": {"pi": {"policy": "oven:PI"}},
        "limits": {"observations": {"air": [None, oven.LIMIT]}, "action_change": 15},
    }
    config = config_of(values, budget=300, collect={"steps": 100}, residual={"model_updates": 0})
    algorithm = config.env_runners(num_env_runners=1, num_cpus_per_env_runner=0.1).build_algo()
    episodes = finish(algorithm).episodes
    algorithm.export_policy_model(tmp_path / "export")
    algorithm.stop()
    settings = algorithm.settings
    run = Run(settings, oven.STEPS, build_learner(settings, cache_dir), LocalEpisodes(make_env(settings)))
    while not run.done:
        run.step()
    assert episodes == run.history.episodes
    assert Purpose.TRIAL in {row.purpose for row in episodes}
    assert (tmp_path / "export" / "correction.onnx").exists()


def test_an_export_before_the_end_says_so(values, tmp_path):
    algorithm = config_of(values).build_algo()
    with pytest.raises(InputError, match="Call train"):
        algorithm.export_policy_model(tmp_path)
    algorithm.train()
    algorithm.export_policy_model(tmp_path)
    certificate = json.loads((tmp_path / "certificate.json").read_text())
    assert (certificate["policy_hash"], certificate["answer"]) == (algorithm.deployed_policy.hash, None)
    assert "The run had not ended" in certificate["notices"][-1]
    assert algorithm.run.notices == certificate["notices"][:-1]


@pytest.mark.parametrize(
    ("gate", "mutations", "reason"),
    [(True, {"lr": [1e-3]}, "would void its certificate"), (False, {"networks": {"critics": [3]}}, "cannot change")],
)
def test_a_population_that_cannot_work_is_refused_before_any_step(values, tmp_path, gate, mutations, reason):
    config = config_of(plant_values(values, journal := tmp_path / "journal", gain=3), gate={"enabled": gate})
    scheduler = PopulationBasedTraining(metric="twbr/deployed_return", mode="max", hyperparam_mutations=mutations)
    tuner = tune.Tuner(
        TWBR,
        param_space=config,
        tune_config=tune.TuneConfig(scheduler=scheduler, num_samples=2),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    )
    with pytest.raises(InputError, match=reason):
        tuner.fit()
    assert not journal.exists()


def test_each_setting_that_a_population_may_mutate_takes_effect_from_the_exploit_on(values, tmp_path):
    config = config_of(values, gate={"enabled": False}, budget=300, learner={"update_ratio": 0.2})
    config.training(
        kl={"weight": 2.0, "decay": 0.9, "max_weight": 2.1},
        regimes={"kl": [2] * 4},
        replay={"ramp_steps": 0, "threshold": 10.0, "reward": "trust"},  # so that offline rows are replayed
    )
    source = config.training(mismatch={"min_rows": 20}).build_algo()
    while source.run.steps < 200:
        source.train()
    state, inherited, settings = source.dump_checkpoint(), source.run.history, flatten(source.settings.model_dump())
    last = finish(source).progress[-1]
    for key in CHANGEABLE:
        value = settings[tuple(key.split("."))]
        heir = config.copy(copy_frozen=False).training(**{key: value // 2 if isinstance(value, int) else value / 2})
        heir = heir.update_from_dict({"in_population": True}).build_algo()
        heir.load_dumped_checkpoint(state)
        assert heir.run.history == inherited
        assert f"`{key}` was {value}" in heir.run.notices[-1]
        row = finish(heir).progress[-1]
        assert (row.deployed_hash, row.threshold) != (last.deployed_hash, last.threshold), key
    with pytest.raises(InputError, match=r"`kl\.weight` was"):
        config.copy(copy_frozen=False).training(kl={"weight": 1}).build_algo().load_dumped_checkpoint(state)


def test_a_sweep_connects_to_a_running_ray_leaves_it_running_and_can_be_certified(values, twbr, tmp_path):
    file, address = tmp_path / "sweep.yaml", ray.get_runtime_context().gcs_address
    remote = {"num_env_runners": 1, "num_cpus_per_env_runner": 0.1, "num_learners": 1, "num_cpus_per_learner": 0.1}
    file.write_text(json.dumps(plant_values(values, tmp_path / "journal", gain=1.1) | {"resources": remote}))
    command = [sys.executable, "-m", "twbr_rllib.cli", "sweep", file]
    subprocess.run([*command, "--address", address, "--out", tmp_path], check=True, timeout=900)
    assert list(read_table(tmp_path, "runs")["status"]) == ["finished"]
    assert ray.cluster_resources()["CPU"] == 2
    assert json.loads(twbr("certify", tmp_path, "--json")[1])["answer"] == "certified"
