"""Times training at a global batch of 128, in Lockstep and in PyTorch's modes, in turns.

Lockstep runs its real program, loader and augmentation included. PyTorch is fed from memory.
Run it on an idle machine.
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from processes import lockstep_command, pytorch_command, run_ranks

# Without this, PyTorch spends much of each step in page faults.
TUNED_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
    ":glibc.malloc.hugetlb=1"
}
DATASETS = {"resnet18": "cifar10", "lenet": "mnist"}
STEPS_PER_SAMPLE = {"resnet18": 2, "lenet": 60}
WARM_UP_SAMPLES = 2
TIMED_SAMPLES = 4


@dataclass(frozen=True)
class Mode:
    name: str
    command: list[str]
    ranks: int = 1
    variables: dict[str, str] = field(default_factory=dict)


def modes_for(dataset: str) -> list[Mode]:
    ours, eager = lockstep_command(dataset), pytorch_command(dataset)
    channels_last = [*eager, "--channels-last"]
    return [
        Mode("Lockstep, 1 rank", ours),
        Mode("PyTorch, eager", eager),
        Mode("PyTorch, channels_last", channels_last),
        Mode("PyTorch, channels_last, tuned malloc", channels_last, 1, TUNED_MALLOC),
        Mode("Lockstep, 2 ranks", ours, 2),
        Mode("PyTorch DDP, 2 ranks, channels_last, tuned malloc", channels_last, 2, TUNED_MALLOC),
        Mode("PyTorch, compiled, tuned malloc", [*channels_last, "--compile"], 1, TUNED_MALLOC),
    ]


def measure(mode: Mode, arch: str, data: Path) -> tuple[float, float]:
    """Images per second once warm, and peak MiB."""
    period = STEPS_PER_SAMPLE[arch]
    flags = [str(data), f"--arch={arch}", "--global-batch-size=128", f"--print-freq={period}"]
    flags.append(f"--max-steps={period * (WARM_UP_SAMPLES + TIMED_SAMPLES)}")
    with tempfile.TemporaryDirectory() as folder:
        outcome = run_ranks(mode.command + flags, mode.ranks, Path(folder, "run"), mode.variables)
        records = outcome.step_records()[WARM_UP_SAMPLES:]
    return statistics.median(record["images_per_second"] for record in records), outcome.peak_mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder above CIFAR-10's binary files, or MNIST")
    parser.add_argument("--arch", choices=list(DATASETS), default="resnet18")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    speeds: dict[str, list[float]] = defaultdict(list)
    peaks: dict[str, float] = defaultdict(float)
    for number in range(1, args.rounds + 1):
        for mode in modes_for(DATASETS[args.arch]):
            speed, peak = measure(mode, args.arch, args.data)
            speeds[mode.name].append(speed)
            peaks[mode.name] = max(peaks[mode.name], peak)
            print(f"round {number}: {mode.name}: {speed:.1f} images/s", flush=True)

    medians = {name: statistics.median(values) for name, values in speeds.items()}
    best = max(speed for name, speed in medians.items() if name.startswith("PyTorch"))
    print(f"\n{args.arch}, PyTorch {version('torch')}, medians of {args.rounds} rounds\n")
    print("| Mode | Images/s | Range | x PyTorch's best | Peak MiB, all ranks |")
    print("|---|--:|--:|--:|--:|")
    for name in sorted(medians, key=medians.__getitem__, reverse=True):
        spread = f"{min(speeds[name]):.0f} to {max(speeds[name]):.0f}"
        ratio = medians[name] / best
        print(f"| {name} | {medians[name]:.0f} | {spread} | {ratio:.2f} | {peaks[name]:.0f} |")


if __name__ == "__main__":
    main()
