"""What speed.py times, in which modes, and how one run becomes a figure."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from processes import (
    Outcome,
    lockstep_command,
    pytorch_command,
    run_ranks,
    run_side_by_side,
    seconds_to_first_step,
)

# Without this, PyTorch spends much of each step in page faults.
TUNED_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
    ":glibc.malloc.hugetlb=1"
}
WARM_UP_SAMPLES = 2


@dataclass(frozen=True)
class Work:
    title: str
    dataset: str
    arch: str
    batch: int
    steps_per_sample: dict[str, int]
    """By device: enough that logging costs nothing."""


WORK = {
    "cifar": Work("CIFAR ResNet18", "cifar10", "resnet18", 128, {"cpu": 1, "cuda": 40}),
    "lenet": Work("LeNet on MNIST", "mnist", "lenet", 128, {"cpu": 60, "cuda": 60}),
    "vit": Work("CIFAR ViT-Tiny", "cifar10", "vit_tiny", 128, {"cpu": 1, "cuda": 20}),
    "resnet18-224": Work(
        "ResNet18 at 224 px, batch 32", "imagenet", "resnet18", 32, {"cpu": 1, "cuda": 40}
    ),
    "resnet50-224": Work(
        "ResNet50 at 224 px, batch 16", "imagenet", "resnet50", 16, {"cpu": 1, "cuda": 40}
    ),
}


@dataclass(frozen=True)
class Mode:
    name: str
    flags: tuple[str, ...] = ()
    ranks: int = 1
    variables: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def is_ours(self) -> bool:
        return self.name.startswith("Lockstep")


ONE_RANK = Mode("Lockstep, 1 rank")
TWO_RANKS = Mode("Lockstep, 2 ranks", ranks=2)
LAST = ("--channels-last",)
PYTORCH_MODES = {
    "eager": Mode("PyTorch, eager"),
    "channels-last": Mode("PyTorch, channels_last", LAST),
    "malloc": Mode("PyTorch, channels_last, tuned malloc", LAST, 1, TUNED_MALLOC),
    "ddp": Mode("PyTorch DDP, 2 ranks, channels_last, tuned malloc", LAST, 2, TUNED_MALLOC),
    "compiled": Mode("PyTorch, compiled, tuned malloc", (*LAST, "--compile"), 1, TUNED_MALLOC),
    "cuda-graphs": Mode("PyTorch, compiled, CUDA graphs", (*LAST, "--compile=reduce-overhead")),
}
MODES_ON = {
    "cpu": ["eager", "channels-last", "malloc", "ddp", "compiled"],
    "cuda": ["eager", "channels-last", "compiled", "cuda-graphs"],
}


def warm_speeds(outcome: Outcome) -> list[float]:
    return [record["images_per_second"] for record in outcome.step_records()[WARM_UP_SAMPLES:]]


@dataclass(frozen=True)
class Runner:
    data: Path
    device: str
    precision: str

    def command(self, work: Work, mode: Mode, period: int, steps: int) -> list[str]:
        program = lockstep_command if mode.is_ours else pytorch_command
        command = [*program(work.dataset, self.device), str(self.data), *mode.flags]
        command += [f"--arch={work.arch}", f"--precision={self.precision}"]
        command += [f"--global-batch-size={work.batch}"]
        command += [f"--print-freq={period}", f"--max-steps={steps}"]
        if work.dataset == "imagenet" or work.arch == "vit_tiny":
            command.append("--lr=0.001")  # At the usual rate, noise or a ViT may diverge.
        if work.dataset == "imagenet" and mode.is_ours:
            command.append("--dummy")
        return command

    def timed_command(self, work: Work, mode: Mode, samples: int) -> list[str]:
        period = work.steps_per_sample[self.device]
        return self.command(work, mode, period, period * (WARM_UP_SAMPLES + samples))

    def train(self, work: Work, mode: Mode, samples: int) -> tuple[list[float], float]:
        """Each sample's images per second, and the peak MiB."""
        command = self.timed_command(work, mode, samples)
        with tempfile.TemporaryDirectory() as folder:
            outcome = run_ranks(command, mode.ranks, Path(folder, "run"), mode.variables)
            return warm_speeds(outcome), outcome.peak_mib

    def train_side_by_side(self, work: Work, samples: int) -> list[list[float]]:
        """The same speeds for two runs that know nothing of each other."""
        command = self.timed_command(work, ONE_RANK, samples)
        with tempfile.TemporaryDirectory() as folder:
            outcomes = run_side_by_side(command, [Path(folder, "first"), Path(folder, "second")])
            return [warm_speeds(outcome) for outcome in outcomes]

    def start(self, work: Work, mode: Mode) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return seconds_to_first_step(self.command(work, mode, 1, 1), Path(folder, "run"))
