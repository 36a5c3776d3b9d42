"""Starts the ranks of either engine in the same way, and measures them from outside."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
APPS = Path(os.environ.get("LOCKSTEP_APPS", HERE.parent.parent / "build" / "apps"))


class RunFailedError(SystemExit):
    """Ends the script with its message, unless it is caught."""


@dataclass(frozen=True)
class Outcome:
    folder: Path
    peak_mib: float
    """The peak resident memory of each rank, added up."""

    def step_records(self) -> list[dict[str, Any]]:
        lines = (self.folder / "metrics.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if record["kind"] == "step"]


def lockstep_command(dataset: str, device: str = "cpu") -> list[str]:
    app = {"mnist": "train_mnist", "cifar10": "train_cifar", "imagenet": "train_imagenet"}[dataset]
    return [str(APPS / app), f"--device={device}", "--no-validate"]


def pytorch_command(dataset: str, device: str = "cpu") -> list[str]:
    return [sys.executable, str(HERE / "torch_train.py"), "--dataset", dataset, "--device", device]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def environment_for(ranks: int, threads: int) -> dict[str, str]:
    return {
        **os.environ,
        "RANK": "0",
        "WORLD_SIZE": str(ranks),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": str(max(1, threads)),
    }


def wait_for(processes: list[subprocess.Popen[bytes]], command: list[str]) -> list[float]:
    """The peak resident MiB of each. If one fails, the others are killed."""
    running = {process.pid: process for process in processes}
    peaks = {}
    try:
        while running:
            pid, status, usage = os.wait4(-1, 0)
            if running.pop(pid, None) is None:
                continue
            peaks[pid] = usage.ru_maxrss / 1024
            if status != 0:
                raise RunFailedError(f"this failed: {' '.join(command)}")
    finally:
        for process in running.values():
            process.kill()
            process.wait()
    return [peaks[process.pid] for process in processes]


def run_ranks(
    command: list[str], ranks: int, folder: Path, variables: dict[str, str] | None = None
) -> Outcome:
    """Runs `command` as each rank, with an equal share of the cores, saving into `folder`."""
    environment = environment_for(ranks, len(os.sched_getaffinity(0)) // ranks) | (variables or {})
    processes = [
        subprocess.Popen(
            [*command, "--save-dir", str(folder)],
            env={**environment, "RANK": str(rank)},
            stdout=subprocess.DEVNULL,
        )
        for rank in range(ranks)
    ]
    return Outcome(folder, sum(wait_for(processes, command)))


def run_side_by_side(command: list[str], folders: list[Path]) -> list[Outcome]:
    """Runs `command` at once for each folder, as a job of one rank that is pinned to its cores."""
    cores = sorted(os.sched_getaffinity(0))
    share = len(cores) // len(folders)
    processes = [
        subprocess.Popen(
            [*command, "--save-dir", str(folder)],
            env=environment_for(1, share),
            stdout=subprocess.DEVNULL,
            preexec_fn=partial(os.sched_setaffinity, 0, cores[index * share : (index + 1) * share]),
        )
        for index, folder in enumerate(folders)
    ]
    return list(map(Outcome, folders, wait_for(processes, command)))


def seconds_to_first_step(command: list[str], folder: Path) -> float:
    """From before the process exists until it has printed the line of its first step."""
    environment = environment_for(1, len(os.sched_getaffinity(0)))
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, "--save-dir", str(folder)], env=environment, stdout=subprocess.PIPE
    ) as process:
        times = [time.perf_counter() for line in process.stdout or [] if b"step 1/" in line]
    if process.returncode != 0 or not times:
        raise RunFailedError(f"this failed: {' '.join(command)}")
    return times[0] - start
