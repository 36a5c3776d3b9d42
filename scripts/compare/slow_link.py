"""Two ranks of CIFAR ResNet18 at a batch of 64 each, in two network namespaces on a slow link.

It counts the bytes on the wire, and compares the speed with that on one machine and with PyTorch's
own PowerSGD hook. It needs iproute2 and the right to make namespaces, and stays inside them.
"""

import argparse
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from namespaces import bytes_sent_from, isolate, limit_links, make_hosts, start_ranks
from processes import Outcome, lockstep_command, pytorch_command, wait_for
from speed_work import TUNED_MALLOC

WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Entry:
    name: str
    compress: str
    steps: int
    is_ours: bool = True
    uses_link: bool = True


ENTRIES = [
    Entry("Uncompressed, on one machine", "none", 12, uses_link=False),
    Entry("`--compress powersgd`", "powersgd", 12),
    Entry("`--compress bf16`", "bf16", 4),
    Entry("Uncompressed", "none", 4),
    Entry("PyTorch's PowerSGD hook", "powersgd", 5, is_ours=False),
]


def measure(entry: Entry, data: str, folder: Path) -> tuple[float, float]:
    """The images per second, and the bytes that rank 0's host puts on the link in a step."""
    last = WARM_UP_STEPS + entry.steps
    command = [*(lockstep_command if entry.is_ours else pytorch_command)("cifar10"), data]
    command += ["--arch=resnet18", "--global-batch-size=128", "--lr=0.01", "--print-freq=1"]
    command += [f"--compress={entry.compress}", f"--max-steps={last + 1}", f"--save-dir={folder}"]
    if not entry.is_ours:
        command += ["--channels-last"]
    hosts = [0, 1] if entry.uses_link else [0, 0]
    processes = start_ranks(command, hosts, None if entry.is_ours else TUNED_MALLOC)
    counts = [
        bytes_sent_from(processes[0].pid)
        for line in processes[0].stdout or []
        if any(f"step {step}/".encode() in line for step in (WARM_UP_STEPS, last))
    ]
    wait_for(processes, command)
    records = Outcome(folder, 0).step_records()[WARM_UP_STEPS:]
    speed = statistics.median(float(record["images_per_second"]) for record in records)
    return speed, (counts[1] - counts[0]) / entry.steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with CIFAR-10's binary files")
    parser.add_argument("--mbps", type=float, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    isolate()
    make_hosts(2)
    limit_links(2, arguments.mbps)

    results: dict[Entry, list[tuple[float, float]]] = {entry: [] for entry in ENTRIES}
    for _ in range(arguments.rounds):
        for entry in ENTRIES:
            with tempfile.TemporaryDirectory() as parent:
                results[entry].append(measure(entry, arguments.data, Path(parent) / "run"))

    print("| Two ranks | Images/s | Share of the first row (range) | Bytes on the wire a step |")
    print("|---|--:|--:|--:|")
    for entry, rounds in results.items():
        speeds, sent = zip(*rounds, strict=True)
        shares = [own / first for own, (first, _) in zip(speeds, results[ENTRIES[0]], strict=True)]
        print(
            f"| {entry.name} | {statistics.median(speeds):.1f} | {statistics.median(shares):.2f} "
            f"({min(shares):.2f} to {max(shares):.2f}) | {statistics.median(sent):,.0f} |"
        )


if __name__ == "__main__":
    main()
