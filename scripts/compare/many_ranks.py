"""Start-up, open sockets and step time of LeNet on many ranks of this machine, over TCP."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from processes import Outcome, environment_for, lockstep_command, wait_for

BATCH = 1


def count_sockets(pid: int) -> int:
    descriptors = Path(f"/proc/{pid}/fd").iterdir()
    return sum(
        os.path.realpath(path).rpartition("/")[2].startswith("socket:") for path in descriptors
    )


def measure(data: str, ranks: int, steps: int, folder: Path) -> str:
    command = [*lockstep_command("mnist"), data, f"--batch-size={BATCH}", "--print-freq=1"]
    command += ["--lr=0.001", f"--max-steps={steps}", f"--epochs={steps}", f"--save-dir={folder}"]
    environment = environment_for(ranks, 1) | {"LOCKSTEP_SHARED_MEMORY": "0"}
    start = time.perf_counter()
    processes = [
        subprocess.Popen(
            command,
            env=environment | {"RANK": str(rank)},
            stdout=subprocess.PIPE if rank == 0 else subprocess.DEVNULL,
        )
        for rank in range(ranks)
    ]
    start_up, sockets = 0.0, 0
    for line in processes[0].stdout or []:
        if b"step 1/" in line and sockets == 0:
            start_up = time.perf_counter() - start
            sockets = sum(count_sockets(process.pid) for process in processes)
    wait_for(processes, command)
    speeds = [record["images_per_second"] for record in Outcome(folder, 0).step_records()]
    step_ms = 1000 * BATCH * ranks / statistics.median(speeds[1:])
    return f"| {ranks} | {start_up:.1f} | {sockets} | {step_ms:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with MNIST")
    parser.add_argument("--ranks", type=int, nargs="+", default=[8, 32, 128])
    parser.add_argument("--steps", type=int, default=40)
    arguments = parser.parse_args()
    print("| Ranks | Seconds to the end of step 1 | Sockets | ms a step |\n|--:|--:|--:|--:|")
    for ranks in arguments.ranks:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(arguments.data, ranks, arguments.steps, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
