"""Which of a store's errors are waited out. These fail if pyarrow changes what it retries, or for how long."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from twbr_rllib.records import storage
from twbr_rllib.records.files import StorageError
from twbr_rllib.records.storage import Location


@pytest.fixture
def store(monkeypatch):
    """It has accepted one write. It answers later ones with `status`, until we pause between two tries."""
    for name, value in {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    state = SimpleNamespace(status=200, pauses=0)

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(state.status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def recover(seconds):
        state.status, state.pauses = 200, state.pauses + 1

    monkeypatch.setattr(storage, "time", SimpleNamespace(monotonic=time.monotonic, sleep=recover))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = f"scheme=http&region=us-east-1&endpoint_override=127.0.0.1:{server.server_port}"
        state.file = Location.of(f"s3://results/file?{options}")
        state.file.write_bytes(b"first")
        yield state
        server.shutdown()


def test_a_store_that_is_unavailable_is_waited_for(store):
    store.status = 503
    store.file.write_bytes(b"second")
    assert store.pauses == 1


def test_a_refusal_is_reported_at_once(store):
    store.status = 403
    with pytest.raises(StorageError, match="AWS credentials"):
        store.file.write_bytes(b"second")
    assert store.pauses == 0


def test_a_new_worker_waits_for_a_store_and_a_mistyped_one_is_refused(store, monkeypatch):
    monkeypatch.setattr(storage, "_has_answered", {})  # a new process
    monkeypatch.setattr(storage, "_SECONDS_OF_A_REFUSAL", -1)  # so that an error which comes at once is an outage
    store.status = 400
    store.file.write_bytes(b"handed over by the driver")
    storage._has_answered.clear()
    store.status = 400
    with pytest.raises(StorageError):
        Location.of(str(store.file)).write_bytes(b"typed")
    assert store.pauses == 1
