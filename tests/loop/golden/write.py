"""Writes the golden files of the present format version: python -m tests.loop.golden.write [--unreleased]"""

import json
import sys
import tempfile
from pathlib import Path

from tests.loop.golden.listing import listing
from tests.loop.golden.runs import FOLDER, RUNS, facts, halfway
from twbr_rllib import TWBRConfig
from twbr_rllib.algorithm.saving import SavedAlgorithm, describe_config, write_folder
from twbr_rllib.checkpoints.file import dump_checkpoint
from twbr_rllib.checkpoints.stored import FORMAT_VERSION
from twbr_rllib.settings.resolve import resolve_run


def write(folder, cache_dir):
    examples = {name: halfway(values, cache_dir) for name, values in RUNS.items()}
    for name, (run, learner) in examples.items():
        config = TWBRConfig().update_from_dict(RUNS[name])
        config.working_dir = "."
        relative = {key: getattr(resolve_run(RUNS[name]), key) for key in ("data", "priors", "code")}
        described = describe_config(config, run.settings.model_copy(update=relative))
        saved = SavedAlgorithm(described, dump_checkpoint(run, learner), 0, len(run.history.progress))
        write_folder(folder / name, None, saved)
        write_json(folder / name / "facts.json", facts(run, learner))
    write_json(folder / "listing.json", listing(examples))


def write_json(path, mapping):
    """An entry a line, for a readable diff."""
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items())
    path.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    target = FOLDER / f"v{FORMAT_VERSION}"
    if target.exists() and sys.argv[1:] != ["--unreleased"]:
        sys.exit(f"{target} exists. Add a migration first, or pass --unreleased if no release has written this format.")
    with tempfile.TemporaryDirectory() as cache:
        write(target, Path(cache))
    print(f"Wrote {target}")
