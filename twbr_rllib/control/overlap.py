"""What the user is told about the offline data."""

from collections.abc import Iterator

from twbr_rllib.records.messages import Overlap
from twbr_rllib.settings.transfer import ReplaySettings

_NOTABLE_SHARE = 0.1
_REWARD_SEQUELS = {
    "filter": "They are dropped; set `replay.reward: relabel` to use them.",
    "relabel": "They are relabelled by a reward model learned online.",
    "trust": "They are replayed as recorded; set `replay.reward: relabel` to correct them.",
}


def overlap_notices(overlap: Overlap, settings: ReplaySettings, steps: int) -> Iterator[tuple[str, str]]:
    """Subjects, and a sentence on each."""
    if overlap.fallback is not None:
        cause = f"At step {steps:,} the mismatch estimator gave no scores: {overlap.fallback.rstrip('.')}."
        yield f"fallback {overlap.fallback}", f"{cause} Until it does, the run learns from online rows only."
    if overlap.reward_only_share >= _NOTABLE_SHARE:
        found = f"{overlap.reward_only_share:.0%} of the offline rows had the target's dynamics but another reward"
        yield "reward", f"At step {steps:,}, {found}. {_REWARD_SEQUELS[settings.reward]}"
