"""Starts the ranks of either engine in the same way, and measures them from outside."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
APPS = Path(os.environ.get("LOCKSTEP_APPS", HERE.parent.parent / "build" / "apps"))


@dataclass(frozen=True)
class Outcome:
    folder: Path
    peak_mib: float
    """The peak resident memory of each rank, added up."""

    def step_records(self) -> list[dict[str, Any]]:
        lines = (self.folder / "metrics.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if record["kind"] == "step"]


def lockstep_command(dataset: str) -> list[str]:
    app = "train_mnist" if dataset == "mnist" else "train_cifar"
    return [str(APPS / app), "--device=cpu", "--no-validate"]


def pytorch_command(dataset: str) -> list[str]:
    return [sys.executable, str(HERE / "torch_train.py"), "--dataset", dataset]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def run_ranks(
    command: list[str], ranks: int, folder: Path, variables: dict[str, str] | None = None
) -> Outcome:
    """Runs `command` as each rank, with an equal share of the cores, saving into `folder`."""
    environment = {
        **os.environ,
        **(variables or {}),
        "WORLD_SIZE": str(ranks),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // ranks)),
    }
    running = {}
    for rank in range(ranks):
        process = subprocess.Popen(
            [*command, "--save-dir", str(folder)],
            env={**environment, "RANK": str(rank)},
            stdout=subprocess.DEVNULL,
        )
        running[process.pid] = process

    peak_kib = 0
    while running:
        pid, status, usage = os.wait4(-1, 0)
        if running.pop(pid, None) is None:
            continue
        peak_kib += usage.ru_maxrss
        if status != 0:
            for process in running.values():
                process.kill()
            sys.exit(f"this failed: {' '.join(command)}")
    return Outcome(folder, peak_kib / 1024)
