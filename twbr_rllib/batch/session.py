"""The run and its learner, taken out of a folder and put back."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from safetensors.torch import load_file

from twbr_rllib.batch import store
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Ledger, Standing, Upload
from twbr_rllib.batch.logs import as_policies_see
from twbr_rllib.batch.run import LoggedEpisode, RoundRun
from twbr_rllib.batch.version1 import round_controller
from twbr_rllib.checkpoints import version1
from twbr_rllib.checkpoints.file import decode_state, encode_state
from twbr_rllib.learning.deep import DeepLearner
from twbr_rllib.mismatch.catalog import build_filter
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.policies.files import StoredPolicy, save_policy
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.history import HistorySystem, with_histories
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import write_run
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.residual.learner import ResidualLearner

NETWORKS, DYNAMICS, RUN = "networks.safetensors", "dynamics.safetensors", "run.twbr"


class Session:
    """It starts as the run did. `resume` brings it up to date."""

    def __init__(self, folder: BatchFolder, ledger: Ledger) -> None:
        use_one_thread()
        store.load_kept_code(folder, ledger)
        self.folder, self.ledger = folder, ledger
        self.policies: Mapping[str, StoredPolicy] = store.kept_policies(folder, ledger)
        self.learner = self.new_learner()
        self.run = RoundRun(ledger.settings, ledger.system.max_episode_steps, self.learner, ledger.usual_episodes)

    @classmethod
    def resume(cls, folder: BatchFolder, ledger: Ledger) -> "Session":
        session = cls(folder, ledger)
        with store.reading(folder.state(RUN)) as path:
            state = decode_state(path.read_bytes(), known=(ledger.settings, *session.policies.values()))
        rebuild = partial(round_controller, usual_episodes=ledger.usual_episodes)
        run = version1.complete(state["run"], state["learner"], rebuild)
        session.learner.set_state(state["learner"])
        session.run.set_state(run)
        return session

    def new_learner(self) -> DeepLearner | ResidualLearner:
        """With the pretrained networks, and no row from the target."""
        settings, plain = self.ledger.settings, self.ledger.system
        system = plain if settings.history == 1 else HistorySystem.of(plain, settings.history)

        def model() -> DynamicsModel:
            return DynamicsModel.restored(system, settings.mismatch, self._tensors(DYNAMICS))

        offline = with_histories(store.load_rows(self.folder, store.OFFLINE), settings.history)
        priors = {name: self.policies[known] for name, known in self.ledger.priors.items()}
        filter = build_filter(settings.replay, settings.mismatch, model, None)
        if settings.residual.enabled:
            return ResidualLearner(settings, system, offline, priors, filter)
        networks = ActorCritic(system, settings.networks)
        networks.load_state_dict(self._tensors(NETWORKS))
        for_rollouts = model() if settings.replay.imagined_mass else None
        return DeepLearner(settings, offline, priors, networks, filter, for_rollouts)

    def episodes(self, upload: Upload, rows: list[Transitions] | None = None) -> dict[int, LoggedEpisode]:
        """By slot. The rows are read from the folder, unless they are given."""
        planned = {slot.number: (slot.seed, request.policy_hash) for _, slot, request in self.ledger.planned()}
        return {
            entry.slot: LoggedEpisode(
                *planned[entry.slot],
                as_policies_see(own, self.ledger.settings.history),
                cost=entry.cost,
                failed=entry.failed,
                is_unmarked=entry.is_unmarked,
                aborted=entry.aborted,
                lacks_last=entry.lacks_last,
            )
            for entry, own in zip(upload.entries, rows or store.episodes_of(self.folder, upload), strict=True)
        }

    def standing(self) -> Standing:
        run, summary, account = self.run, self.run.summary(), self.run.controller.account
        return Standing(
            deployed=run.deployed.hash,
            certified=bool(run.controller.certified),
            delta_spent=summary.delta_spent or 0.0,
            episodes_left=run.planner.episodes_left,
            answer=summary.answer,
            conclusion=summary.statement,
            episodes_needed=summary.episodes_needed,
            why_no_candidates=run.controller.why_no_candidates,
            failures=summary.failures or 0,
            candidate_failures=summary.candidate_failures,
            balance=None if account.valuation is None else account.balance - account.owed,
        )

    def save(self, draft: BatchFolder) -> None:
        """The state, the ledger's standing, the four tables and the deployed policy."""
        run, ledger, summary = self.run, self.ledger, self.run.summary()
        draft.state(RUN).write_bytes(encode_state({"run": run.get_state(), "learner": self.learner.get_state()}))
        ledger.standing = self.standing()
        ledger.certificates = [certificate.policy_hash for certificate in run.controller.certificates]
        # Between rounds nothing is running, and the tables are whole.
        status = Status.FINISHED if run.history.progress else Status.RUNNING
        write_run(draft.path, ledger.identity, status, summary, run.history)
        path = Path(ResultsFolder(draft.path).policy(ledger.identity.run_id))
        path.parent.mkdir()
        save_policy(self.policies[run.deployed.hash], path)

    def _tensors(self, name: str) -> dict:
        with store.reading(self.folder.state(name)) as path:
            return load_file(path)
