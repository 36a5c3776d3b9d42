"""The ways of running a training step that the step `speed` times against each other."""

import json
import os
import statistics
from abc import ABC, abstractmethod
from dataclasses import dataclass

from .bench import Bench
from .graphs import require_graph
from .report import Verdict
from .rival import NO_GPU, pytorch_command, pytorch_variables
from .runner import CheckFailedError, CheckSkippedError
from .server import Server


@dataclass(frozen=True)
class Case:
    arch: str
    dataset: str
    batch: int
    precision: str

    @property
    def title(self) -> str:
        size = "224 px and " if self.dataset == "imagenet" else ""
        return f"speed of {self.arch} at {size}batch {self.batch} in {self.precision}"

    @property
    def flags(self) -> list[str]:
        flags = [f"--arch={self.arch}", f"--dataset={self.dataset}", f"--batch-size={self.batch}"]
        return [*flags, f"--precision={self.precision}"]


class Contender(ABC):
    """After a failure it sits out, and keeps the figures that it has."""

    on_failure = Verdict.FAILED

    def __init__(self, bench: Bench, case: Case, name: str) -> None:
        self.bench = bench
        self.case = case
        self.name = name
        self.title = f"{case.title}: {name}"
        self.speeds: list[float] = []
        self.verdict = Verdict.PASSED
        self.problem = ""

    @abstractmethod
    def images_per_second(self, seconds: float) -> float: ...

    def take_turn(self, seconds: float) -> None:
        if self.verdict is Verdict.PASSED:
            try:
                self.speeds.append(self.images_per_second(seconds))
            except (CheckFailedError, CheckSkippedError) as error:
                self.drop_out(error)

    def drop_out(self, error: CheckFailedError | CheckSkippedError) -> None:
        is_skipped = isinstance(error, CheckSkippedError)
        self.verdict = Verdict.SKIPPED if is_skipped else self.on_failure
        self.problem = str(error)

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds)


class Lockstep(Contender):
    """`lockstep bench` times the trainer's own step and loader, once the graph is replayed."""

    def __init__(self, bench: Bench, case: Case, *flags: str) -> None:
        super().__init__(bench, case, " ".join(["Lockstep", *flags]))
        self._flags = [*case.flags, "--device=cuda", "--no-augment", *flags]
        if case.dataset == "imagenet":
            # PyTorch's batch is ready on the GPU, so our loader should not hold the step back.
            self._flags.append(f"--workers={min(len(os.sched_getaffinity(0)), 16)}")

    def images_per_second(self, seconds: float) -> float:
        results = self.bench.scratch / "bench.json"
        flags = [*self._flags, f"--seconds={seconds}", f"--output={results}"]
        command = [str(self.bench.programs.lockstep), "bench", "step", *flags]
        finished = self.bench.runner.run(command, title=self.title)
        finished.require_success()
        require_graph(finished.output)
        step = json.loads(results.read_text())["results"][-1]
        return float(step["figures"]["images_per_second"])


class PyTorch(Contender):
    """Its process starts at once, so that several can import PyTorch at the same time."""

    on_failure = Verdict.WARNING

    def __init__(self, bench: Bench, case: Case, name: str, *flags: str) -> None:
        super().__init__(bench, case, name)
        self._server: Server | None = None
        try:
            command = pytorch_command(bench, "torch_step.py", *case.flags, *flags)
            self._server = Server(bench.runner, self.title, command, pytorch_variables())
        except (CheckFailedError, CheckSkippedError) as error:
            self.drop_out(error)

    def warm_up(self, deadline: float) -> None:
        if self.verdict is not Verdict.PASSED:
            return
        try:
            self._ask(0, deadline)
        except (CheckFailedError, CheckSkippedError) as error:
            self.drop_out(error)

    def images_per_second(self, seconds: float) -> float:
        return self._ask(seconds, self.bench.runner.deadline)

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None

    def _ask(self, seconds: float, deadline: float) -> float:
        assert self._server is not None
        try:
            return self._server.ask(seconds, deadline)
        except CheckFailedError as error:
            self.close()  # A compiler that went on would slow the others.
            if str(error) == NO_GPU:
                raise CheckSkippedError("this PyTorch sees no GPU") from error
            raise
