"""One run as a Tune trial. Only the trial's process imports RLlib and torch, and it is reused for the next trial."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.exceptions import RayError, RayTaskError

from twbr_rllib.records.files import StorageError
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.settings.resources import Resources
from twbr_rllib.sweep.locks import Lock
from twbr_rllib.sweep.plan import PlannedRun
from twbr_rllib.sweep.recorder import CutShortError, Recorder
from twbr_rllib.sweep.search import rung_returns
from twbr_rllib.sweep.signals import StopRequest

if TYPE_CHECKING:
    from twbr_rllib.algorithm.twbr import BaseTWBR, BaseTWBRConfig

SECONDS_BETWEEN_REPORTS = 2.0


@dataclass(frozen=True, repr=False)  # Tune would keep it as the trial's tag
class Assignment:
    run: PlannedRun
    resources: Resources
    folder: ResultsFolder
    cache_dir: Path
    lock: Lock | None = None
    rungs: tuple[int, ...] = ()  # the steps at which a search compares its runs

    def rllib_config(self) -> "BaseTWBRConfig":
        from twbr_rllib.algorithm.twbr import BaseTWBRConfig

        values = dict(self.run.settings)  # the sections stay objects, so they are not validated a second time
        return (
            BaseTWBRConfig()
            .environment(values.pop("env"), env_config=values.pop("env_config"))
            .debugging(seed=values.pop("seed"), log_sys_usage=False)
            .update_from_dict(
                self.resources.model_dump(exclude={"max_concurrent_trials", "checkpoint_seconds", "max_retries"})
            )
            .training(cache_dir=self.cache_dir, **values | {"method": "twbr"})  # the preset is applied already
        )


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        assignment: Assignment = config["assignment"]
        self._assignment = assignment
        self._recorder = Recorder(assignment.folder, assignment.run.identity, assignment.lock)
        self._algorithm: BaseTWBR | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        """The first only prepares, so that the driver knows from when on a stop is worth waiting for."""
        with self._recorder.marking_errors(), _excusing_lost_processes():
            if self._algorithm is None:
                self._algorithm, latest = self._start(), {}
            else:
                latest = self._train(self._algorithm)
        run = self._algorithm.run
        progress = [vars(row) for row in run.history.progress] if self._assignment.rungs else []
        return latest | {
            "run_id": self._assignment.run.identity.run_id,
            "done": run.done,
            "steps": run.steps,
            "notices": (*self._recorder.notices, *run.notices),
            "rung_returns": rung_returns(progress, self._assignment.rungs),
        }

    def cleanup(self) -> None:
        if self._algorithm is not None:
            with suppress(StorageError):  # as for a run that the search has stopped, whose lock is gone
                self._recorder.suspend()
            self._algorithm.stop()

    def _start(self) -> "BaseTWBR":
        from twbr_rllib.algorithm.twbr import BaseTWBR

        folder, seconds = self._assignment.folder, self._assignment.resources.checkpoint_seconds
        if not folder.manifest.exists():  # a node may have joined since the nodes were checked
            raise StorageError(f"A node cannot see {folder.path}. Give an --out that all nodes share, or an S3 URI.")
        self._algorithm = algorithm = BaseTWBR(self._assignment.rllib_config(), storage=self._storage)
        self._recorder.resume(algorithm.run, algorithm.dump_checkpoint, algorithm.load_dumped_checkpoint, seconds)
        if not algorithm.settings.linear.enabled:
            self._recorder.note_numeric_path(algorithm.numeric_path(), is_resumed=algorithm.run.steps > 0)
        return algorithm

    def _train(self, algorithm: "BaseTWBR") -> dict[str, Any]:
        """Until a report is due. A node that is being pre-empted sends SIGTERM."""
        report_at, stop = time.monotonic() + SECONDS_BETWEEN_REPORTS, StopRequest()
        with stop.deferred():
            while True:
                before, result = algorithm.run.steps, algorithm.train()
                is_at_rung = any(before < rung <= algorithm.run.steps for rung in self._assignment.rungs)
                self._recorder.update(algorithm.run, now=is_at_rung)
                if stop.is_made and not result["done"]:
                    self._recorder.suspend()
                    raise CutShortError("Its process was asked to end.")
                if result["done"] or is_at_rung or time.monotonic() >= report_at:
                    return result["twbr"]


@contextmanager
def _excusing_lost_processes() -> Iterator[None]:
    try:
        yield
    except RayTaskError:  # our own error, raised in another process
        raise
    except RayError as error:
        raise CutShortError(f"It lost one of its processes ({type(error).__name__}).") from error
