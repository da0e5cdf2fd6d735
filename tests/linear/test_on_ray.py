import pytest

from twbr_rllib import TWBR, TWBRConfig
from twbr_rllib.envs.factory import make_env
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.sweep.cluster import local_ray

VALUES = {"env": "twbr/LeakingChain-v0", "method": "twbr_linear", "budget": 3000, "data": {"rows": 500}}


@pytest.mark.ray
def test_rllib_restores_a_linear_run_and_ends_it_as_a_plain_loop_does(tmp_path, cache_dir, monkeypatch):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path / "logs"))
    config = (
        TWBRConfig().update_from_dict(VALUES).training(shift={"kind": "leak", "level": 0.2}, collect={"steps": 300})
    )
    settings = config.settings()
    learner = build_learner(settings, cache_dir)
    plain = Run(settings, 60, learner, LocalEpisodes(make_env(settings)))
    while not plain.done:
        plain.step()
    with local_ray({"CPU": 1, "GPU": 0}):
        first = config.debugging(log_sys_usage=False).build_algo()
        for _ in range(3):
            first.train()
        restored = TWBR.from_checkpoint(first.save_to_path(tmp_path / "checkpoint"))
        while not restored.train()["done"]:
            pass
        at_the_save, at_the_end = (algorithm._learner.candidate().hash for algorithm in (first, restored))
    assert at_the_save != at_the_end == learner.candidate().hash
    assert (restored.run.history.episodes, restored.run.history.gates) == (plain.history.episodes, plain.history.gates)
    assert restored.deployed_policy.hash == plain.deployed.hash
