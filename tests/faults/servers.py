"""Real servers on loopback, each in a process group of its own."""

import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.study import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, folder, is_ready, variables=None):
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | (variables or {}), stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_until(lambda: server.poll() is not None or is_ready())
        assert server.poll() is None, (folder / "server.log").read_text()
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def mlflow_server(folder, port):
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        "sqlite:///server.db",
    ]
    return serving(
        [sys.executable, "-m", "mlflow", "server", *options],
        folder,
        lambda: "Application startup complete" in (folder / "server.log").read_text(),
        {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    )


@contextmanager
def ray_node(host, options, variables):
    """With one CPU. Ray would replace 127.0.0.1 by the machine's outside address, so `host` is another on loopback."""
    options = [*options, f"--node-ip-address={host}", "--num-cpus=1", f"--object-store-memory={2**27}"]
    options += [f"--{name}-port=0" for name in ("min-worker", "max-worker", "dashboard-agent-listen")]
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:  # Ray's sockets need a short path
        command = [sys.executable, "-P", Path(__file__).with_name("node.py"), "start", "--block", *options]
        log = Path(scratch, "server.log")
        with serving(
            [*command, "--temp-dir", scratch], log.parent, lambda: "Ray runtime started" in log.read_text(), variables
        ) as node:
            yield node


@contextmanager
def relaying(port, is_down):
    """Yields another port that leads to this one, and drops every connection while the event `is_down` is set."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                other = {self.request: server, server: self.request}
                while (data := (end := select.select(other, [], [])[0][0]).recv(2**16)) and not is_down.is_set():
                    other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay.server_address[1]
        relay.shutdown()


@contextmanager
def failing_proxy(port, status_for):
    """Yields a port that leads to this HTTP server, except where `status_for(method)` gives an error to answer with."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # which answers `Expect: 100-continue`

        def read_body(self):
            """As it was sent: pyarrow uploads in chunks."""
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body, size = b"", None
            while size != 0:
                size = int(line := self.rfile.readline(), 16)
                body += line + self.rfile.read(size + 2)
            return body

        def forward(self):
            body = self.read_body()
            status, headers, answer = status_for(self.command), [("Content-Length", "0")], b""
            if status is None:
                with closing(HTTPConnection("127.0.0.1", port)) as server:
                    server.request(self.command, self.path, body, dict(self.headers))
                    reply = server.getresponse()
                    status, headers, answer = reply.status, reply.getheaders(), reply.read()
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer)

        do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = forward  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy.server_port
        proxy.shutdown()
