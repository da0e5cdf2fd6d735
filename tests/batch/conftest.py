import json
import re
import shutil
from pathlib import Path

import pytest

from tests.batch import cart


def calls_certified(*texts):
    return re.findall(r'.{,30}(?<!not )(?<!")(?<!un)certified|"certified": true', " ".join(texts), re.IGNORECASE)


def of(purpose, plan):
    return [line for line in plan if line["purpose"] == purpose]


class Desk:
    """The commands, on the folder `rig` in the current folder."""

    def __init__(self, twbr):
        self.twbr = twbr

    def init(self, *arguments):
        return self.json("batch", "init", "cart.yaml", "--out", "rig", "--episodes", 8, *arguments)

    def json(self, *arguments):
        status, output, errors = self.twbr(*arguments, "--json")
        assert status == 0, errors
        return json.loads(output)

    def do(self, command, *arguments):
        return self.json("batch", command, "rig", *arguments)

    def say(self, command, *arguments):
        status, output, errors = self.twbr("batch", command, "rig", *arguments)
        assert status == 0, errors
        return " ".join(output.split())

    def refusal(self, command, *arguments):
        """Also checks that the refused command changed nothing."""
        before = self.contents()
        status, output, errors = self.twbr("batch", command, "rig", *arguments)
        assert (status, output) == (2, "")
        assert self.contents() == before
        return " ".join(errors.split())

    def contents(self):
        return {path: path.read_bytes() for path in Path("rig").rglob("*") if path.is_file() and path.name != ".lock"}

    def propose(self, *arguments):
        return cart.read_plan(self.do("propose", *arguments)["folder"])

    def round(self, *arguments, digits=".6f", **physics):
        plan = self.propose(*arguments)
        log = cart.write(f"day{plan[0]['folder'].name}.csv", [cart.play(line, **physics) for line in plan], digits)
        return self.do("record", log)


@pytest.fixture
def blank(twbr, tmp_path, monkeypatch):
    """With the old data and the settings, and no folder yet."""
    monkeypatch.chdir(tmp_path)
    cart.write_old_data(tmp_path)
    return Desk(twbr)


@pytest.fixture
def desk(blank, tmp_path_factory):
    """After the first round, which measured the prior with episodes 1 to 8 from day1.csv."""
    template = tmp_path_factory.getbasetemp() / "batch-after-one-round"
    if template.exists():
        shutil.copytree(template, ".", dirs_exist_ok=True)
    else:
        blank.init()
        blank.round()
        shutil.copytree(".", template)
    return blank


@pytest.fixture
def plan(desk):
    """The second round's, a pilot: 10, 12 and 15 are the gate's, and the other five the prior's."""
    return desk.propose()


@pytest.fixture
def full_plan(desk):
    """The third round's, after the pilot has passed: 17, 19, 21 and 23 are trials with noise, the others the gate's."""
    desk.round()
    return desk.propose()
