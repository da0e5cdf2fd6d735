"""Where the method on trial stands among its rivals. Its losses come first."""

from collections.abc import Iterator, Sequence

from twbr_analysis.comparisons import MARGIN, Match, Reading, compare_over_budget
from twbr_analysis.keys import group
from twbr_analysis.metrics import PLAYED_RETURN
from twbr_analysis.scores import Lead
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL, counted, listed, percent, shortened, with_interval

_MOST = 4


def match_sentences(study: Study) -> Iterator[str]:
    for matches in group(study.matches, lambda match: match.cell.method):
        method, rivals = matches[0].cell.method, sorted({rival.method for match in matches for rival in match.rivals})
        target = f"the {'better' if len(rivals) == 2 else 'best'} of {listed(rivals)}" if rivals[1:] else listed(rivals)
        counts = {reading: sum(match.reading == reading for match in matches) for reading in Reading}
        yield (
            f"{method} reaches {1 - MARGIN:.0%} of the {study.returns.title} of {target or 'its rivals'} in "
            f"{counts[Reading.HOLDS]} of {counted(len(matches), 'case')}, and falls short in {counts[Reading.FAILS]}."
            + _unresolved([match for match in matches if match.reading == Reading.UNRESOLVED])
        )
        yield from shortened([_shortfall(match) for match in matches if match.reading == Reading.FAILS], _MOST)
        if wins := [_name(match) for match in matches if match.beats_all]:
            where = "; ".join(wins[:_MOST]) + (f"; and {len(wins) - _MOST} more" if wins[_MOST:] else "")
            yield f"It beats {'each of them' if rivals[1:] else target}, with a paired interval above zero, on {where}."


def _unresolved(matches: Sequence[Match]) -> str:
    met = [match for match in matches if match.best]
    reached = sum(match.relative.mean >= -MARGIN for match in met if match.relative)
    text = f" The seeds leave {len(met)} unresolved; its mean reaches it in {reached} of those." if met else ""
    unmet = len(matches) - len(met)
    return f"{text} In {unmet}, it shares no finished seed with one of its rivals." if unmet else text


def budget_sentences(study: Study) -> list[str]:
    """A method can end well, and still have paid for that on the way."""
    pairs = dict.fromkeys((each.cell, each.rival) for each in study.head_to_head)
    comparisons = [compare_over_budget(cell, rival) for cell, rival in pairs if rival and rival.method in study.rivals]
    compared = [
        (each.cell.arm, each.rival.arm, each.metric, each.difference.sign)
        for each in comparisons
        if each.rival and each.difference
    ]
    sentences = []
    for alike in group(compared, lambda each: each[:3]):
        (arm, rival, metric, _), signs = alike[0], [sign for *_, sign in alike]
        whose = f"all the episodes that {arm} played" if metric == PLAYED_RETURN else f"{arm} over the budget"
        sentences.append(
            f"Against {rival}, the mean return of {whose} is higher in {signs.count(1)} of "
            f"{counted(len(signs), 'condition')}, lower in {signs.count(-1)}, and not separated in {signs.count(0)}."
        )
    return shortened(sentences, _MOST)


def _name(match: Match) -> str:
    return f"{match.cell.condition}, as {match.cell.arm}" if match.cell.is_variant else match.cell.condition


def _shortfall(match: Match) -> str:
    best, size = match.best, ""
    if match.relative and best and best.rival and best.difference:
        seeds = counted(len(best.difference.values), "seed")
        size = f": over {seeds}, it differs from {best.rival.arm} by {with_interval(match.relative, percent)}"
    return f"It falls short on {_name(match)}{size}."


def lead_sentences(study: Study) -> list[str]:
    overall = sorted((lead for lead in study.leads if lead.is_overall), key=lambda lead: lead.lead.mean)
    alike = group(overall, lambda lead: (lead.arm, lead.lead.sign))
    alike.sort(key=lambda leads: leads[0].lead.sign)
    return shortened([_leads(leads, study.rivals) for leads in alike], 2 * _MOST)


def _leads(leads: Sequence[Lead], main: Sequence[str]) -> str:
    """Even a long list says how far each claim reaches, since some arms ran in one condition alone."""
    relation = {-1: "is behind", 0: "is not separated from", 1: "is ahead of"}[leads[0].lead.sign]
    detailed = leads if len(leads) <= _MOST else [lead for lead in leads if lead.rival in main]
    rivals = [f"{lead.rival} ({_size(lead)})" for lead in detailed]
    rivals += [f"{lead.rival} ({counted(lead.conditions, 'condition')})" for lead in leads if lead not in detailed]
    return f"In normalised score, {leads[0].arm} {relation} {listed(rivals)}."


def _size(lead: Lead) -> str:
    mean, lower, upper = lead.lead.mean, lead.lead.lower, lead.lead.upper
    interval = "too few seeds for an interval" if lower is None else f"{INTERVAL} {lower:z.3f} to {upper:z.3f}"
    return f"{mean:+z.3f} over {counted(lead.conditions, 'condition')}, {interval}"
