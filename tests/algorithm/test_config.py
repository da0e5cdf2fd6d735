import logging
import subprocess
import sys

import pytest
from ray import tune

from twbr_rllib import TWBR, TWBRConfig
from twbr_rllib.errors import InputError
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.resources import Resources
from twbr_rllib.sweep.plan import PlannedRun
from twbr_rllib.sweep.trial import Assignment


def pendulum():
    return TWBRConfig().environment("Pendulum-v1")


def test_importing_the_package_does_not_import_ray():
    check = "import sys, twbr_rllib.cli.main as m; m.build_app(); assert not {'ray', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_each_call_changes_only_the_keys_that_it_names():
    config = pendulum().training(gate={"delta": 0.2}, method="naive").training(gate={"epsilon": 3}).debugging(seed=7)
    settings = config.settings()
    assert (settings.gate.delta, settings.gate.epsilon, settings.gate.enabled, settings.seed) == (0.2, 3, False, 7)


def test_rllibs_own_names_set_the_learner():
    learner = pendulum().training(lr=0.001, gamma=0.9, train_batch_size_per_learner=64).settings().learner
    assert (learner.actor_step_size, learner.critic_step_size) == (0.001, 0.001)
    assert (learner.discount, learner.batch_size) == (0.9, 64)


def test_a_config_survives_the_trip_through_a_dict():
    config = pendulum().training(budget=5000, shift={"kind": "mass", "level": 0.5}, gamma=0.9).debugging(seed=3)
    assert TWBRConfig().update_from_dict(config.to_dict()).settings() == config.settings()


@pytest.mark.parametrize("data", ["expert", "old.npz"])
def test_a_trials_config_has_exactly_its_cells_settings(data, tmp_path):
    values = {"env": "Pendulum-v1", "data": data, "method": "naive", "seed": 4, "learner.polyak": 0.5}
    cell = resolve_run(values).with_paths_under(tmp_path)
    config = Assignment(PlannedRun(None, cell), Resources(), None, tmp_path).rllib_config()
    assert config.settings().model_dump() | {"method": "naive"} == cell.model_dump()


def test_a_dict_takes_dotted_keys():
    assert pendulum().update_from_dict({"gate.delta": 0.2}).settings().gate.delta == 0.2


def test_a_search_space_reaches_tune_as_it_was_given():
    grid = tune.grid_search([0.1, 0.2])
    assert pendulum().training(replay={"threshold": grid}).to_dict()["replay"] == {"threshold": grid}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.training(budgte=1), "`budget`"),
        (lambda config: config.update_from_dict({"budgte": 1}), "`budget`"),
        (lambda config: config.training(gate={"detla": 0.1}), "`gate.delta`"),
        (lambda config: config.training(gate={"delta": 2}), "`gate.delta` cannot be 2"),
        (lambda config: config.training(gamma=0.9, learner={"discount": 0.8}), "set twice"),
        (lambda config: config.learners(num_learners=2), "num_learners=2"),
        (lambda config: config.learners(learner_class=dict), "`learner_class`.*loss_term"),
        (lambda config: config.env_runners(explore=False), "`explore`"),
        (lambda config: config.env_runners(env_to_module_connector=list), "Wrap the environment"),
        (lambda config: config.rl_module(model_config={"fcnet_hiddens": [8]}), "networks="),
        (lambda config: config.evaluation(evaluation_config={"env_config": {"g": 1}}), "collectors' environment"),
    ],
)
def test_what_would_be_ignored_or_unsafe_is_refused_by_name(change, message):
    with pytest.raises(InputError, match=message):
        change(pendulum()).validate()


def test_evaluation_workers_without_an_interval_draw_no_warning(monkeypatch):
    warnings = []
    monkeypatch.setattr(logging.getLogger("ray.rllib.algorithms.algorithm_config"), "callHandlers", warnings.append)
    pendulum().evaluation(evaluation_num_env_runners=1).validate()
    assert not warnings


@pytest.mark.parametrize("learners", [0, 1])
def test_a_sweep_asks_for_the_resources_that_rllib_would(learners):
    values = {"num_env_runners": 2, "evaluation_num_env_runners": 1, "num_learners": learners}
    resources = Resources(**values, num_cpus_per_env_runner=0.25, num_gpus_per_learner=0.5)
    config = Assignment(PlannedRun(None, resolve_run({"env": "Pendulum-v1"})), resources, None, None).rllib_config()
    assert TWBR.default_resource_request(config.to_dict()).bundles == resources.bundles()
