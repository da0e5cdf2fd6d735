"""The report: one self-contained page, and its figures as files."""

import base64
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from twbr_analysis.conclusion import conclude
from twbr_analysis.figures.curves import draw_curves
from twbr_analysis.figures.style import Picture, assign_looks, styled
from twbr_analysis.figures.trends import draw_trends
from twbr_analysis.study import Study, build_study
from twbr_analysis.tables import build_tables
from twbr_analysis.wording import INTERVAL, counted
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import replacing


def write_report(
    folders: Sequence[Path],
    out: Path,
    *,
    metric: str = "final_return",
    baseline: str | None = None,
    by: str = "shift.level",
) -> Path:
    """Writes `report.html` and `figures/` into `out`, and gives the page's path.

    `metric` is a column of the runs table, and `by` the dotted settings key to plot it against. `baseline` is the
    method that the others are compared with: by default `online_only`, where it was run.
    """
    return write_study(build_study(folders, metric=metric, baseline=baseline, by=by), out)


def write_study(study: Study, out: Path) -> Path:
    if any(folder.suffix == ".parquet" for folder in (out / "figures").resolve().parents):
        raise InputError(f"{out} is inside a parquet table, which a report would spoil. Choose another folder.")
    looks = assign_looks(study.cells)
    with styled():
        pictures = {
            "curves": draw_curves(study.cells, study.results, looks),
            "trends": draw_trends(study.cells, study.metric, study.by, looks),
        }
    files = _figure_files(pictures) | {"report.html": _render(study, pictures).encode()}
    try:
        (out / "figures").mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with replacing(out / name) as draft:
                draft.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write the report into {out}: {error.strerror}. Choose another folder.") from error
    return out / "report.html"


def _figure_files(pictures: Mapping[str, Sequence[Picture]]) -> dict[str, bytes]:
    files = {}
    uses: Counter[str] = Counter()
    for kind, drawn in pictures.items():
        for picture in drawn:
            stem = re.sub(r"[^a-z0-9.]+", "-", f"{kind} {picture.title}".lower())[:100].strip("-.")
            uses[stem] += 1
            files[f"figures/{stem}{f'_{uses[stem]}' if uses[stem] > 1 else ''}.png"] = picture.png
    return files


def _render(study: Study, pictures: Mapping[str, Sequence[Picture]]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"base64": lambda png: base64.b64encode(png).decode(), "counted": counted}
    return templates.get_template("report.html.jinja").render(
        title=", ".join(sorted(set(study.results.runs["sweep"]))),
        study=study,
        conclusion=conclude(study),
        pictures=pictures,
        tables=build_tables(study),
        interval=INTERVAL,
    )
