"""The report's opening: what the tables support, in plain sentences."""

from twbr_analysis.conclusion.answers import answer_sentences
from twbr_analysis.conclusion.contrasts import contrast_sentences
from twbr_analysis.conclusion.harm import account_sentences, failure_sentences
from twbr_analysis.conclusion.limits import gap_sentences, unaudited_sentences
from twbr_analysis.conclusion.safety import floor_sentences, gate_sentences
from twbr_analysis.conclusion.standing import budget_sentences, lead_sentences, match_sentences
from twbr_analysis.study import Study


def conclude(study: Study) -> dict[str, list[str]]:
    """Sentences under each heading that has any."""
    sections = {
        "Incomplete results": list(gap_sentences(study)),
        "The answer": list(answer_sentences(study)),
        "Failures": list(failure_sentences(study)),
        "The account": account_sentences(study),
        "Runs with no audits": list(unaudited_sentences(study)),
        "Against the best rival": list(match_sentences(study)),
        "Averaged over the shifts": lead_sentences(study),
        "Over the whole budget": budget_sentences(study),
        study.metric.heading: contrast_sentences(study),
        "The floor": floor_sentences(study),
        "The gate": gate_sentences(study),
    }
    return {heading: sentences for heading, sentences in sections.items() if sentences}
