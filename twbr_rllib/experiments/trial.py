"""One run as a Tune trial. Only the trial's process imports RLlib and torch, and it is reused for the next trial."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray import tune

from twbr_rllib.errors import InputError
from twbr_rllib.experiments.folder import ResultsFolder
from twbr_rllib.experiments.plan import PlannedRun
from twbr_rllib.experiments.recorder import Recorder
from twbr_rllib.settings.resources import Resources

if TYPE_CHECKING:
    from twbr_rllib.algorithm.twbr import TWBR, TWBRConfig

SECONDS_BETWEEN_REPORTS = 2.0


@dataclass(frozen=True)
class Assignment:
    run: PlannedRun
    resources: Resources
    folder: ResultsFolder
    cache_dir: Path

    def rllib_config(self) -> "TWBRConfig":
        from twbr_rllib.algorithm.twbr import TWBRConfig

        values = dict(self.run.settings)  # the sections stay objects, so they are not validated a second time
        return (
            TWBRConfig()
            .environment(values.pop("env"), env_config=values.pop("env_config"))
            .debugging(seed=values.pop("seed"), log_sys_usage=False)
            .update_from_dict(self.resources.model_dump(exclude={"max_concurrent_trials"}))
            .training(cache_dir=self.cache_dir, **values | {"method": "twbr"})  # the preset is applied already
        )


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._assignment: Assignment = config["assignment"]
        self._recorder = Recorder(self._assignment.folder, self._assignment.run.identity)
        self._algorithm: TWBR | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        if not self._assignment.folder.manifest.exists():
            raise InputError(
                f"This node cannot see {self._assignment.folder.path}. Give an --out that all nodes share."
            )
        with self._recorder.marking_errors():
            algorithm = self._algorithm or self._start()
            report_at = time.monotonic() + SECONDS_BETWEEN_REPORTS
            while True:
                result = algorithm.train()
                self._recorder.update(algorithm.run)
                if result["done"] or time.monotonic() >= report_at:
                    return {"done": result["done"], **result["twbr"], "notices": tuple(algorithm.run.notices)}

    def cleanup(self) -> None:
        if self._algorithm is not None:
            self._recorder.stop()
            self._algorithm.stop()

    def _start(self) -> "TWBR":
        from twbr_rllib.algorithm.twbr import TWBR

        self._algorithm = TWBR(self._assignment.rllib_config(), storage=self._storage)
        return self._algorithm
