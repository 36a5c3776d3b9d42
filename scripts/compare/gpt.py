"""Compares examples/char_gpt with the same model in PyTorch: the first steps, and the speed.

The first figure is the L2 distance between the two updates, over the length of PyTorch's. For the
second, the modes take turns. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from processes import APPS, HERE, Outcome, run_ranks
from safetensors.torch import load_file, save_file
from speed import extent, number, progress, table
from speed_work import ONE_RANK, TUNED_MALLOC, TWO_RANKS, WARM_UP_SAMPLES, Mode, warm_speeds
from torch_gpt import Gpt

ROOT = HERE.parent.parent
BATCH = 32
FIRST_STEPS = 3
LIMIT = 1e-3
STEPS_PER_SAMPLE = 10
SAMPLES = 5
EAGER = Mode("PyTorch, tuned malloc", (), 1, TUNED_MALLOC)
MODES = [
    ONE_RANK,
    EAGER,
    Mode("PyTorch, compiled, tuned malloc", ("--compile",), 1, TUNED_MALLOC),
    TWO_RANKS,
    Mode("PyTorch DDP, 2 ranks, tuned malloc", (), 2, TUNED_MALLOC),
    Mode("PyTorch DDP, 2 ranks, compiled, tuned malloc", ("--compile",), 2, TUNED_MALLOC),
]


def build_example(folder: Path) -> Path:
    """As a user would: optimised, against an installation."""
    prefix, build = folder / "prefix", folder / "build"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Release"]
    for arguments in (
        ["--install", str(APPS.parent), "--prefix", str(prefix)],
        ["-S", str(ROOT / "examples" / "char_gpt"), "-B", str(build), *settings],
        ["--build", str(build)],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    return build / "char_gpt"


@dataclass(frozen=True)
class Comparison:
    program: Path
    text: Path
    folder: Path

    def train(self, mode: Mode, flags: list[str]) -> Outcome:
        ours = [str(self.program), "--device=cpu", "--no-validate", "--sample-bytes=0"]
        command = ours if mode.is_ours else [sys.executable, str(HERE / "torch_gpt.py")]
        command += [str(self.text), f"--global-batch-size={BATCH}", *mode.flags, *flags]
        run = Path(tempfile.mkdtemp(dir=self.folder), "run")
        return run_ranks(command, mode.ranks, run, mode.variables)

    def update_error(self) -> float:
        torch.manual_seed(1)
        before = Gpt().state_dict()
        start = self.folder / "start.safetensors"
        save_file(before, start)
        flags = [f"--max-steps={FIRST_STEPS}", f"--init-from={start}"]
        ours, theirs = (
            load_file(self.train(mode, flags).folder / "model.safetensors")
            for mode in (ONE_RANK, EAGER)
        )
        difference = torch.cat([(ours[name] - theirs[name]).flatten() for name in before])
        update = torch.cat([(theirs[name] - before[name]).flatten() for name in before])
        return float(difference.double().norm() / update.double().norm())

    def print_speeds(self, rounds: int) -> None:
        steps = STEPS_PER_SAMPLE * (WARM_UP_SAMPLES + SAMPLES)
        flags = [f"--max-steps={steps}", f"--print-freq={STEPS_PER_SAMPLE}"]
        cores = len(os.sched_getaffinity(0))
        speeds: dict[Mode, list[float]] = {mode: [] for mode in MODES if mode.ranks <= cores}
        for turn in range(1, rounds + 1):
            for mode, figures in speeds.items():
                figures.append(median(warm_speeds(self.train(mode, flags))))
                progress(f"round {turn}: {mode.name}: {number(figures[-1])}")
        best = max(median(figures) for mode, figures in speeds.items() if not mode.is_ours)
        rows = [
            [mode.name, number(median(figures)), extent(figures), f"{median(figures) / best:.2f}"]
            for mode, figures in speeds.items()
        ]
        print(f"\nPyTorch {torch.__version__}, {cores} cores, {rounds} rounds\n")
        print(table(["char_gpt", "Windows/s", "Range", "Against PyTorch's best"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", default=ROOT / "CONTRIBUTING.md")
    parser.add_argument("--program", type=Path, help="a char_gpt that is already built")
    parser.add_argument("--rounds", type=int, default=3, help="0 leaves out the speed")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        comparison = Comparison(args.program or build_example(folder), args.text, folder)
        error = comparison.update_error()
        verdict = "ok" if error <= LIMIT else "FAILED"
        print(f"weights after step {FIRST_STEPS}: {error:.1e}  (limit {LIMIT:.0e})  {verdict}")
        if args.rounds > 0:
            comparison.print_speeds(args.rounds)
    sys.exit(0 if error <= LIMIT else 1)


if __name__ == "__main__":
    main()
