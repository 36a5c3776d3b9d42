"""Checks `lockstep scale` against ranks in network namespaces, on links that `tc` slows.

It traces the ranks on one host, predicts their step from that, and then times them with a host for
each. It needs iproute2 and the right to make namespaces, and stays inside them.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path

from namespaces import isolate, limit_links, limit_links_fairly, make_hosts, start_ranks
from processes import APPS, Outcome, lockstep_command, wait_for

WARM_UP_STEPS = 2


def train(command: list[str], hosts: list[int], folder: Path) -> Outcome:
    command = [*command, f"--save-dir={folder}", "--overwrite"]
    processes = start_ranks(command, hosts)
    for _ in processes[0].stdout or []:
        pass
    wait_for(processes, command)
    return Outcome(folder, 0)


def predicted_ms(trace: Path, ranks: int, mbps: float) -> float:
    """The namespaces add no latency."""
    command = [str(APPS / "lockstep"), "scale", str(trace), f"--mbps={mbps}", "--latency-ms=0"]
    rows = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return next(float(row[1]) for row in rows if row[:1] == [str(ranks)])


def measured_ms(run: Outcome) -> float:
    """By the trainer's own log, so with all that lies between two steps."""
    summary = json.loads((run.folder / "summary.json").read_text())
    config = summary["config"]
    samples: int = summary["virtual_ranks"] * config["batch_size"] * config["accumulate"]
    speeds = [float(record["images_per_second"]) for record in run.step_records()[WARM_UP_STEPS:]]
    return statistics.median(1000 * samples / speed for speed in speeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with CIFAR-10's binary files")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--mbps", type=float, nargs="+", default=[20, 50])
    parser.add_argument("--fifo", action="store_true", help="one queue for all peers of a link")
    parser.add_argument("--arch", default="resnet20")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=8, help="that are timed in each run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--flags", default="", help="for the trainer, as in --flags='--sync naive'")
    arguments = parser.parse_args()
    isolate()
    make_hosts(max(arguments.ranks))

    command = [*lockstep_command("cifar10"), arguments.data, f"--arch={arguments.arch}"]
    command += [f"--batch-size={arguments.batch_size}", "--threads=1", "--lr=0.01"]
    command += [f"--max-steps={WARM_UP_STEPS + arguments.steps}", "--print-freq=1"]
    command += shlex.split(arguments.flags)
    print("| Ranks | Mbit/s | On one host, ms | Predicted, ms | Measured, ms | Error (range) |")
    print("|--:|--:|--:|--:|--:|--:|")
    for ranks in arguments.ranks:
        rounds: dict[float, list[tuple[float, ...]]] = {mbps: [] for mbps in arguments.mbps}
        for _ in range(arguments.rounds):
            with tempfile.TemporaryDirectory() as parent:
                traced = train([*command, "--trace"], [0] * ranks, Path(parent) / "traced")
                for mbps, results in rounds.items():
                    predicted = predicted_ms(traced.folder, ranks, mbps)
                    (limit_links if arguments.fifo else limit_links_fairly)(ranks, mbps)
                    spread = train(command, list(range(ranks)), Path(parent) / "spread")
                    measured = measured_ms(spread)
                    error = predicted / measured - 1
                    results.append((measured_ms(traced), predicted, measured, error))
        for mbps, results in rounds.items():
            *times, errors = zip(*results, strict=True)
            medians = " | ".join(f"{statistics.median(column):.0f}" for column in times)
            print(
                f"| {ranks} | {mbps:g} | {medians} | {statistics.median(errors):+.1%} "
                f"({min(errors):+.1%} to {max(errors):+.1%}) |",
                flush=True,
            )


if __name__ == "__main__":
    main()
