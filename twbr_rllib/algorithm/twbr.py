"""TWBR as an RLlib Algorithm, with its config. RLlib's settings say where things run, and ours what is learned.

The run itself is `loop.run.Run`, to which the algorithm hands RLlib's learner and workers. `api/twbr.py` adds exports
and result tables, which a sweep has its own way to.
"""

import logging
import tempfile
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, Self, cast

from pyarrow.fs import FileSystem
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS
from ray.tune.result import TRAINING_ITERATION
from ray.util import log_once

from twbr_rllib.algorithm.config_keys import OWN_KEYS, refuse_unsupported
from twbr_rllib.algorithm.env_runners import Pools, TWBREnvRunner
from twbr_rllib.algorithm.learner import GroupLearner, TWBRLearner
from twbr_rllib.algorithm.metrics import episode_statistics, run_results
from twbr_rllib.algorithm.module import TWBRModule, module_spec
from twbr_rllib.algorithm.saving import (
    Folder,
    SavedAlgorithm,
    describe_config,
    read_folder,
    rebuild_config,
    write_folder,
    write_rllibs_files,
)
from twbr_rllib.algorithm.tune_envs import env_settings
from twbr_rllib.checkpoints import file as checkpoint
from twbr_rllib.control.answer import Conclusion
from twbr_rllib.control.forecast import forecast
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.errors import InputError
from twbr_rllib.learning.actors import can_hold, load_policy_into
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.records.episodes import SEEDS_OF_A_PURPOSE, Purpose, episode_seed
from twbr_rllib.records.messages import System
from twbr_rllib.settings.derived import unset_keys
from twbr_rllib.settings.keys import Values, merge, nest
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import unknown_key

_RLLIB_TRAINING_KEYS = signature(AlgorithmConfig.training).parameters.keys()
_RLLIB_LOG = logging.getLogger(AlgorithmConfig.__module__)

COMPONENT_RUN = "twbr_run"
# `evaluate()` numbers its episodes from here, so that it shares no seed with the run's own audits.
FIRST_EVALUATION_EPISODE = SEEDS_OF_A_PURPOSE // 2


class BaseTWBRConfig(AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or BaseTWBR)
        self.env_runner_cls = TWBREnvRunner
        self.num_env_runners = 0
        self.lr = self.gamma = None  # so that we can tell whether they were given
        self.cache_dir: str | Path | None = None
        self.working_dir = str(Path.cwd())  # Tune runs a trial in another folder
        self.env_runner_health_probe_timeout_s = 1.0  # each iteration waits this long for a worker that is lost
        self.normalize_actions = False
        # The runners hold nothing that could be synced.
        self._dont_auto_sync_env_runner_states = True
        self.merge_env_runner_states = self.broadcast_env_runner_states = False

    def training(self, *, cache_dir: str | Path | None = None, **settings: Any) -> Self:
        """Takes the keys of a sweep file that describe one run, as `twbr settings --all` lists them.

        A mapping changes only the keys that it names, and any value may be a Tune search space. RLlib's `lr`, `gamma`
        and `train_batch_size_per_learner` set the same things in `learner`. `cache_dir` holds datasets and priors.
        """
        super().training(**{key: settings.pop(key) for key in _RLLIB_TRAINING_KEYS & settings.keys()})
        if cache_dir is not None:
            self.cache_dir = cache_dir
        for name, value in merge(self._own_values(), nest(settings)).items():
            if name not in RunSettings.model_fields:
                raise InputError(unknown_key((name,), RunSettings))
            setattr(self, name, value)
        return self

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """Unlike RLlib's, it refuses a misspelt key."""
        rllib = {key: value for key, value in config_dict.items() if self._is_rllib_key(key)}
        super().update_from_dict(rllib)
        return self.training(**{key: value for key, value in config_dict.items() if key not in rllib})

    def settings(self) -> RunSettings:
        """The run's settings, validated, with the method's preset applied."""
        general = {"seed": self.seed or 0, **env_settings(self.env, dict(self.env_config))}
        values = merge(general, self._own_values(), {"learner": self._learner_values()})
        return resolve_run(values).with_paths_under(Path(self.working_dir))

    def derived_settings(self) -> RunSettings:
        """The same, with the values that are derived from the data. The run uses these."""
        return with_derived(self.settings(), self.cache())

    def system(self) -> System:
        with make_env(self.settings()) as env:
            return describe(env)

    def cache(self) -> Path:
        return default_cache_dir() if self.cache_dir is None else Path(self.working_dir, self.cache_dir)

    def validate(self) -> None:
        if not self.in_evaluation:
            refuse_unsupported(self, default=type(self)())
        # Uses up two idle warnings: one offers the old API stack, and RLlib's own code sets off the other.
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")
        log_once("RLModule(config=[RLModuleConfig object])")
        _RLLIB_LOG.addFilter(_applies_to_us)
        try:
            super().validate()
        finally:
            _RLLIB_LOG.removeFilter(_applies_to_us)
        self.settings()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return module_spec(self.system(), self.derived_settings().networks)

    def get_default_learner_class(self) -> type:
        return TWBRLearner

    def _own_values(self) -> Values:
        return {name: value for name, value in vars(self).items() if name in OWN_KEYS}

    def _learner_values(self) -> Values:
        given = {
            "actor_step_size": self.lr,
            "critic_step_size": self.lr,
            "discount": self.gamma,
            "batch_size": self._train_batch_size_per_learner,
        }
        values = {name: value for name, value in given.items() if value is not None}
        for name in values.keys() & dict(self._own_values().get("learner", {})).keys():
            raise InputError(f"`learner.{name}` is set twice: also by RLlib's own name for it. Keep one of the two.")
        return values

    def _is_rllib_key(self, key: str) -> bool:
        name = self._translate_special_keys(key, warn_deprecated=False)
        is_attribute = hasattr(self, name) and name != "train_batch_size_per_learner"  # which only training() can set
        return key.startswith("__") or (name not in OWN_KEYS and is_attribute)


def _applies_to_us(record: logging.LogRecord) -> bool:
    """That check's one warning for a config that we accept is of idle evaluation workers. The gate keeps ours busy."""
    return record.funcName != AlgorithmConfig._validate_evaluation_settings.__name__


def _as_saved(config: BaseTWBRConfig, saved: SavedAlgorithm) -> BaseTWBRConfig:
    """What it leaves to be derived takes the saved values, which an earlier release may have chosen otherwise."""
    values, keys = saved.config["values"], (key.split(".") for key in unset_keys(config.settings()))
    known = {f"{section}.{name}": values[section][name] for section, name in keys if section in values}
    return cast(BaseTWBRConfig, config.copy(copy_frozen=False)).training(**known)


class BaseTWBR(Algorithm):
    def __init__(
        self, config: Any = None, env: Any = None, *, saved_config: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        """`saved_config` comes from a checkpoint, and serves where no `config` is given."""
        if config is None and saved_config is not None:
            config = rebuild_config(saved_config, self.get_default_config())
        super().__init__(config, env, **kwargs)

    @classmethod
    def get_default_config(cls) -> BaseTWBRConfig:
        return BaseTWBRConfig()

    def setup(self, config: BaseTWBRConfig) -> None:
        self.settings, self._system = config.derived_settings(), config.system()
        forecast(self.settings, self._system.max_episode_steps)  # refuses before any prior is trained
        super().setup(config)
        self._pools = Pools(self.env_runner_group, self.eval_env_runner_group)
        self._learner = GroupLearner(self.learner_group)
        self.run = Run(self.settings, self._system.max_episode_steps, self._learner, self._pools)
        self._episodes_evaluated = 0

    def training_step(self) -> None:
        """Collect, refresh the weights, learn, gate, record. Once the budget is spent it does nothing."""
        if not self.run.done:
            self.restore_env_runners(self.eval_env_runner_group)
            self.run.step()

    def step(self) -> dict[str, Any]:
        results = super().step()
        ours = run_results(self.run, window=self.config.metrics_num_episodes_for_smoothing)
        return results | ours | {ENV_RUNNER_RESULTS: results.get(ENV_RUNNER_RESULTS, {}) | ours[ENV_RUNNER_RESULTS]}

    @property
    def deployed_policy(self) -> Policy:
        """The chosen prior, or the last candidate that was deployed."""
        if not self.run.history.progress:
            raise InputError("No policy is deployed yet. Call train(): its first iteration chooses the prior.")
        return self.run.deployed

    @property
    def conclusion(self) -> Conclusion:
        """The run's plain answer."""
        summary = self.run.summary()
        if summary.answer is None or summary.statement is None:
            raise InputError("The run has no answer yet. Call train() until its result says `done`.")
        return Conclusion(summary.answer, summary.statement, summary.episodes_needed)

    def certify(self) -> Conclusion:
        """After an answer of `better_so_far`, plays at most its `episodes_needed`, and gives the new answer."""
        if not self.run.is_certifying:
            self.run.extend()
        while not self.run.done:
            self.training_step()  # train() might also evaluate, which would play more than was stated
        return self.conclusion

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> TWBRModule | None:
        """A copy of the deployed policy, beside the present critics. The learner's own module is the candidate."""
        if module_id != DEFAULT_MODULE_ID:
            return None
        policy, module = self.deployed_policy, module_spec(self._system, self.settings.networks).build()
        if not (isinstance(policy, GaussianPolicy) and can_hold(module.networks, policy)):
            raise InputError("The deployed policy is one that our networks cannot hold. Use `deployed_policy`.")
        module.set_state(self.learner_group.get_weights()[DEFAULT_MODULE_ID])
        load_policy_into(module.networks, policy)
        return module

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """Plays the deployed policy on fresh seeds. Like an audit, this costs no budget and the run never sees it."""
        self._call_back("on_evaluate_start")
        first = FIRST_EVALUATION_EPISODE + self._episodes_evaluated
        numbers = range(first, first + self.config.evaluation_duration)
        seeds = [episode_seed(self.settings.seed, Purpose.AUDIT, number) for number in numbers]
        policy, length = self._policy_to_evaluate(), self._system.max_episode_steps
        episodes = self._pools.play(policy, Purpose.AUDIT, seeds, length, self.run.steps)
        self._episodes_evaluated += len(episodes)
        statistics = episode_statistics([one.total_reward() for one in episodes], [len(one) for one in episodes])
        results = {ENV_RUNNER_RESULTS: statistics, "policy_hash": episodes[0].policy_hash}
        self._call_back("on_evaluate_end", evaluation_metrics=results)
        return results

    def numeric_path(self) -> str:
        return self._learner.numeric_path()

    def dump_checkpoint(self) -> bytes:
        """The whole run, in the format of `loop.checkpoint`. A run without Ray can go on from it too."""
        return checkpoint.dump_checkpoint(self.run, self._learner)

    def load_dumped_checkpoint(self, data: bytes, changeable: tuple[str, ...] = ()) -> None:
        """A refusal leaves the run as it was."""
        checkpoint.load_checkpoint(data, self.run, self._learner, changeable)

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(COMPONENT_RUN, components, not_components):
            state[COMPONENT_RUN] = {"run": self.dump_checkpoint(), "episodes_evaluated": self._episodes_evaluated}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if saved := state.get(COMPONENT_RUN):
            self.load_dumped_checkpoint(saved["run"])
            self._episodes_evaluated = saved["episodes_evaluated"]
        super().set_state(state)

    def save_to_path(
        self,
        path: str | Path | None = None,
        *,
        state: dict[str, Any] | None = None,
        filesystem: FileSystem | None = None,
        use_msgpack: bool = False,
    ) -> str:
        """The same with or without `use_msgpack`."""
        state = state or self.get_state(COMPONENT_RUN)
        config = describe_config(self.config, self.settings)
        saved = SavedAlgorithm(config, **state[COMPONENT_RUN], training_iteration=state[TRAINING_ITERATION])
        folder = write_folder(path or tempfile.mkdtemp(), filesystem, saved)
        # In a Tune trial, the object's own class is one that Ray has derived.
        write_rllibs_files(folder, filesystem, getattr(self, "__ray_actor_class__", type(self)), config)
        return folder

    def restore_from_path(
        self, path: Folder, *, component: str | None = None, filesystem: FileSystem | None = None
    ) -> None:
        if component is not None:
            raise InputError("A run is restored whole, since its certificates rest on every part. Remove `component`.")
        self._resume(read_folder(path, filesystem))

    @classmethod
    def from_checkpoint(
        cls, path: Folder, filesystem: FileSystem | None = None, *, config: BaseTWBRConfig | None = None
    ) -> Self:
        """`config` replaces the saved one, say for other workers or moved files. It must describe the same run."""
        saved = read_folder(path, filesystem)
        algorithm = cls(_as_saved(config, saved) if config else rebuild_config(saved.config, cls.get_default_config()))
        try:
            algorithm._resume(saved)
        except InputError:
            algorithm.stop()
            raise
        return algorithm

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: BaseTWBRConfig) -> bool:
        """Always, since the priors, the gate and the audits run there."""
        return True

    def _resume(self, saved: SavedAlgorithm) -> None:
        run = {"run": saved.run, "episodes_evaluated": saved.episodes_evaluated}
        self.set_state({COMPONENT_RUN: run, TRAINING_ITERATION: saved.training_iteration})

    def _policy_to_evaluate(self) -> Policy:
        return self.deployed_policy if self.evaluation_config.explore else without_noise(self.deployed_policy)

    def _call_back(self, event: str, **arguments: Any) -> None:
        functions = getattr(self.config, f"callbacks_{event}")
        make_callback(
            event, self.callbacks, functions, kwargs=dict(algorithm=self, metrics_logger=self.metrics, **arguments)
        )
