"""TWBR as an RLlib Algorithm. The run itself is `loop.run.Run`, to which this hands RLlib's learner and pools."""

import tempfile
from pathlib import Path
from typing import Any, Self

from pyarrow.fs import FileSystem
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS
from ray.tune.result import TRAINING_ITERATION

from twbr_rllib.algorithm.config import TWBRConfig
from twbr_rllib.algorithm.learner import GroupLearner
from twbr_rllib.algorithm.metrics import episode_statistics, run_results
from twbr_rllib.algorithm.module import TWBRModule, module_spec
from twbr_rllib.algorithm.pools import Pools
from twbr_rllib.algorithm.saving import (
    Folder,
    SavedAlgorithm,
    describe_config,
    read_folder,
    rebuild_config,
    write_folder,
)
from twbr_rllib.checkpoints import file as checkpoint
from twbr_rllib.control.answer import Conclusion
from twbr_rllib.control.forecast import forecast
from twbr_rllib.errors import InputError
from twbr_rllib.learning.snapshots import can_hold, load_policy_into
from twbr_rllib.loop.run import Run
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.records.episodes import Purpose, episode_seed

__all__ = ["TWBR", "TWBRConfig"]

COMPONENT_RUN = "twbr_run"
# `evaluate()` numbers its episodes from here, so that it shares no seed with the run's own audits.
FIRST_EVALUATION_EPISODE = 2**31


class TWBR(Algorithm):
    """Fine-tunes a prior on the target. Collectors run the deployed policy, and trials that the account covers."""

    @classmethod
    def get_default_config(cls) -> TWBRConfig:
        return TWBRConfig()

    def setup(self, config: TWBRConfig) -> None:
        self.settings, self._system = config.settings(), config.system()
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

    def dump_checkpoint(self) -> bytes:
        """The whole run, in the format of `loop.checkpoint`. A run without Ray can go on from it too."""
        return checkpoint.dump_checkpoint(self.run, self._learner)

    def load_dumped_checkpoint(self, data: bytes) -> None:
        """A refusal leaves the run as it was."""
        checkpoint.load_checkpoint(data, self.run, self._learner)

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
        """Writes no pickle, with or without `use_msgpack`."""
        state = state or self.get_state(COMPONENT_RUN)
        config = describe_config(self.config, self.settings)
        saved = SavedAlgorithm(config, **state[COMPONENT_RUN], training_iteration=state[TRAINING_ITERATION])
        return write_folder(path or tempfile.mkdtemp(), filesystem, saved)

    def restore_from_path(
        self, path: Folder, *, component: str | None = None, filesystem: FileSystem | None = None
    ) -> None:
        if component is not None:
            raise InputError("A run is restored whole, since its certificates rest on every part. Remove `component`.")
        self._resume(read_folder(path, filesystem))

    @classmethod
    def from_checkpoint(
        cls, path: Folder, filesystem: FileSystem | None = None, *, config: TWBRConfig | None = None
    ) -> Self:
        """`config` replaces the saved one, say for other workers or moved files. It must describe the same run."""
        saved = read_folder(path, filesystem)
        algorithm = cls(config or rebuild_config(saved.config, cls.get_default_config()))
        try:
            algorithm._resume(saved)
        except InputError:
            algorithm.stop()
            raise
        return algorithm

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: TWBRConfig) -> bool:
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
