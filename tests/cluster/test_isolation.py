"""A local sweep talks to nothing outside this machine."""

import shutil
import subprocess
import sys

import pytest

from scripts import trace_connections
from scripts.trace_connections import destinations, is_loopback


def ipv4(host, port):
    return f'{{sa_family=AF_INET, sin_port=htons({port}), sin_addr=inet_addr("{host}")}}'


def ipv6(host, port):
    address = f'inet_pton(AF_INET6, "{host}", &sin6_addr)'
    return f"{{sa_family=AF_INET6, sin6_port=htons({port}), sin6_flowinfo=htonl(0), {address}, sin6_scope_id=0}}"


@pytest.mark.parametrize(
    ("line", "stays_here"),
    [
        (f"7 connect(3, {ipv4('127.0.0.1', 6379)}, 16) = 0", True),
        (f"7 connect(3, {ipv6('::ffff:127.0.0.1', 6379)}, 28 <unfinished ...>", True),
        (f"7 connect(3, {ipv6('::1', 6379)}, 28) = 0", True),
        (f"7 connect(3, {ipv4('192.0.2.1', 80)}, 16) = -1 ENETUNREACH (Network is unreachable)", False),
        (f"7 sendmsg(3, {{msg_name={ipv6('2001:db8::1', 443)}, msg_namelen=28}}, 0) = 4", False),
        (f'7 sendto(3, "name"..., 30, 0, {ipv4("127.0.0.53", 53)}, 16) = 30', False),
    ],
)
def test_a_line_of_a_trace_is_judged_by_its_address(line, stays_here):
    assert [is_loopback(destination) for destination in destinations([line])] == [stays_here]


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_shortened_demo_reaches_only_loopback(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    shorter = ["seeds=1", "method=twbr", "shift.level=1", "budget=3000", "data.rows=2000", "audit.episodes=2"]
    shorter += ["pretrain={cloning_updates: 50, offline_updates: 50}", "mismatch.pretrain_updates=50"]
    demo = [sys.executable, "-m", "twbr_rllib.cli", "demo", *shorter, "--out", tmp_path]
    done = subprocess.run([sys.executable, trace_connections.__file__, *demo], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "calls to 127.0.0.1" in done.stdout
    assert {"report.html", "mlflow.db"} <= {file.name for file in tmp_path.iterdir()}
