"""Faults with the results on a real S3 server, which has no rename and no lock of its own."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from pyarrow.fs import FileSystem

from tests.cluster.seaweed import s3_server
from tests.faults.servers import failing_proxy, relaying
from tests.faults.study import AFTER_FIRST_GATE, LAST_GATE
from twbr_rllib.records import storage
from twbr_rllib.records.files import StorageError
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.storage import Location
from twbr_rllib.sweep.locks import driving

pytestmark = pytest.mark.faults


@pytest.fixture
def out(tmp_path, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with s3_server(tmp_path / "s3", "key", "secret") as options:
        FileSystem.from_uri(f"s3://results?allow_bucket_creation=true&{options}")[0].create_dir("results")
        yield Location.of(f"s3://results/study?{options}")


def test_a_run_on_s3_outlasts_a_stop_a_kill_a_damaged_checkpoint_and_a_changed_setting(study, out, twbr):
    def run(*arguments):
        return twbr("run", study.file, *arguments, "--out", out)

    study.order("SIGTERM", 0, AFTER_FIRST_GATE)
    assert run()[0] == 143
    study.order("vanish", 0, LAST_GATE)
    with pytest.raises(BaseException, match="vanished"):
        run()

    folder = ResultsFolder(out)
    with driving(folder, b"[]") as other:
        other.try_lock(*folder.runs())
        assert "Another command is running this cell" in run()[2]

    latest = folder.checkpoints.glob("*.checkpoint")[-1]
    latest.write_bytes(latest.read_bytes()[:5000])
    assert "`budget`" in run("budget=400")[2]
    status, _, err = run()
    assert (status, "was damaged" in err, study.times_started(0)) == (0, True, 2)  # the other budget started too
    study.assert_undisturbed(out, [0])
    assert [row["budget"] for row in folder.superseded.runs().values()] == [400]


def test_an_outage_is_waited_out_and_a_long_one_is_named(out, monkeypatch):
    port, is_down = re.search(r"127.0.0.1:(\d+)", str(out))[1], threading.Event()
    with relaying(int(port), is_down) as other_port:
        file = Location.of(str(out).replace(port, str(other_port))) / "file"
        file.write_bytes(b"before")
        is_down.set()
        with monkeypatch.context() as patch:
            patch.setattr(storage, "SECONDS_OF_OUTAGE", 0)
            with pytest.raises(StorageError, match="run the command again"):
                file.write_bytes(b"lost")
        ending_it = SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: is_down.clear())
        monkeypatch.setattr(storage, "time", ending_it)  # only once pyarrow's own retries are used up
        file.write_bytes(b"after")
        assert (file.read_bytes(), is_down.is_set()) == (b"after", False)


def test_every_transient_status_is_waited_out_on_every_kind_of_request(out):
    port = re.search(r"127.0.0.1:(\d+)", str(out))[1]

    def errors_left(method, status):
        errors = []
        with failing_proxy(int(port), lambda asked: errors.pop() if errors and asked == method else None) as proxy:
            file = Location.of(str(out).replace(port, str(proxy))) / f"{method}-{status}"
            file.write_bytes(b"before")
            errors += [status] * 40  # pyarrow alone gives up after 9
            file.write_bytes(b"after")
            assert file.read_bytes() == b"after"
            file.unlink()
            assert not file.exists()
        return errors

    cases = [(method, status) for method in ("HEAD", "GET", "PUT", "DELETE") for status in (429, 500, 502, 503, 504)]
    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(errors_left, *zip(*cases, strict=True))) == [[]] * len(cases)
