"""What the results lack: runs that did not finish, and runs that nothing audited."""

from collections.abc import Iterator

from twbr_analysis.results import outcomes
from twbr_analysis.study import Study
from twbr_analysis.unaudited import Observation
from twbr_analysis.wording import counted, listed, number, with_interval
from twbr_rllib.records.rows import Status

_MOST_DESCRIBED = 3


def gap_sentences(study: Study) -> Iterator[str]:
    runs, missing = study.results.runs, study.results.missing
    unfinished = outcomes(runs[runs["status"] != Status.FINISHED])
    if len(unfinished):
        kinds = listed([f"{count} {status}" for status, count in sorted(unfinished.value_counts().items())])
        yield (
            f"{len(unfinished)} of {counted(len(runs), 'run')} did not finish ({kinds}). Means and comparisons leave "
            "them out, which flatters a method whose bad runs fail or are stopped."
        )
    if len(missing):
        yield f"{counted(len(missing), 'planned run')} {'is' if len(missing) == 1 else 'are'} missing from the tables."
    unaudited = {observation.cell for observation in study.observations}  # they have a section of their own
    cells = [cell for cell in study.cells if cell not in unaudited]
    if unmeasured := sum(len(cell.finished) - len(cell.values(study.metric.column)) for cell in cells):
        yield f"No {study.metric.title} was recorded for {counted(unmeasured, 'finished run')}."


def unaudited_sentences(study: Study) -> Iterator[str]:
    if observations := study.observations:
        yield (
            f"{counted(len(observations), 'run')} had no audit episodes, so nothing checked independently that the "
            "floor held. The returns, gains and floor of such a run, here and below, come from the budget's own "
            "episodes. Selection flatters those from a gate a little."
        )
    if len(observations) <= _MOST_DESCRIBED:
        yield from map(_describe, observations)


def _describe(observation: Observation) -> str:
    cell, first, last, passed = (
        observation.cell,
        observation.first_return,
        observation.last_return,
        observation.last_pass,
    )
    sentences = [f"{cell.arm} on {cell.condition}, seed {observation.seed}:"]
    if first:
        sentences.append(f"the prior that was deployed first returned {with_interval(first, sample='episode')}.")
    if last and observation.last_policy != observation.first_policy:
        sentences.append(f"The policy deployed last returned {with_interval(last, sample='episode')} while collecting.")
    if passed is not None:
        bound = "a lower bound" if passed["guaranteed"] else "an approximate lower bound"
        sentences.append(
            f"The policy deployed last averaged {number(passed['mean'])} in its gate, with {bound} of "
            f"{number(passed['lower'])} against a bar of {number(passed['bar'])}."
        )
    elif cell.is_gated:
        sentences.append("No candidate that passed the gate is deployed.")
    return " ".join(sentences)
