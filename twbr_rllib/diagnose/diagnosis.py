"""Two logs go in, and a diagnosis comes out that can be printed and saved. `twbr diagnose` is a layer over this."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from twbr_rllib.data.reading import Reading
from twbr_rllib.diagnose.comparison import Comparison, compare
from twbr_rllib.diagnose.conclusion import conclude, headline, summarise
from twbr_rllib.diagnose.folder import FILES, page_of, prepare_folder, write_folder
from twbr_rllib.diagnose.logs import Logs, as_reading
from twbr_rllib.diagnose.tables import episodes_table, weights_table
from twbr_rllib.records.messages import ShowProgress, silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    comparison: Comparison
    weights: pd.DataFrame  # a row for each row of the old log
    episodes: pd.DataFrame  # a row for each old episode
    old: Reading
    new: Reading

    def __repr__(self) -> str:
        lines = [textwrap.fill(headline(self.comparison), 100)]
        for heading, sentences in conclude(self.comparison, self.episodes).items():
            lines += ["", heading]
            lines += [textwrap.fill(one, 100, initial_indent="- ", subsequent_indent="  ") for one in sentences]
        return "\n".join(lines)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return summarise(self.comparison, self.episodes)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> dict[str, Path]:
        """The page and the two tables. They replace an earlier diagnosis, and any other file only with `overwrite`."""
        out = Path(folder).expanduser()
        prepare_folder(out, (self.old, self.new), overwrite=overwrite)
        write_folder(out, page_of(self.comparison, self.episodes, self.old, self.new), self.weights, self.episodes)
        return {key: out / name for key, name in FILES.items()}


def diagnose(
    old: Reading | Transitions,
    new: Reading | Transitions,
    settings: RunSettings | None = None,
    *,
    observations: Sequence[str] = (),
    actions: Sequence[str] = (),
    show: ShowProgress = silent,
) -> Diagnosis:
    """Whether the system of the `new` log differs from that of the `old` one, and which old rows are still valid.

    A `Reading` comes from `read_frame` or `read_files`, with `needs_rewards=False` if the log may lack rewards, and
    knows its columns' names. `observations` and `actions` name the columns of bare `Transitions`. Of the settings,
    `history`, `mismatch` and `replay` are used.
    """
    settings = settings or resolve_run({"env": ""})
    names = {"observations": list(observations), "actions": list(actions)}
    old, new = as_reading(old, "old", names), as_reading(new, "new", names)
    comparison = compare(Logs.of(old, new, settings), settings, default_cache_dir(), show)
    weights = weights_table(comparison.rows, old)
    return Diagnosis(comparison, weights, episodes_table(weights), old, new)
