"""How the runs ended: a tally for each arm, and a few of the answers in full."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from twbr_analysis.answers import Ending, tally
from twbr_analysis.approximate import APPROXIMATE
from twbr_analysis.keys import group
from twbr_analysis.study import Study
from twbr_analysis.wording import counted, listed, shortened
from twbr_rllib.records.rows import Answer

_MOST_ARMS, _MOST_STATEMENTS = 4, 3
_WORDS = {
    Answer.CERTIFIED: '"certified"',
    APPROXIMATE: '"passed an approximate bound, not certified"',
    Answer.BETTER_SO_FAR: '"better so far, not certified"',
    Answer.KEEP_CONTROLLER: '"keep your controller"',
}


def answer_sentences(study: Study) -> Iterator[str]:
    endings = sorted(study.endings, key=lambda ending: not study.is_on_trial(ending.cell))
    if len(endings) > 1:
        yield from shortened(list(map(_tally, group(endings, lambda ending: ending.cell.arm))), _MOST_ARMS)
    # Each kind of answer gets a turn, so that the good ones do not crowd out the rest.
    in_turn = filter(None, chain.from_iterable(zip_longest(*group(endings, lambda ending: ending.answer))))
    yield from map(_in_full, list(in_turn)[:_MOST_STATEMENTS])
    if len(endings) > _MOST_STATEMENTS:
        yield f"The table of statements has all {len(endings):,} answers in full."
    if extended := sum(int((cell.runs["budget"] > cell.budget).sum()) for cell in study.cells):
        yield f"{counted(extended, 'run')} went on past the planned budget to certify a policy, and those steps count."


def _tally(endings: Sequence[Ending]) -> str:
    counts = [f"{_WORDS[answer]} in {count:,}" for answer, count in tally(endings).items() if count]
    return f"The answer of {endings[0].cell.arm} is {listed(counts)} of {counted(len(endings), 'run')}."


def _in_full(ending: Ending) -> str:
    statement = ending.statement or f"The answer is {_WORDS[ending.answer]}."
    text = f"{ending.cell.arm} on {ending.cell.condition}, seed {ending.seed}: {statement}"
    return f"{text} To play the episodes that are still needed: {ending.command}" if ending.command else text
