"""A program that stays alive between requests, so that it warms up only once."""

import os
import re
import select
import shlex
import subprocess
import time
from contextlib import suppress

from .runner import CheckFailedError, Command, Runner, kill, last_line

ANSWER = re.compile(rb"^answer: (\S+)\n", re.MULTILINE)


class Server:
    """It reads a number to a line, and prints "answer: NUMBER" among its other output."""

    def __init__(
        self, runner: Runner, title: str, command: Command, variables: dict[str, str]
    ) -> None:
        self._report = runner.report
        self._title = title
        self._typed = shlex.join(map(str, command))
        self._output = b""
        self._answered = 0
        self._process = runner.start(command, variables, subprocess.PIPE, subprocess.PIPE)

    @property
    def output(self) -> str:
        return self._output.decode(errors="replace")

    def ask(self, request: float, deadline: float) -> float:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        start = time.monotonic()
        with suppress(BrokenPipeError):  # Its output will say why it has gone.
            os.write(requests.fileno(), f"{request}\n".encode())
        while not (answer := ANSWER.search(self._output, self._answered)):
            if not select.select([replies], [], [], max(deadline - time.monotonic(), 0))[0]:
                seconds = time.monotonic() - start
                raise CheckFailedError(f"out of time after {seconds:.0f} s; raise --minutes")
            if not (more := os.read(replies.fileno(), 1 << 16)):
                raise CheckFailedError(last_line(self.output) or "it ended without an answer")
            self._output += more
        self._answered = answer.end()
        return float(answer[1])

    def close(self) -> None:
        """Ends its children too, such as a compiler's, and logs its output."""
        kill(self._process)
        self._report.log(self._title, f"$ {self._typed}\n{self.output}")
