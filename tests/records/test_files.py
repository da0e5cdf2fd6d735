import errno
import subprocess
import sys

import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import FormatError, build_once, check_format_version, write_atomically

ASKER = """
import os, sys, time
from pathlib import Path
from twbr_rllib.records.files import build_once

def build(draft):
    time.sleep(0.3)
    (draft / "builder").write_text(str(os.getpid()))
    print("built")

print("ready", flush=True)
sys.stdin.read()
print((build_once(Path(sys.argv[1]), build) / "builder").read_text())
"""


def write_then_fail(path):
    path.write_text("half")
    raise RuntimeError


def test_a_file_changes_only_once_its_draft_is_whole(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")

    def fill(file):
        file.write(b"new")
        file.flush()
        assert path.read_text() == "old"

    write_atomically(path, fill)
    assert path.read_text() == "new"


@pytest.mark.parametrize("filesystem", [None, SubTreeFileSystem("/", LocalFileSystem())])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path, filesystem):
    def fill_the_disk(file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "")

    write_atomically(tmp_path / "file", b"old", filesystem)
    with pytest.raises(InputError, match="the disk is full"):
        write_atomically(tmp_path / "file", fill_the_disk, filesystem)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_only_a_later_format_is_refused_and_the_message_names_both_versions():
    for version in (1, 2):
        check_format_version("a.json", version, 2)
    with pytest.raises(FormatError, match=r"a\.json has format version 3, .* up to 2\. Upgrade"):
        check_format_version("a.json", 3, 2)


def test_a_failed_build_leaves_nothing_that_the_next_one_would_trust(tmp_path):
    entry = tmp_path / "cache" / "entry"
    with pytest.raises(RuntimeError):
        build_once(entry, lambda draft: write_then_fail(draft / "first"))
    build_once(entry, lambda draft: (draft / "second").touch())
    assert [file.name for file in entry.iterdir()] == ["second"]


def test_of_processes_that_ask_at_once_one_builds_and_all_get_its_result(tmp_path):
    command = [sys.executable, "-c", ASKER, tmp_path / "cache" / "entry"]
    askers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [asker.stdout.readline() for asker in askers] == ["ready\n"] * 3
    for asker in askers:
        asker.stdin.close()
    printed = {}
    for asker in askers:
        with asker:
            printed[asker.pid] = asker.stdout.read().split()
    [builder] = [pid for pid, words in printed.items() if "built" in words]
    assert [words[-1] for words in printed.values()] == [str(builder)] * 3


def test_a_build_that_another_node_finished_first_gives_way_to_it(tmp_path):
    entry = tmp_path / "entry"

    def build_while_another_node_does(draft):
        (draft / "file").write_text("ours")
        entry.mkdir()
        (entry / "file").write_text("theirs")

    assert (build_once(entry, build_while_another_node_does) / "file").read_text() == "theirs"
    assert not list(tmp_path.glob(".draft*"))
