"""The folder that a diagnosis is written to: the page, the weights and the episodes."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd

from twbr_analysis.wording import counted, number
from twbr_rllib.data.outputs import prepare_output
from twbr_rllib.data.reading import Reading
from twbr_rllib.diagnose.comparison import Comparison
from twbr_rllib.diagnose.conclusion import conclude, headline
from twbr_rllib.diagnose.figures import draw
from twbr_rllib.diagnose.tables import is_ours, write_table
from twbr_rllib.records.files import write_atomically

FILES = {"page": "diagnosis.html", "weights": "weights.parquet", "episodes": "episodes.parquet"}


def prepare_folder(out: Path, logs: Sequence[Reading], *, overwrite: bool) -> None:
    """An earlier diagnosis may be replaced, and any other file only with `overwrite`."""
    inputs = [file.path for log in logs for file in log.files]
    for name in FILES.values():
        witness = name if name.endswith(".parquet") else FILES["weights"]
        prepare_output(out / name, inputs, overwrite=overwrite or is_ours(out / witness))


def write_folder(out: Path, page: str, weights: pd.DataFrame, episodes: pd.DataFrame) -> None:
    write_table(weights, out / FILES["weights"])
    write_table(episodes, out / FILES["episodes"])
    write_atomically(out / FILES["page"], page.encode())


def page_of(found: Comparison, episodes: pd.DataFrame, offline: Reading, online: Reading) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters |= {"number": number, "base64": lambda png: base64.b64encode(png).decode()}
    return pages.get_template("page.html.jinja").render(
        headline=headline(found),
        offline=_described(offline),
        online=_described(online),
        conclusion=conclude(found, episodes),
        figures=draw(found),
        dimensions=found.dimensions,
    )


def _described(reading: Reading) -> str:
    rows, (first, *others) = reading.transitions, reading.files
    files = f"{first.path.name} and {len(others):,} more" if others else first.path.name
    return f"{files}, {len(rows):,} rows in {counted(len(rows.episode_starts()), 'episode')}"
