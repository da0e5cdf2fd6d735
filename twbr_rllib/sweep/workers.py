"""What each of Ray's worker processes does first. They all import this module, so it imports nothing heavy."""

import logging
import signal
import sys
from typing import Any

SETUP = {"worker_process_setup_hook": f"{__name__}.set_up"}  # a part of a `runtime_env`


def set_up() -> None:
    # A worker inherits its daemon's blocked SIGTERM, and would pass that on to a simulator that it starts.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    logging.getLogger("ray.tune.trainable.trainable").setLevel(logging.WARNING)  # it advises what we do already
    show = sys.unraisablehook

    def show_unless_exiting(error: Any) -> None:
        """Ray sends SIGTERM also to a worker that is leaving, and its SystemExit then lands in some finaliser."""
        if error.exc_type is not SystemExit:
            show(error)

    sys.unraisablehook = show_unless_exiting
