"""The report's page: the conclusion, what holds over all tasks, and then a section for each task."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from twbr_analysis.conclusion import conclude
from twbr_analysis.figures.chart import Drawing
from twbr_analysis.figures.gallery import Gallery
from twbr_analysis.study import Study
from twbr_analysis.tables.table import Table
from twbr_analysis.tables.text import Column, columns_of
from twbr_analysis.timelines import Timeline, find_timelines
from twbr_analysis.wording import INTERVAL, counted, listed

# Each heading's figures, by kind, and then its tables, by name.
_OVERVIEW = {
    "Against the best rival": (["headline", "margin"], ["margin"]),
    "Against reference returns": (["benchmark"], ["benchmark_means", "benchmark"]),
    "Averaged over the shifts": (["leads", "iqm", "profile"], ["leads", "aggregates", "pools", "scales"]),
    "Across tasks": (["trends", "metrics"], []),
    "The floor": ([], ["floor"]),
    "Incomplete results": ([], ["unfinished"]),
}
_TASK = {
    "The answer": ([], ["answers", "statements"]),
    "Learning curves": (["curves", "played", "episodes"], ["observed"]),
    "Failures and the account": (["balance"], ["failures", "account"]),
    "Metrics": (["trends", "metrics", "threshold"], ["returns", "stability", "scores"]),
    "Comparisons": (["iqm", "profile"], ["differences", "head_to_head", "settings"]),
    "The offline data": (["diagnostics"], ["diagnostics"]),
    "The gate": ([], ["gate_cost", "gate_risk", "gate_effect"]),
}
_BOOKKEEPING = {"task", "shift_level", "arm", "seeds", "left_out", "unaudited_runs"}  # alone, these say nothing
_MOST_OPEN_ROWS = 30


@dataclass(frozen=True)
class View:
    table: Table
    columns: list[Column]

    @property
    def rows(self) -> int:
        return len(self.columns[0].entries)

    @property
    def is_open(self) -> bool:
        return self.rows <= _MOST_OPEN_ROWS and self.table.name not in ("pools", "scales", "scores", "settings")


@dataclass(frozen=True)
class Part:
    heading: str
    drawings: list[Drawing]
    views: list[View]


@dataclass(frozen=True)
class TaskSection:
    name: str
    runs: int
    parts: list[Part]
    timelines: list[Timeline]


def render_page(study: Study, tables: Mapping[str, Table], gallery: Gallery) -> str:
    timelines = find_timelines(study.cells, tables["regimes"].frame, tables["verdicts"].frame)
    tasks = [
        TaskSection(
            name=task,
            runs=sum(len(cell.runs) for cell in cells),
            parts=list(_parts(_TASK, task, tables, gallery.drawings)),
            timelines=[timeline for timeline in timelines if timeline.cell.task == task],
        )
        for task, cells in study.tasks.items()
    ]
    loader, sweeps = jinja2.FileSystemLoader(Path(__file__).parent), sorted(set(study.results.runs["sweep"]))
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters |= {"base64": lambda png: base64.b64encode(png).decode(), "counted": counted}
    return templates.get_template("report.html.jinja").render(
        title=listed(sweeps) if len(sweeps) <= 3 else f"A study of {len(sweeps)} sweeps",
        study=study,
        conclusion=conclude(study),
        overview=list(_parts(_OVERVIEW, None, tables, gallery.drawings)),
        tasks=tasks,
        left_out=gallery.left_out,
        interval=INTERVAL,
    )


def _parts(
    layout: Mapping[str, tuple[list[str], list[str]]],
    task: str | None,
    tables: Mapping[str, Table],
    drawings: Sequence[Drawing],
) -> Iterator[Part]:
    for heading, (kinds, names) in layout.items():
        own = [each for kind in kinds for each in drawings if (each.chart.kind, each.chart.task) == (kind, task)]
        views = [view for name in names if (view := _view(tables[name], task))]
        if own or views:
            yield Part(heading, own, views)


def _view(table: Table, task: str | None) -> View | None:
    frame = table.frame
    if task is not None and len(frame):
        frame = frame[frame["task"] == task].drop(columns="task")
    if frame.drop(columns=list(_BOOKKEEPING), errors="ignore").isna().all(axis=None):
        return None
    if task is not None and "shift_level" in frame and not frame["shift_level"].any():
        frame = frame.drop(columns="shift_level")
    return View(table, columns_of(frame, table.shares))
