"""A separate random stream for each part of a learner, so that switching one part off changes no other."""

from typing import Literal, get_args

import numpy as np
import torch

Stream = Literal["updates", "pool", "estimator", "distillation", "diagnostics", "held_out", "weights"]


def stream_seed(run_seed: int, stream: Stream, number: int = 0) -> int:
    # The leading 1000 keeps these apart from the episodes' seeds.
    sequence = np.random.SeedSequence(run_seed, spawn_key=(1000, get_args(Stream).index(stream), number))
    return int(sequence.generate_state(1)[0])


def stream_generator(run_seed: int, stream: Stream, number: int, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(stream_seed(run_seed, stream, number))
