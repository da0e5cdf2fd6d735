"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on the PATH."""

import json
import shutil
import socket
from contextlib import ExitStack, contextmanager

import pytest

from tests.faults.servers import serving

_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@contextmanager
def s3_server(folder, key, secret):
    """Yields the options of an S3 URI that lead to it."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is absent; conda-forge has it as seaweedfs")
    folder.mkdir()
    user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in _PORTS}
    options = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "s3": "true",
        "s3.config": "users.json",
        "s3.port.iceberg": 0,
    }

    def is_ready():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    with serving(["weed", "server", *(f"-{name}={value}" for name, value in options.items())], folder, is_ready):
        yield f"endpoint_override=127.0.0.1:{ports['s3.port']}&scheme=http&region=us-east-1"
