"""Runs commands within a deadline, and puts their outcome in the report."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .report import Report, Verdict

Command = Sequence[str | Path]

# The check's programs are no ranks of a job that it was started in.
JOB_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_", "MASTER_", "OMPI_", "SLURM_", "GLOO_")


class CheckFailedError(Exception):
    pass


class CheckSkippedError(Exception):
    pass


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise CheckFailedError(complaint)


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2]


@dataclass(frozen=True)
class Finished:
    status: int
    output: str
    """Standard output and standard error together."""

    def require_success(self) -> None:
        require(self.status == 0, f"status {self.status}: {last_line(self.output)}")


@dataclass
class Passed:
    detail: str = ""


@dataclass
class Runner:
    report: Report
    variables: dict[str, str] = field(default_factory=dict)
    deadline: float = 0
    last_output: str = ""
    """Also of a command that ran out of time."""
    _check: str = ""

    @contextmanager
    def check(self, name: str, on_failure: Verdict = Verdict.FAILED) -> Iterator[Passed]:
        """Adds a row to the report. A failure ends the block, and the checks after it go on."""
        self._check = name
        passed = Passed()
        try:
            yield passed
        except CheckFailedError as error:
            self.report.add(name, on_failure, str(error))
        except CheckSkippedError as error:
            self.report.add(name, Verdict.SKIPPED, str(error))
        else:
            self.report.add(name, Verdict.PASSED, passed.detail)

    def start(
        self, command: Command, variables: dict[str, str], stdin: int, output: int
    ) -> "subprocess.Popen[bytes]":
        is_in_time = time.monotonic() < self.deadline
        require(is_in_time, "out of time before it could start; raise --minutes")
        inherited = {
            key: os.environ[key] for key in os.environ if not key.startswith(JOB_VARIABLES)
        }
        try:
            return subprocess.Popen(
                command,
                env=inherited | self.variables | variables,
                stdin=stdin,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise CheckFailedError(f"cannot start {command[0]}: {error.strerror}") from error

    def run(
        self, command: Command, variables: dict[str, str] | None = None, title: str = ""
    ) -> Finished:
        """The log's title is by default the name of the check."""
        start = time.monotonic()
        with tempfile.TemporaryFile() as log:
            process = self.start(command, variables or {}, subprocess.DEVNULL, log.fileno())
            status = wait_until(self.deadline, process)
            log.seek(0)
            output = self.last_output = log.read().decode(errors="replace")
        seconds = time.monotonic() - start
        typed = shlex.join(map(str, command))
        title = f"{title or self._check}, {seconds:.1f} s of {self.deadline - start:.0f}"
        self.report.log(title, f"$ {typed}\n{output}")
        if status is None:
            raise CheckFailedError(f"out of time after {seconds:.0f} s: it hangs, or is too slow")
        return Finished(status if status >= 0 else 128 - status, output)


def wait_until(deadline: float, process: "subprocess.Popen[bytes]") -> int | None:
    """The exit status, or None if the process had to be killed."""
    try:
        return process.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.returncode is None:
            kill(process)


def kill(process: "subprocess.Popen[bytes]") -> None:
    """With its children. It must not have been waited for, or its id could be another's."""
    os.killpg(process.pid, signal.SIGKILL)
    # A process that is stuck in the driver outlives even this.
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
