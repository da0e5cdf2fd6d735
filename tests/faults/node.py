"""`ray start`, without the dashboard, the autoscaler and the other parts that a sweep does not use."""

from unittest.mock import DEFAULT, patch

from ray._private.node import Node
from ray.scripts.scripts import main

from twbr_rllib.sweep.ray_patches import daemons_tied_to_driver

UNUSED = ("start_api_server", "start_monitor", "start_ray_client_server", "start_log_monitor")

if __name__ == "__main__":
    with daemons_tied_to_driver(), patch.multiple(Node, **dict.fromkeys(UNUSED, DEFAULT)):
        main()
