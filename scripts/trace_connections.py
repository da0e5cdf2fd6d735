"""Every address that a command and its processes connect or send to:  python scripts/trace_connections.py twbr demo

It needs strace, and also sees an attempt that fails. Exits with status 1 if any address is not loopback, if a name is
looked up, or if the command fails.
"""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

_STRACE = ["strace", "--follow-forks", "--seccomp-bpf", "-qq", "--signal=none", "--string-limit=4"]
_CALLS = "--trace=connect,sendto,sendmsg,sendmmsg"
_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\), [^"]*"([^"]+)"')
_NAME_SERVICE = "53"


def destinations(trace: Iterable[str]) -> Counter[str]:
    """Calls by their address. A name server on loopback would pass the question on, so it stands apart."""
    found = (match.groups() for line in trace for match in _ADDRESS.finditer(line))
    return Counter(f"DNS at {host}" if port == _NAME_SERVICE else host.removeprefix("::ffff:") for port, host in found)


def is_loopback(destination: str) -> bool:
    return not destination.startswith("DNS") and ip_address(destination).is_loopback


def main(command: list[str]) -> int:
    with TemporaryDirectory() as scratch:
        trace = Path(scratch, "trace")
        status = subprocess.run([*_STRACE, _CALLS, f"--output={trace}", *command]).returncode
        with trace.open() as lines:
            calls = destinations(lines)
    for destination, count in calls.most_common():
        print(f"{count:7,} calls to {destination}{'' if is_loopback(destination) else ', which is NOT loopback'}")
    print(f"The command's exit status was {status}.")
    return int(status != 0 or not all(map(is_loopback, calls)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
