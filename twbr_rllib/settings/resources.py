"""What a trial asks of Ray. These settings change how soon a result comes, and never the result."""

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator

from twbr_rllib.errors import InputError
from twbr_rllib.settings.limits import MAX_CUTOFF
from twbr_rllib.settings.schema import Section


class Resources(Section):
    """The names of the workers and their CPUs are RLlib's."""

    num_env_runners: NonNegativeInt = Field(0, le=10_000)
    """Remote rollout workers for each trial. With 0, it collects in its own process."""
    evaluation_num_env_runners: NonNegativeInt = Field(0, le=10_000)
    """Remote workers for the priors, the gate and the audits. With 0, the trial plays them in its own process."""
    num_learners: NonNegativeInt = 0
    """1 gives the learner a process of its own. With 0, it runs in the trial's."""
    num_gpus_per_learner: float = Field(0, ge=0, le=1)
    """The share of a GPU for each trial's learner. Above 0, it learns on CUDA."""
    num_cpus_for_main_process: PositiveFloat = 1
    """CPUs that Ray sets aside for the trial's own process. Fractions are allowed, here and below."""
    num_cpus_per_env_runner: PositiveFloat = 1
    """CPUs that Ray sets aside for each remote worker of either pool."""
    num_cpus_per_learner: PositiveFloat = 1
    """CPUs that Ray sets aside for a remote learner."""
    max_concurrent_trials: int | None = Field(None, gt=0, le=MAX_CUTOFF)
    """The most runs of a sweep that execute at the same time. Unset: as many as the CPUs and GPUs allow."""
    checkpoint_seconds: float | None = Field(None, ge=0)
    """The time between checkpoints. Unset: 60 on a shipped simulator, and 0 on yours. Each gate brings one too."""
    max_retries: int = Field(3, ge=0, le=MAX_CUTOFF)
    """How often a trial that was killed, or lost its node, starts again from one and the same checkpoint."""

    @field_validator("num_learners")
    @classmethod
    def _at_most_one(cls, count: int) -> int:
        refuse_several_learners(count)
        return count

    @field_validator("num_cpus_for_main_process", "num_cpus_per_env_runner", "num_cpus_per_learner")
    @classmethod
    def _as_ray_counts(cls, cpus: float) -> float:
        if cpus < 0.01 or (cpus > 1 and not cpus.is_integer()):
            raise InputError("Ray takes a share from 0.01 to 1, or a whole number")
        return cpus

    def bundles(self) -> list[dict[str, float]]:
        """One for each process of a trial, in RLlib's order: the main one, both pools, then the learner."""
        gpu = {"GPU": self.num_gpus_per_learner} if self.num_gpus_per_learner else {}
        main = {"CPU": self.num_cpus_for_main_process}
        workers = [{"CPU": self.num_cpus_per_env_runner}] * (self.num_env_runners + self.evaluation_num_env_runners)
        return (
            [main, *workers, {"CPU": self.num_cpus_per_learner} | gpu] if self.num_learners else [main | gpu, *workers]
        )


def refuse_several_learners(count: int) -> None:
    if count > 1:
        raise InputError(
            f"num_learners={count} is not supported, since one learner holds the replay buffers and the mismatch "
            "estimator. Use 0 (in the trial's process) or 1 (remote), and run more trials at a time."
        )
