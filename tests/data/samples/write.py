"""Has d3rlpy and RLlib write the files in this folder, from the rows of `tests.data.rows`.

d3rlpy (2.8.1) pins an older Gymnasium, and RLlib (2.61) needs msgpack-numpy and a running Ray. With both at hand:
    python -m tests.data.samples.write
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import d3rlpy
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

from tests.data.rows import EPISODES, flat

FOLDER = Path(__file__).parent


def write_d3rlpy():
    rows = flat()
    columns = (rows[name] for name in ("observations", "actions", "rewards", "terminations", "truncations"))
    with (FOLDER / "d3rlpy.h5").open("w+b") as file:
        d3rlpy.dataset.MDPDataset(*columns).dump(file)


def pieces():
    """Each episode is cut after two steps, as at the end of a sampling call, so its pieces lie apart."""
    first, second = [], []
    for number, episode in enumerate(EPISODES):
        piece = SingleAgentEpisode(id_=f"episode{number}")
        piece.add_env_reset(episode["observations"][0])
        for step, (action, reward) in enumerate(zip(episode["actions"], episode["rewards"], strict=True)):
            if step == 2:
                first.append(piece)
                piece = piece.cut(len_lookback_buffer=1)
            ended = {"terminated": bool(episode["terminations"][step]), "truncated": bool(episode["truncations"][step])}
            piece.add_env_step(episode["observations"][step + 1], action, float(reward), **ended)
        second.append(piece)
    return first + second


def write_rllib(name, **options):
    with TemporaryDirectory() as scratch, patch.object(SingleAgentEnvRunner, "sample", return_value=pieces()):
        config = PPOConfig().environment("Pendulum-v1").offline_data(output=scratch, **options)
        config.output_write_method_kwargs = {"min_rows_per_file": 100}
        OfflineSingleAgentEnvRunner(config=config).sample()
        [written] = Path(scratch).rglob("*.parquet")
        shutil.copy(written, FOLDER / f"rllib-{name}.parquet")


if __name__ == "__main__":
    write_d3rlpy()
    ray.init(num_cpus=1, include_dashboard=False)
    write_rllib("episodes", output_write_episodes=True)
    write_rllib("packed", output_write_episodes=False)
    write_rllib("steps", output_write_episodes=False, output_compress_columns=[])
