"""Writes the folder that later releases must still open: python -m tests.batch.write_golden

Each format version has a folder of its own. That of a released version is never written again.
"""

import contextlib
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.batch import cart
from twbr_rllib.batch.ledger import FORMAT_VERSION
from twbr_rllib.cli.main import build_app

GOLDEN_V1, GOLDEN = (Path(__file__).parent / name for name in ("golden", f"golden_v{FORMAT_VERSION}"))


def batch(*arguments):
    build_app()(["batch", *map(str, arguments)], standalone_mode=False)


def main():
    """A round of the prior, a pass, a pass that was withdrawn, and an open round with three of its episodes."""
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        cart.write_old_data(Path())
        batch("init", "cart.yaml", "--out", "rig", "--episodes", 8, "replay.pool_rows=32")
        for number, episodes in enumerate([8, 8, 8, 3], 1):
            batch("propose", "rig")
            plan = cart.read_plan(f"rig/rounds/{number}")[:episodes]
            batch("record", "rig", cart.write(f"day{number}.csv", map(cart.play, plan)))
        batch("amend", "rig", 3, "--reason", "a loose sensor")
        shutil.rmtree(GOLDEN, ignore_errors=True)
        shutil.copytree("rig/state", GOLDEN / "state")
        (GOLDEN / "batch.json").write_text(Path("rig/batch.json").read_text().replace(f"{Path.cwd()}/", ""))


if __name__ == "__main__":
    main()
