"""An environment, a policy or a learner that fails in the middle of a run."""

import signal
import sys
import time
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest

from tests.loop.fakes import FakeLearner, FakeTarget, start
from tests.loop.golden import runs
from twbr_rllib.checkpoints.file import dump_checkpoint, load_checkpoint
from twbr_rllib.envs.factory import make_env
from twbr_rllib.errors import InputError
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.policies.modes import with_noise_scaled
from twbr_rllib.records.episodes import EpisodeError, Purpose, episode_seed

SETTINGS = runs.settings_of(runs.DEEP)


def burn(result):
    raise OSError("the motor burned out")


def hang(result):
    while True:
        try:
            time.sleep(1000)
        except Exception:  # as a driver that retries would
            continue


def with_nan(position):
    return lambda result: tuple(np.nan * part if index == position else part for index, part in enumerate(result))


class Faulty(gymnasium.Wrapper):
    """Fails once, at one step of one episode, so a second try would succeed."""

    def __init__(self, seed=None, step=None, fault=None):
        super().__init__(make_env(SETTINGS))
        self.faults, self.actions, self.options = {(seed, step): fault}, [], []

    def reset(self, *, seed, options=None):
        self.place = seed, 0
        self.options.append(options)
        return self.faults.pop(self.place, tuple)(self.env.reset(seed=seed))

    def step(self, action):
        self.place = self.place[0], self.place[1] + 1
        self.actions.append(action)
        return self.faults.pop(self.place, tuple)(self.env.step(action))


def run_on(env, cache_dir, timeout=0):
    learner = build_learner(SETTINGS, cache_dir)
    return Run(SETTINGS, 5, learner, LocalEpisodes(env, timeout)), learner


def finish(run):
    while not run.done:
        run.step()


@pytest.mark.parametrize(
    ("purpose", "step", "fault", "cause", "way_out"),
    [
        ("gate", 3, burn, "environment raised OSError", r"test_failures.py, line \d+\): the motor burned out. Mend"),
        ("gate", 0, with_nan(0), "environment gave a NaN or infinite observation", "division by zero"),
        ("gate", 5, with_nan(1), "environment gave a NaN or infinite reward", "division by zero"),
        ("gate", 2, hang, "environment gave no answer for 1 s", "set TWBR_STEP_TIMEOUT"),
        ("trial", 1, lambda result: (*result[:4], {"cost": np.inf}), "infinite cost", "division by zero"),
        ("trial", 4, with_nan(0), "infinite observation", "division by zero"),
        ("prior", 0, burn, "environment raised OSError", "Mend the environment"),
        ("trial", 2, lambda result: sys.exit(0), "environment raised SystemExit", "Mend the environment"),
        ("audit", 2, lambda result: (np.zeros(3), *result[1:]), r"`step` gave \(3,\)", "`observation_space`"),
    ],
)
def test_a_failed_episode_ends_the_run_and_is_never_tried_again(purpose, step, fault, cause, way_out, cache_dir):
    seed = episode_seed(0, Purpose(purpose), 1)
    run, learner = run_on(Faulty(seed, step, fault), cache_dir, timeout=1 if fault is hang else 0)
    message = (
        f"{cause} at {f'step {step}' if step else 'the reset'} of the {purpose} episode with seed {seed}.*{way_out}"
    )
    with pytest.raises(EpisodeError, match=message):
        finish(run)
    with pytest.raises(InputError, match=f"neither go on.*{message}"):
        finish(run)
    assert not run.history.gates
    assert run.deployed.hash in {prior.hash for prior in learner.priors().values()}
    assert seed not in {row.seed for row in run.history.episodes}
    assert learner.get_state()["replay"]["rows"].isfinite().all()


def test_an_interrupted_gate_goes_on_only_from_a_checkpoint_and_with_the_same_episodes(cache_dir):
    def press_ctrl_c(result):
        raise KeyboardInterrupt

    run, learner = run_on(Faulty(episode_seed(0, Purpose.GATE, 1), 2, press_ctrl_c), cache_dir)
    saved = dump_checkpoint(run, learner)
    with pytest.raises(KeyboardInterrupt):
        finish(run)
    for call in (run.step, lambda: dump_checkpoint(run, learner)):
        with pytest.raises(InputError, match=r"neither go on nor be saved.*KeyboardInterrupt"):
            call()
    load_checkpoint(saved, run, learner)
    finish(run)
    finish(undisturbed := run_on(Faulty(), cache_dir)[0])
    assert (run.history.episodes, run.history.gates) == (undisturbed.history.episodes, undisturbed.history.gates)


def test_a_worker_that_is_told_to_end_does_not_blame_the_environment(cache_dir):
    def as_ray_does(number, frame):
        sys.exit(1)

    env = Faulty(episode_seed(0, Purpose.PRIOR, 0), 1, lambda result: signal.raise_signal(signal.SIGTERM))
    run, earlier = run_on(env, cache_dir)[0], signal.signal(signal.SIGTERM, as_ray_does)
    try:
        with pytest.raises(SystemExit):
            run.step()
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_a_run_whose_last_audit_fails_is_not_done():
    class Late(FakeTarget):
        def play(self, policy, purpose, seeds, max_steps, steps):
            if steps == 2000:
                raise EpisodeError("The battery is empty.")
            return super().play(policy, purpose, seeds, max_steps, steps)

    run = start(target=Late(), budget=2000, audit={"end_episodes": 5})
    with pytest.raises(EpisodeError, match="battery"):
        finish(run)
    assert (run.steps, run.done) == (2000, False)


@pytest.mark.parametrize("method", ["twbr", "naive"])
def test_a_learner_that_diverges_ends_the_run_and_is_never_played(method, cache_dir):
    values = runs.DEEP | {
        "method": method,
        "learner.reward_scale": 1e30,
        "pretrain": runs.DEEP["pretrain"] | {"offline_updates": 0},
    }
    run, learner = runs.start(values, cache_dir)
    run.step()
    unlearned = with_noise_scaled(learner.candidate(), 0.25).hash, learner.candidate().hash
    with pytest.raises(FloatingPointError, match=r"diverged.*Lower learner\.reward_scale"):
        finish(run)
    with pytest.raises(InputError, match=r"neither go on.*diverged"):
        finish(run)
    played = {run.deployed.hash, *(row.policy_hash for row in run.history.episodes)}
    assert played <= {*unlearned, *(prior.hash for prior in learner.priors().values())}


@dataclass(frozen=True)
class Diverged:
    hash: str = "diverged"

    def start_episode(self, rng):
        actions = iter([0.0, np.nan])
        return lambda observation: np.float32([next(actions)])


def test_a_candidates_nan_never_reaches_the_system(cache_dir, monkeypatch):
    env = Faulty()
    run, learner = run_on(env, cache_dir)
    run.step()
    run.step()
    monkeypatch.setattr(learner, "candidate", Diverged)
    monkeypatch.setattr(learner, "predicted_gains", lambda over: [1.0])
    place = r"step 2 of the trial episode with seed \d+"
    with pytest.raises(EpisodeError, match=f"The policy gave a NaN or infinite action at {place}.*Check the policy"):
        finish(run)
    assert np.isfinite(env.actions).all()
    assert run.deployed.hash != "diverged"


def test_no_source_gets_a_bad_row_to_the_learner():
    class Careless(FakeTarget):
        def episode(self, *request):
            episode = super().episode(*request)
            episode.transitions.observations[6] = np.inf
            return episode

    learner = FakeLearner()
    with pytest.raises(EpisodeError, match=r"at step 7 of the prior episode with seed \d+ is not a finite number"):
        start(learner, Careless()).step()
    assert learner.rows == 0


@pytest.mark.parametrize("drifts", [True, False])
def test_only_an_environment_that_drifts_is_told_the_budget_spent(drifts, cache_dir):
    env = Faulty()
    if drifts:
        env.unwrapped.twbr_drifts = True
    run, _ = run_on(env, cache_dir)
    run.step()
    run.step()
    told = {row.purpose: options for row, options in zip(run.history.episodes, env.options, strict=True)}
    last_trial = [row.steps for row in run.history.episodes if row.purpose == "trial"][-1]
    assert env.options[0] == ({"twbr_steps": 0} if drifts else None)
    assert told["trial"] == ({"twbr_steps": last_trial - 5} if drifts else None)
