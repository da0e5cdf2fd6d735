"""A program that a Ray node starts. When the node ends, however it does, this kills what else the node has started."""

import os
import select
import sys
from contextlib import suppress

import psutil

SECONDS_BETWEEN_LOOKS = 2.0


def main() -> None:
    """The node holds the other end of standard input, and never writes to it."""
    node = psutil.Process(os.getppid())
    family: list[psutil.Process] = []
    while not select.select([sys.stdin], [], [], SECONDS_BETWEEN_LOOKS)[0]:
        with suppress(psutil.Error):
            family = node.children(recursive=True) or family
    for process in set(family) - {psutil.Process()}:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    main()
