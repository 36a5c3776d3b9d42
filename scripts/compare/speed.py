"""Measures Lockstep in turns with PyTorch's best mode, and prints the ratios as Markdown.

Lockstep runs its real programs, loader and augmentation included. PyTorch is fed from memory,
without augmentation. At 224 px both get noise: Lockstep's loader crops and scales it from 256 px
pictures in memory, and decodes no JPEG. Run it on an idle machine.
"""

import argparse
import os
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

from processes import RunFailedError
from speed_work import MODES_ON, ONE_RANK, PYTORCH_MODES, TWO_RANKS, WORK, Mode, Runner, Work

ROWS = [*WORK, "scaling", "start"]
TRIAL_SAMPLES = 2
CLOSE_SECOND = 0.85
"""PyTorch's second mode takes turns too, if its trial reached this share of the best one's."""


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def extent(values: list[float]) -> str:
    return f"{number(min(values))} to {number(max(values))}"


def table(titles: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (titles, *rows)]
    lines.insert(1, "|---|" + "--:|" * (len(titles) - 1))
    return "\n".join(lines)


@dataclass
class Comparison:
    runner: Runner
    pytorch_modes: list[Mode]
    has_two_ranks: bool
    rounds: int
    samples: int
    ratios: list[list[str]] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    def add_ratio(self, title: str, unit: str, ours: list[float], theirs: list[float]) -> None:
        """The lists have a figure for each round."""
        by_round = [a / b for a, b in zip(ours, theirs, strict=True)]
        figures = [f"{number(median(values))} {unit}" for values in (ours, theirs)]
        spread = f"{min(by_round):.2f} to {max(by_round):.2f}"
        self.ratios.append([title, *figures, f"{median(by_round):.2f}", spread])

    def try_pytorch_modes(self, work: Work, peaks: dict[Mode, float]) -> dict[Mode, float]:
        """Each mode's best sample of a short run: one slow moment must not rule a mode out."""
        trials = {}
        for mode in self.pytorch_modes:
            try:
                speeds, peaks[mode] = self.runner.train(
                    work, mode, min(TRIAL_SAMPLES, self.samples)
                )
            except RunFailedError as error:
                progress(str(error))
                continue
            trials[mode] = max(speeds)
            progress(f"{work.title}, trial: {mode.name}: {number(trials[mode])} images/s")
        if not trials:
            sys.exit(f"PyTorch ran {work.title} in none of its modes")
        return trials

    def speed(self, work: Work) -> None:
        peaks: dict[Mode, float] = {}
        trials = self.try_pytorch_modes(work, peaks)
        best_two = sorted(trials, key=trials.__getitem__, reverse=True)[:2]
        rivals = [mode for mode in best_two if trials[mode] >= CLOSE_SECOND * max(trials.values())]
        is_both_ways = self.has_two_ranks and work.dataset != "imagenet"
        ours = [ONE_RANK, TWO_RANKS] if is_both_ways else [ONE_RANK]

        speeds: dict[Mode, list[float]] = defaultdict(list)
        for turn in range(1, self.rounds + 1):
            for mode in (ours[0], rivals[0], *ours[1:], *rivals[1:]):
                samples, peak = self.runner.train(work, mode, self.samples)
                speeds[mode].append(median(samples))
                peaks[mode] = max(peak, peaks.get(mode, 0))
                progress(f"{work.title}, round {turn}: {mode.name}: {number(median(samples))}")

        best = max((speeds[mode] for mode in rivals), key=median)
        for mode in ours:
            title = work.title + (mode.name.removeprefix("Lockstep") if is_both_ways else "")
            self.add_ratio(title, "images/s", speeds[mode], best)
        single = [peaks[mode] for mode in trials if mode.ranks == 1]
        if work == WORK["cifar"] and single:
            title = f"Peak resident memory, {work.title}, against PyTorch's leanest mode"
            self.add_ratio(title, "MiB", [peaks[ONE_RANK]], [min(single)])

        rows = []
        for mode in (*ours, *self.pytorch_modes):
            if mode in speeds:
                cells = [number(median(speeds[mode])), extent(speeds[mode])]
            else:
                cells = [number(trials[mode]), "trial only"] if mode in trials else ["", "FAILED"]
            rows.append([mode.name, *cells, f"{peaks[mode]:.0f}" if mode in peaks else ""])
        self.details.append(table([work.title, "Images/s", "Range", "Peak MiB, all ranks"], rows))

    def scaling(self) -> None:
        work = WORK["cifar"]
        samples = 2 * self.samples  # The difference sought is a few per cent.
        together, apart = [], []
        for turn in range(1, self.rounds + 1):
            together.append(median(self.runner.train(work, TWO_RANKS, samples)[0]))
            runs = self.runner.train_side_by_side(replace(work, batch=work.batch // 2), samples)
            apart.append(sum(map(median, runs)))
            progress(f"scaling, round {turn}: {number(together[-1])} and {number(apart[-1])}")
        title = f"{work.title}, 2 ranks, against 2 pinned Lockstep runs of 1 rank at once"
        self.add_ratio(title, "images/s", together, apart)

    def start(self) -> None:
        """PyTorch starts soonest in eager mode."""
        ours, theirs = [], []
        for turn in range(1, self.rounds + 1):
            ours.append(self.runner.start(WORK["lenet"], ONE_RANK))
            theirs.append(self.runner.start(WORK["lenet"], PYTORCH_MODES["eager"]))
            progress(f"start, round {turn}: {number(ours[-1])} s and {number(theirs[-1])} s")
        title = "Process start to the end of the first LeNet step"
        self.add_ratio(title, "s", ours, theirs)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder above CIFAR-10's binary files and MNIST")
    parser.add_argument("--rows", nargs="+", choices=ROWS, help="cifar includes peak memory")
    parser.add_argument("--modes", nargs="+", choices=list(PYTORCH_MODES), help="PyTorch's, to try")
    parser.add_argument("--device", choices=list(MODES_ON), default="cpu")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16", "fp16"], default="fp32")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=3, help="timed in each run, once warm")
    args = parser.parse_args()

    if min(args.rounds, args.samples) < 1:
        parser.error("--rounds and --samples must be at least 1")
    if not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    if args.device == "cpu" and args.precision != "fp32":
        parser.error(f"--precision {args.precision} needs --device cuda")
    args.has_two_ranks = args.device == "cpu" and len(os.sched_getaffinity(0)) >= 2
    rows = [row for row in ROWS if args.has_two_ranks or row != "scaling"]
    modes = [mode for mode in MODES_ON[args.device] if args.has_two_ranks or mode != "ddp"]
    for flag, chosen, possible in (("--rows", args.rows, rows), ("--modes", args.modes, modes)):
        if impossible := set(chosen or []) - set(possible):
            parser.error(f"{flag} {min(impossible)}: here the choices are {', '.join(possible)}")
    args.rows = [row for row in rows if row in (args.rows or rows)]
    args.modes = [mode for mode in modes if mode in (args.modes or modes)]
    return args


def main() -> None:
    args = parse_arguments()
    runner = Runner(args.data, args.device, args.precision)
    modes = [PYTORCH_MODES[name] for name in args.modes]
    comparison = Comparison(runner, modes, args.has_two_ranks, args.rounds, args.samples)
    # Missing data should show now, and not after minutes of other rows.
    for name, users in (("cifar", {"cifar", "vit", "scaling"}), ("lenet", {"lenet", "start"})):
        if users & set(args.rows):
            runner.start(replace(WORK[name], arch="lenet"), ONE_RANK)
    for row in args.rows:
        if row == "scaling":
            comparison.scaling()
        elif row == "start":
            comparison.start()
        else:
            comparison.speed(WORK[row])

    where = "one GPU" if args.device == "cuda" else f"{len(os.sched_getaffinity(0))} cores"
    print(f"\nPyTorch {version('torch')}, {args.precision}, {where}, {args.rounds} rounds\n")
    titles = ["Work", "Lockstep", "PyTorch's best", "Ratio", "Range"]
    print(table(titles, comparison.ratios), *comparison.details, sep="\n\n")


if __name__ == "__main__":
    main()
