"""Times the steps of `train_cifar --recipe airbench94` in turns with PyTorch's modes.

Lockstep runs its loader and augmentation too. Run it on an idle machine.
"""

import argparse
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median

from processes import HERE, lockstep_command, run_ranks
from speed import extent, number, progress, table
from speed_work import MODES_ON, ONE_RANK, PYTORCH_MODES, WARM_UP_SAMPLES, Mode, warm_speeds


def seconds_per_step(mode: Mode, data: Path, batch: int, samples: int) -> float:
    ours = [*lockstep_command("cifar10"), str(data), "--recipe=airbench94", "--print-freq=1"]
    command = ours if mode.is_ours else [sys.executable, str(HERE / "torch_airbench.py")]
    command += [f"--global-batch-size={batch}", f"--max-steps={WARM_UP_SAMPLES + samples}"]
    with tempfile.TemporaryDirectory() as folder:
        outcome = run_ranks(
            [*command, *mode.flags], mode.ranks, Path(folder, "run"), mode.variables
        )
        return batch / median(warm_speeds(outcome))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder above CIFAR-10's binary files")
    parser.add_argument(
        "--modes", nargs="+", choices=MODES_ON["cpu"], default=["malloc", "ddp", "compiled"]
    )
    parser.add_argument("--global-batch-size", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=3, help="steps timed in each run, once warm")
    args = parser.parse_args()
    if min(args.rounds, args.samples) < 1:
        parser.error("--rounds and --samples must be at least 1")

    modes = [ONE_RANK, *(PYTORCH_MODES[name] for name in args.modes)]
    times: dict[Mode, list[float]] = {mode: [] for mode in modes}
    for turn in range(1, args.rounds + 1):
        for mode, figures in times.items():
            figures.append(seconds_per_step(mode, args.data, args.global_batch_size, args.samples))
            progress(f"round {turn}: {mode.name}: {number(figures[-1])} s")

    best = min(median(figures) for mode, figures in times.items() if not mode.is_ours)
    rows = [
        [mode.name, number(median(figures)), extent(figures), f"{best / median(figures):.2f}"]
        for mode, figures in times.items()
    ]
    cores = len(os.sched_getaffinity(0))
    print(f"\nPyTorch {version('torch')}, {cores} cores, {args.rounds} rounds\n")
    print(table(["airbench94", "Seconds a step", "Range", "Speed against PyTorch's best"], rows))


if __name__ == "__main__":
    main()
