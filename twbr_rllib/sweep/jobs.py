"""Sweeps as jobs on a Ray cluster, which go on when this machine is switched off."""

import asyncio
import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import aiohttp
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from twbr_rllib.errors import InputError
from twbr_rllib.records.storage import Location
from twbr_rllib.sweep.environment import environment
from twbr_rllib.sweep.job_archive import archive_file, pack
from twbr_rllib.sweep.nodes import SUBMITTED_RUNS, runs_key
from twbr_rllib.sweep.preflight import CheckedSweep

FAILED, INTERRUPTED = 1, 130
SECONDS_TO_STOP = 120  # Ray's own 3 s would cut the checkpoints short

_DASHBOARD = re.compile(r"(?P<scheme>https?)(?P<rest>://[^@?#\s]+)(#\S*)?", re.IGNORECASE)  # a browser adds #/overview
_ARCHIVE_KEY = "twbr.parcel"  # in the metadata that a cluster keeps: under another key, earlier jobs could not resume
_ENDED = ("succeeded", "failed", "stopped")


@dataclass(frozen=True)
class Job:
    id: str
    sweep: str
    status: str
    started: str
    folder: str

    @classmethod
    def of(cls, details: JobDetails) -> Self:
        started = datetime.fromtimestamp(details.start_time / 1000).isoformat(" ", "seconds")
        sweep, folder = details.metadata["twbr.sweep"], details.metadata["twbr.folder"]
        return cls(details.submission_id, sweep, details.status.lower(), started, folder)


class Jobs:
    """The sweeps that were submitted to one cluster."""

    def __init__(self, address: str) -> None:
        if not (url := _DASHBOARD.fullmatch(address.strip())):
            raise InputError(
                "Give --address as the URL of Ray's dashboard, such as http://head:8265, with no password."
            )
        self._address = url["scheme"].lower() + url["rest"].rstrip("/")
        for module in ("dashboard_sdk", "job.sdk"):
            logging.getLogger(f"ray.dashboard.modules.{module}").setLevel(logging.WARNING)
        # Ray would prefer these variables to the address that it is given.
        with self._explaining(), environment({"RAY_ADDRESS": "", "RAY_API_SERVER_ADDRESS": ""}):
            self._client = JobSubmissionClient(self._address)

    def submit(self, checked: CheckedSweep, overrides: Sequence[str], options: Sequence[str], out: str | None) -> Job:
        """`options` are the flags of `twbr sweep` that the job takes as they are."""
        folder = str(Location.of(out or Path("results", checked.sweep.name)).absolute())
        archive = pack(checked, overrides)
        command = ["exec", "twbr", "sweep", *archive.arguments, *options, "--out", folder, "--address", "auto"]
        variables = {"RAY_JOB_STOP_WAIT_TIME_S": str(SECONDS_TO_STOP), SUBMITTED_RUNS: runs_key(checked)}
        metadata = {"twbr.sweep": checked.sweep.name, "twbr.folder": folder, _ARCHIVE_KEY: archive.file.name}
        return self._start(shlex.join(command), variables | _tracking_variables(), metadata)

    def resume(self, job_id: str) -> Job:
        """A new job, with the files as they were when that one was submitted."""
        earlier = self._details(job_id)
        if Job.of(earlier).status not in _ENDED:
            raise InputError(f"Job {job_id} has not ended. Watch it with `twbr job follow`, or stop it first.")
        if not archive_file(earlier.metadata[_ARCHIVE_KEY]).exists():
            raise InputError(
                f"The files of job {job_id} are not in this machine's cache. Run the `twbr sweep` command that "
                "submitted it again, which resumes it too."
            )
        return self._start(earlier.entrypoint, earlier.runtime_env["env_vars"], earlier.metadata)

    def get(self, job_id: str) -> Job:
        return Job.of(self._details(job_id))

    def all(self) -> list[Job]:
        """Oldest first."""
        return [Job.of(details) for details in self._sweeps()]

    def see_off(self, job: Job, *, follow: bool) -> int:
        """Gives the exit status."""
        print(f"Submitted {job.sweep} as job {job.id}. Its results go to {job.folder}.", file=sys.stderr)
        print("Ctrl-C leaves it running." if follow else self.hint("follow", job.id), file=sys.stderr)
        return self.follow(job.id) if follow else 0

    def follow(self, job_id: str) -> int:
        """Copies the job's output to standard error until it ends, and gives its exit status."""
        self._details(job_id)
        try:
            with self._explaining(f" Job {job_id} does not depend on this machine. {self.hint('follow', job_id)}"):
                asyncio.run(self._copy_output(job_id))
        except KeyboardInterrupt:
            print(f"\nThe job goes on. {self.hint('stop', job_id)}", file=sys.stderr)
            return INTERRUPTED
        details = self._details(job_id)
        status = Job.of(details).status
        if status == "failed" and not details.driver_exit_code:  # it died with its node, or never started
            print(details.message, file=sys.stderr)
        print(f"Job {job_id} {status}.", "" if status == "succeeded" else self.hint("resume", job_id), file=sys.stderr)
        return {"succeeded": 0, "stopped": INTERRUPTED}.get(status, max(FAILED, details.driver_exit_code or 0))

    def stop(self, job_id: str) -> Job:
        """Returns when its trials have written their checkpoints."""
        self._details(job_id)
        with self._explaining():
            self._client.stop_job(job_id)
            asyncio.run(self._wait(job_id))
        return self.get(job_id)

    def hint(self, command: str, job_id: str) -> str:
        return f"To {command} it: twbr job {command} {job_id} --address {self._address}"

    def _start(self, command: str, variables: dict[str, str], metadata: dict[str, str]) -> Job:
        runtime = {"working_dir": str(archive_file(metadata[_ARCHIVE_KEY])), "env_vars": variables}
        with self._explaining():
            job_id = self._client.submit_job(entrypoint=command, runtime_env=runtime, metadata=metadata)
        return self.get(job_id)

    def _sweeps(self) -> list[JobDetails]:
        with self._explaining():
            found = [one for one in self._client.list_jobs() if one.submission_id]
        return sorted((one for one in found if "twbr.sweep" in (one.metadata or {})), key=lambda one: one.start_time)

    def _details(self, job_id: str) -> JobDetails:
        for details in self._sweeps():
            if details.submission_id == job_id:
                return details
        raise InputError(
            f"{self._address} has no sweep with the job id {job_id}. `twbr job list` shows them. A head that was "
            "restarted forgets its jobs; the same `twbr sweep` command then resumes the sweep."
        )

    async def _copy_output(self, job_id: str) -> None:
        async for text in self._client.tail_job_logs(job_id):
            print(text, end="", file=sys.stderr, flush=True)
        await self._wait(job_id)

    async def _wait(self, job_id: str) -> None:
        while not self._client.get_job_status(job_id).is_terminal():
            await asyncio.sleep(0.5)

    @contextmanager
    def _explaining(self, way_out: str = " Check the address, and the tunnel if there is one.") -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise InputError(
                f"This machine has no token that {self._address} accepts. Copy what `ray get-auth-token` prints on "
                "the head node into a file here, and name that file in RAY_AUTH_TOKEN_PATH."
            ) from error
        except (OSError, RuntimeError, aiohttp.ClientError) as error:
            raise InputError(f"Ray's job server at {self._address} did not answer ({error}).{way_out}") from error


def _tracking_variables() -> dict[str, str]:
    """Anyone who can list the jobs can read their variables, so no credential goes along."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if urlsplit(uri).scheme in ("http", "https") and not {"@", "?"} & set(uri):
        return {"MLFLOW_TRACKING_URI": uri}
    if uri:
        print("MLFLOW_TRACKING_URI is no plain server URL, so the job uses the cluster's own.", file=sys.stderr)
    return {}
