"""What the last round with a candidate says of the next candidate."""

from collections.abc import Sequence

from twbr_rllib.control.messages import Outcome
from twbr_rllib.control.trials import Trials


class RoundTrials(Trials):
    """All of a round's episodes of one kind are by one policy, so all of them are typical."""

    @property
    def probes(self) -> Sequence[Outcome]:
        """By the policy that a gate tested, or would have."""
        return self._probes

    def see(self, outcomes: Sequence[Outcome], *, has_noise: bool) -> None:
        if has_noise:
            self._recent = list(outcomes)
        else:
            self._probes = list(outcomes)
