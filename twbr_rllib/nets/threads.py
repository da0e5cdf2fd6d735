"""One thread for each run: at these network sizes a second core does more as a second run."""

import torch
from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    """It also keeps sums in one order, so that a result does not depend on the number of cores."""
    torch.set_num_threads(1)
    threadpool_limits(1)
