"""What the steps share: the machine, the workload, and a way to train."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .programs import Programs
from .runner import Command, Runner


@dataclass(frozen=True)
class Workload:
    arch: str
    optimizer: str
    lr: float
    batch: int
    steps: int


ON_GPU = Workload("resnet18", "sgd", 0.002, batch=32, steps=60)
ON_STAND_IN = Workload("lenet", "adam", 0.003, batch=6, steps=20)


@dataclass(frozen=True)
class Run:
    folder: Path

    def per_step(self, key: str) -> list[float]:
        """A number that was not finite comes as NaN."""
        records = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        values = (record[key] for record in records if record["kind"] == "step")
        return [float("nan") if value is None else value for value in values]

    def summary(self) -> Any:
        return json.loads((self.folder / "summary.json").read_text())


@dataclass
class Bench:
    programs: Programs
    runner: Runner
    scratch: Path
    gpus: int
    has_bf16_and_tf32: bool
    memory_mib: int
    is_stand_in: bool
    cifar10: Path | None
    """The real pictures, if the user has named them."""
    _runs: int = 0

    @property
    def workload(self) -> Workload:
        return ON_STAND_IN if self.is_stand_in else ON_GPU

    @property
    def narrow_precision(self) -> str:
        return "bf16" if self.has_bf16_and_tf32 else "fp16"

    @property
    def data(self) -> Path:
        return self.scratch / "data"

    def new_run(self) -> Run:
        self._runs += 1
        return Run(self.scratch / f"run-{self._runs}")

    def training(self, run: Run, *flags: str) -> Command:
        common = [f"--arch={self.workload.arch}", "--no-augment", f"--save-dir={run.folder}"]
        common += [f"--optimizer={self.workload.optimizer}", f"--lr={self.workload.lr}"]
        return [self.programs.train_cifar, self.data, *common, *flags]

    def train(self, *flags: str, under: Command = ()) -> Run:
        run = self.new_run()
        self.runner.run([*under, *self.training(run, *flags)]).require_success()
        return run
