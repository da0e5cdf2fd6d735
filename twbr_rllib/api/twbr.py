"""`TWBR` and `TWBRConfig`: the algorithm of `algorithm/twbr.py`, joined to what lies above it."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pyarrow.fs import FileSystem
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.tune.result import STDERR_FILE, STDOUT_FILE

from twbr_rllib.algorithm.saving import read_checksum, write_file
from twbr_rllib.algorithm.twbr import BaseTWBR, BaseTWBRConfig
from twbr_rllib.api import population
from twbr_rllib.api.tables import RunTables, identity_of
from twbr_rllib.control.answer import Conclusion
from twbr_rllib.errors import InputError
from twbr_rllib.export import saved
from twbr_rllib.export.files import export_run
from twbr_rllib.policies.graphs import OPSET
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.storage import Location
from twbr_rllib.sweep.numeric_paths import with_paths


class TWBRConfig(BaseTWBRConfig):
    """For example:

    config = (
        TWBRConfig()
        .environment("Pendulum-v1")
        .training(data="expert", shift={"kind": "actuator", "level": 1.0}, budget=8000)
        .debugging(seed=1)
    )
    """

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or TWBR)
        self.results_dir: str | None = None
        self.in_population = False  # set by the scheduler

    def reporting(self, *, results_dir: str | Path | None = None, **options: Any) -> Self:
        """With `results_dir`, a path or an S3 URI, the run writes there what `twbr run` writes."""
        if results_dir is not None:
            self.results_dir = str(results_dir)
        return super().reporting(**options)

    def results_folder(self) -> ResultsFolder | None:
        if self.results_dir is None:
            return None
        place = Location.of(self.results_dir)
        return ResultsFolder(Path(self.working_dir, place.local) if place.local else place)


class TWBR(BaseTWBR):
    """Fine-tunes a prior on the target. Collectors run the deployed policy, and trials that the account covers."""

    _tables: RunTables | None = None

    @classmethod
    def get_default_config(cls) -> TWBRConfig:
        return TWBRConfig()

    def setup(self, config: TWBRConfig) -> None:
        super().setup(config)
        trial = self._storage.trial_dir_name if config.in_population and self._storage else None
        identity = identity_of(self.settings, config.cache(), trial)
        self._identity = identity if self.settings.linear.enabled else with_paths(identity, [self.numeric_path()])
        folder = config.results_folder()
        self._tables = RunTables(folder, self._identity) if folder else None

    def training_step(self) -> None:
        with self._tables.recording(self.run) if self._tables and not self.run.done else nullcontext():
            super().training_step()

    def certify(self) -> Conclusion:
        if self._tables and not self.run.is_certifying:
            self._tables.refuse_a_second_try(self.run)
        return super().certify()

    def export_policy_model(
        self, export_dir: str | Path, policy_id: str = DEFAULT_MODULE_ID, onnx: int | None = None
    ) -> None:
        """Writes what `twbr export --overwrite` does: the deployed policy as ONNX, with its certificate."""
        if policy_id != DEFAULT_MODULE_ID:
            raise InputError(f"TWBR has one policy, `{DEFAULT_MODULE_ID}`. Remove `policy_id`.")
        self.deployed_policy  # noqa: B018, since it refuses while there is none
        if onnx not in (None, OPSET):
            logging.getLogger(__name__).warning("TWBR does not convert its export to opset %s. Remove `onnx`.", onnx)
        with saved.unpacked(self._packed_results()) as folder:
            export_run(folder, [], Path(export_dir), deterministic=False, overwrite=True)

    def save_to_path(
        self,
        path: str | Path | None = None,
        *,
        state: dict[str, Any] | None = None,
        filesystem: FileSystem | None = None,
        use_msgpack: bool = False,
    ) -> str:
        folder = super().save_to_path(path, state=state, filesystem=filesystem, use_msgpack=use_msgpack)
        if state is None and self.run.history.progress:
            results = self._packed_results(checksum=read_checksum(folder, filesystem))
            write_file(folder, filesystem, saved.FILE_NAME, results)
        return folder

    def load_dumped_checkpoint(self, data: bytes, changeable: tuple[str, ...] = ()) -> None:
        inherits = self.config.in_population and not self.settings.gate.enabled
        super().load_dumped_checkpoint(data, population.CHANGEABLE if inherits else changeable)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """For `reuse_actors`: only the process is kept."""
        logs = {STDOUT_FILE: self._stdout_file, STDERR_FILE: self._stderr_file}
        self.stop()
        self.__init__(new_config | logs, storage=self._storage)  # type: ignore[misc]
        return True

    def cleanup(self) -> None:
        if self._tables:
            self._tables.close()
        super().cleanup()

    def _packed_results(self, checksum: bytes = b"") -> bytes:
        identity = replace(self._identity, budget=max(self._identity.budget, self.run.steps))
        return saved.pack(self.run, identity, checksum)


ALGORITHMS["TWBR"] = lambda: (TWBR, TWBR.get_default_config())  # where Tune looks for a name that it does not know
population.check_at_the_start(TWBR)
