"""Results, arranged for one question. The conclusion, the tables and the figures all read from here."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from twbr_analysis.answers import Ending, find_endings
from twbr_analysis.cells import BUDGET, Cell, find_cells
from twbr_analysis.comparisons import Comparison, Match, against_baseline, head_to_head, match_rivals
from twbr_analysis.curves import BALANCE, FAILURES_SO_FAR, RETURN, Curve, run_curves
from twbr_analysis.keys import group, is_within
from twbr_analysis.metrics import COUNTS, DIAGNOSTICS, FINAL_RETURN, MEAN_RETURN, PLAYED_RETURN, Metric, find_metric
from twbr_analysis.references import References, names_of, read_references, task_key
from twbr_analysis.results import Results, is_archive, load_labelled
from twbr_analysis.scores import Lead, Pool, Scale, find_leads, find_pools, find_scales
from twbr_analysis.unaudited import Observation
from twbr_rllib.errors import InputError
from twbr_rllib.records.storage import Place

# The deep and the linear form of each. A task has one or the other.
_USUAL_METHODS = ("twbr", "twbr_linear")
_USUAL_BASELINES = ("online_only", "online_only_linear")
_USUAL_RIVALS = (*_USUAL_BASELINES, "naive", "naive_linear")


@dataclass(frozen=True, eq=False)
class Study:
    results: Results
    cells: list[Cell]
    metric: Metric
    baselines: list[str]  # what every other arm is compared with
    methods: list[str]  # what is on trial
    rivals: list[str]  # the best of which it should match
    by: str
    references: References

    @property
    def returns(self) -> Metric:
        """What margins and scores are of. They make sense of returns alone."""
        return self.metric if self.metric in (MEAN_RETURN, PLAYED_RETURN) else FINAL_RETURN

    def unit(self, task: str, metric: Metric) -> float:
        """What makes a difference in this task comparable with one in another, whose returns may be far larger."""
        return self.scales[task].span if metric.better and metric not in COUNTS and task in self.scales else 1.0

    def is_on_trial(self, cell: Cell) -> bool:
        return cell.method in self.methods and not cell.is_variant

    @cached_property
    def tasks(self) -> dict[str, list[Cell]]:
        return {cells[0].task: cells for cells in group(self.cells, lambda cell: cell.task)}

    @cached_property
    def differences(self) -> list[Comparison]:
        return list(against_baseline(self._measured, self.baselines, self.metric)) if self.baselines else []

    @cached_property
    def head_to_head(self) -> list[Comparison]:
        """On the chosen metric, and always on the returns: one says where a run ends, and two what the way cost."""
        metrics = filter(self._records, dict.fromkeys([self.metric, FINAL_RETURN, MEAN_RETURN, PLAYED_RETURN]))
        return [each for metric in metrics for each in head_to_head(self._measured, self.methods, metric)]

    @cached_property
    def matches(self) -> list[Match]:
        return list(match_rivals(self._measured, self.methods, self.rivals, self.returns))

    @cached_property
    def scales(self) -> dict[str, Scale]:
        """A task's fixed one, where all its levels share one."""
        fixed = {task: {self.fixed_scales.get(cell) for cell in cells} for task, cells in self.tasks.items()}
        shared = {task: scale for task, (scale, *others) in fixed.items() if scale and not others}
        return find_scales(self.cells, self.returns) | shared

    @cached_property
    def fixed_scales(self) -> dict[Cell, Scale]:
        return {cell: Scale(*returns) for cell in self.cells if (returns := self.references.returns_of(cell))}

    @cached_property
    def leads(self) -> list[Lead]:
        comparisons = [each for each in self.head_to_head if each.metric == self.returns]
        return list(find_leads(comparisons, self.scales, self.returns))

    @cached_property
    def pools(self) -> list[Pool]:
        return find_pools(self.cells, self.scales, self.returns)

    @cached_property
    def curves(self) -> dict[str, dict[str, Curve]]:
        """By column, and then by run id."""
        columns = [RETURN, BALANCE, FAILURES_SO_FAR, *(metric.column for metric in DIAGNOSTICS)]
        return {column: run_curves(self.results.progress, column) for column in columns}

    @cached_property
    def observations(self) -> list[Observation]:
        """One for each run that has begun and has no audits."""
        runs, progress, gates = self.results.runs, self.results.progress, self.results.gates
        # Earlier releases left `returns_from` out, and recorded a return only from an audit.
        never_measured = runs["returns_from"].isna() & ~runs["run_id"].isin(list(self.curves[RETURN]))
        unaudited = runs.loc[runs["returns_from"].eq(BUDGET) | never_measured, "run_id"]
        policies = dict(iter(progress[progress["run_id"].isin(unaudited)].groupby("run_id")["deployed_hash"]))
        verdicts = dict(iter(gates[gates["run_id"].isin(unaudited)].groupby("run_id")))
        return [
            Observation(cell, seed, verdicts.get(run_id, gates.iloc[:0]), *policies[run_id].iloc[[0, -1]])
            for cell in self.cells
            for seed, run_id in zip(cell.runs.index, cell.runs["run_id"], strict=True)
            if run_id in policies
        ]

    @cached_property
    def endings(self) -> list[Ending]:
        return list(find_endings(self.cells))

    def has_episodes(self, cell: Cell) -> bool:
        """Without reading them."""
        return bool(len(cell.values(PLAYED_RETURN.column))) and self._archives.isdisjoint(cell.runs["folder"])

    @cached_property
    def _archives(self) -> set[str]:
        return set(filter(is_archive, set(self.results.runs["folder"])))

    @cached_property
    def _measured(self) -> list[Cell]:
        """Tasks with nothing to compare would fill the comparisons with empty rows."""
        columns = {self.metric.column, self.returns.column}
        tasks = {cell.task for cell in self.cells if any(len(cell.values(column)) for column in columns)}
        return [cell for cell in self.cells if cell.task in tasks]

    def _records(self, metric: Metric) -> bool:
        return any(len(cell.values(metric.column)) for cell in self.cells)


def build_study(
    folders: Sequence[Place],
    *,
    metric: str = "final_return",
    baseline: str | None = None,
    method: str | None = None,
    rivals: Sequence[str] = (),
    by: str = "shift.level",
    reference: str | Path | None = None,
    published: str | Path | None = None,
) -> Study:
    chosen, references = find_metric(metric), read_references(reference, published)
    results, labels = load_labelled(folders)
    cells = find_cells(results.runs, labels)
    _check_axis(by, cells)
    _check_names(reference, references.given, cells)
    _check_names(published, [each.task for each in references.published], [*filter(references.returns_of, cells)])
    present = sorted({cell.method for cell in cells})
    rivals = [rivals] if isinstance(rivals, str) else rivals
    if method in rivals:
        raise InputError(f"{method} cannot be its own rival. Name other methods as rivals.")
    baselines = _choose("baseline", [baseline] if baseline else [], _USUAL_BASELINES, present)
    others = _choose("rival", rivals, [name for name in _USUAL_RIVALS if name != method], present)
    candidates = [name for name in present if name not in others]
    methods = _choose("method", [method] if method else [], _USUAL_METHODS, candidates if method is None else present)
    return Study(results, cells, chosen, baselines, methods or candidates[:1], others, by, references)


def _choose(role: str, wanted: Sequence[str], usual: Sequence[str], present: Sequence[str]) -> list[str]:
    for name in wanted:
        if name not in present:
            raise InputError(f"No run has the method {name!r}. Choose a {role} from: {', '.join(present)}.")
    return list(dict.fromkeys(wanted)) or [name for name in usual if name in present]


def _check_names(file: str | Path | None, tasks: Iterable[str], cells: Sequence[Cell]) -> None:
    if file and {name for cell in cells for name in names_of(cell)}.isdisjoint(map(task_key, tasks)):
        known = "; ".join(dict.fromkeys(cell.task for cell in cells[:50])) or "none, so give --reference too"
        raise InputError(f"No task in {file} can be scored in these results. Those that can are: {known}.")


def _check_axis(by: str, cells: Sequence[Cell]) -> None:
    if by == "seed":
        raise InputError("A report averages over seeds, so it cannot plot against them. Choose another setting.")
    keys = {key for cell in cells for key in cell.labels.settings}
    if not any(is_within(key, by) for key in keys):
        nearest = difflib.get_close_matches(by, sorted(keys), n=1)
        way_out = f"Did you mean {nearest[0]}?" if nearest else "Give a dotted key that `twbr settings --all` lists."
        raise InputError(f"No run has the setting {by!r}. {way_out}")
