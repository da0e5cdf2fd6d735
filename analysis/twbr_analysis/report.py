"""The report: one self-contained page, with its figures and tables as files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from twbr_analysis.study import Study, build_study
from twbr_analysis.tables import build_tables
from twbr_analysis.tables.table import Table
from twbr_analysis.tables.text import as_csv, as_latex
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import write_atomically
from twbr_rllib.records.storage import Location, Place

_TOO_LONG_TO_PRINT = ("runs", "statements", "verdicts", "regimes")


def load_tables(
    *folders: Place,
    metric: str = "final_return",
    baseline: str | None = None,
    method: str | None = None,
    rivals: Sequence[str] = (),
    reference: str | Path | None = None,
    published: str | Path | None = None,
) -> dict[str, pd.DataFrame]:
    """The report's tables by name, as its CSV files hold them. The options are those of `write_report`."""
    study = build_study(
        folders,
        metric=metric,
        baseline=baseline,
        method=method,
        rivals=rivals,
        reference=reference,
        published=published,
    )
    return {name: table.frame for name, table in build_tables(study).items()}


def write_report(
    folders: Place | Sequence[Place],
    out: Place,
    *,
    metric: str = "final_return",
    baseline: str | None = None,
    method: str | None = None,
    rivals: Sequence[str] = (),
    by: str = "shift.level",
    all_figures: bool = False,
    reference: str | Path | None = None,
    published: str | Path | None = None,
) -> Path:
    """Writes `report.html`, `figures/` and `tables/` into the local folder `out`, and gives the page's path.

    `metric` is a column of the runs table, and `by` the dotted settings key to plot against. Every arm is compared
    with `baseline`, by default `online_only`. `method`, by default `twbr`, is compared with every other arm, and with
    the best of `rivals`, by default `online_only` and `naive`. A large study's least important figures are left out,
    unless `all_figures` is set. `reference` and `published` are CSV files, as docs/report.md describes them.
    """
    sources = [folders] if isinstance(folders, Place) else folders
    study = build_study(
        sources,
        metric=metric,
        baseline=baseline,
        method=method,
        rivals=rivals,
        by=by,
        reference=reference,
        published=published,
    )
    return write_study(study, out, all_figures=all_figures)


def check_out(out: Place) -> Path:
    folder = Location.of(out).local
    if folder is None:
        raise InputError("A report is written on this machine, and not to S3. Give a local folder with --out.")
    if any(parent.suffix == ".parquet" for parent in (folder / "figures").resolve().parents):
        raise InputError(f"{folder} is inside a parquet table, which a report would spoil. Choose another folder.")
    return folder


def write_study(study: Study, out: Place, *, all_figures: bool) -> Path:
    # A notebook that wants only the tables need not load matplotlib.
    from twbr_analysis.figures.gallery import draw_gallery
    from twbr_analysis.page import render_page

    folder, tables = check_out(out), build_tables(study)
    gallery = draw_gallery(study, all_figures=all_figures)
    files = dict(_table_files(tables.values()))
    stems = _distinct(f"{each.chart.kind} {each.chart.title}" for each in gallery.drawings)
    for stem, drawing in zip(stems, gallery.drawings, strict=True):
        files |= {f"figures/{stem}.png": drawing.png, f"figures/{stem}.pdf": drawing.pdf}
    _write(folder, files | {"report.html": render_page(study, tables, gallery).encode()})
    return folder / "report.html"


def _table_files(tables: Iterable[Table]) -> Iterator[tuple[str, bytes]]:
    for table in tables:
        if len(table.frame):
            yield f"tables/{table.name}.csv", as_csv(table).encode("utf-8-sig")  # or Excel would guess the encoding
        if len(table.frame) and table.name not in _TOO_LONG_TO_PRINT:
            yield f"tables/{table.name}.tex", as_latex(table).encode()


def _distinct(titles: Iterable[str]) -> Iterator[str]:
    uses: Counter[str] = Counter()
    for title in titles:
        stem = re.sub(r"[^a-z0-9.]+", "-", title.lower())[:100].strip("-.")
        uses[stem] += 1
        yield stem if uses[stem] == 1 else f"{stem}_{uses[stem]}"


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Also removes what the last report wrote here and this one does not, lest an old table pass for a new one."""
    listing = folder / ".report-files"
    try:
        earlier = listing.read_text().splitlines() if listing.is_file() else []
        for name, content in (files | {listing.name: "\n".join(files).encode()}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content)
        for path in (*folder.glob("figures/*"), *folder.glob("tables/*")):
            if (name := path.relative_to(folder).as_posix()) in earlier and name not in files:
                path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write the report into {folder}: {error.strerror}. Choose another folder.") from error
