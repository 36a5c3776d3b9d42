"""The report: a table of checks, and then the output of every command."""

import os
import platform
import time
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

KEPT_LINES = 200


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    WARNING = "warning"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Row:
    check: str
    verdict: Verdict
    detail: str


class Report:
    """It is saved after every check, so a machine that goes down leaves what it had."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._start = time.monotonic()
        self._outcome = "Incomplete: it is still running, or was killed."
        self._facts = [
            f"Started {time.strftime('%Y-%m-%d %H:%M %Z')} on {platform.platform()}, "
            f"with {len(os.sched_getaffinity(0))} cores."
        ]
        self._rows: list[Row] = []
        self._logs: list[str] = []
        path.parent.mkdir(parents=True, exist_ok=True)
        self._save()

    def state(self, fact: str) -> None:
        print(fact, flush=True)
        self._facts.append(fact)

    def add(self, check: str, verdict: Verdict, detail: str) -> None:
        print(f"{verdict.value:<8}{check}: {detail}", flush=True)
        self._rows.append(Row(check, verdict, detail))
        self._save()

    def log(self, title: str, output: str) -> None:
        lines = output.splitlines()
        if len(lines) > 2 * KEPT_LINES:
            lines[KEPT_LINES:-KEPT_LINES] = [f"({len(lines) - 2 * KEPT_LINES} lines left out)"]
        self._logs += [f"### {title}", "", "```", *lines, "```", ""]

    def failures(self) -> list[str]:
        return [f"{row.check}: {row.detail}" for row in self._rows if row.verdict is Verdict.FAILED]

    def conclude(self, why_incomplete: str) -> None:
        verdicts = [row.verdict for row in self._rows]
        counts = ", ".join(
            f"{verdicts.count(one)} {one.value}" for one in Verdict if one in verdicts
        )
        summary = f"Incomplete: {why_incomplete}" if why_incomplete else counts
        self._outcome = f"{summary}. It took {time.monotonic() - self._start:.0f} s."
        self._save()
        print(f"{self._outcome} The report is {self._path}", flush=True)

    def _save(self) -> None:
        lines = ["# Lockstep GPU check", "", f"**{self._outcome}**", ""]
        lines += [f"- {fact}" for fact in self._facts]
        lines += ["", "| Check | Result | Detail |", "|---|---|---|"]
        for row in self._rows:
            lines.append(f"| {row.check} | {row.verdict.value} | {row.detail.replace('|', '/')} |")
        text = "\n".join([*lines, "", "## Output", "", *self._logs])
        self._path.write_text(text, encoding="utf-8", errors="replace")
