"""A user's system that notes where each of its episodes was played, and crawls while a file says so."""

import time
from pathlib import Path

import gymnasium
import ledge
import ray


class Witness(gymnasium.Wrapper):
    def __init__(self, env, notes):
        super().__init__(env)
        self.notes = Path(notes)

    def reset(self, *, seed=None, options=None):
        if ray.is_initialized() and (context := ray.get_runtime_context()).get_actor_id():
            with (self.notes / "episodes.csv").open("a") as file:
                print(seed, context.get_node_id(), context.get_actor_id(), sep=",", file=file)
        if (self.notes / "crawl").exists():
            time.sleep(1)
        return super().reset(seed=seed, options=options)


def make(notes):
    return Witness(ledge.make(), notes)
