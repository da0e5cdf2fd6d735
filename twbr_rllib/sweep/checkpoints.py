"""Where a run's checkpoints are kept, and which of them a resume uses."""

from collections.abc import Callable
from dataclasses import dataclass

from twbr_rllib.errors import InputError
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.storage import Location

KEPT = 2


@dataclass(frozen=True)
class Checkpoints:
    folder: ResultsFolder
    run_id: str

    def files(self) -> list[Location]:
        """Oldest first."""
        return self.folder.checkpoints.glob(f"{self.run_id}-*.checkpoint")

    def save(self, steps: int, data: bytes) -> None:
        (self.folder.checkpoints / f"{self.run_id}-{steps:09d}.checkpoint").write_bytes(data)
        for file in self.files()[:-KEPT]:
            file.unlink()

    def load_latest(self, load: Callable[[bytes], None]) -> list[str]:
        """Loads the latest that is intact, if any is. Gives a sentence for each damaged one, which it removes."""
        from twbr_rllib.checkpoints.file import CorruptCheckpoint  # with torch, which a driver does not need

        damaged = []
        for file in reversed(self.files()):
            data = file.read_bytes()
            try:
                load(data)
                break
            except CorruptCheckpoint:
                damaged.append(f"The checkpoint {file.name} was damaged, so the run goes on from an earlier point.")
                file.unlink()
            except InputError as error:
                raise InputError(f"Cannot resume from {file}. {error}") from error
        return damaged

    def clear(self) -> None:
        """With the drafts of writers that were killed."""
        for file in self.folder.checkpoints.glob(f"*{self.run_id}-*"):
            file.unlink()
