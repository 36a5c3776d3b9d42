"""The steps in order, each with its share of the time."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from . import CannotCheckError, pytorch
from .bench import Bench
from .dataset import write_dataset
from .programs import Programs
from .report import Report
from .runner import CheckFailedError, Runner, require
from .sanitizer import check_with_sanitizer
from .speed import check_speed
from .trainings import check_precisions, check_two_ranks

GPU_LINE = re.compile(r"^GPU \d+: (.*), compute capability (\d+)\..*", re.MULTILINE)
STATUS_NO_GPU = 77


def check_gpu_tests(bench: Bench) -> None:
    with bench.runner.check("gpu tests") as passed:
        finished = bench.runner.run([bench.programs.gpu_tests, "--gtest_brief=1"])
        require(finished.status != STATUS_NO_GPU, finished.output.strip().rpartition("\n")[2])
        if failed := re.findall(r"^\[  FAILED  \] (\w+\S*\.\S+)", finished.output, re.MULTILINE):
            names = list(dict.fromkeys(failed))
            raise CheckFailedError(f"{len(names)} failed, among them {', '.join(names[:5])}")
        finished.require_success()
        count = re.search(r"^\[  PASSED  \] ([1-9]\d* tests?)", finished.output, re.MULTILINE)
        if count is None:
            raise CheckFailedError("no test ran")
        passed.detail = count[1]


# Seconds out of 480. What a step leaves goes to the next, and the last 10 are for cleaning up.
ALL_SECONDS = 480
DOCTOR_SECONDS = 70
STEPS: list[tuple[Callable[[Bench], None], int]] = [
    (check_gpu_tests, 110),
    (check_precisions, 50),
    (check_two_ranks, 50),
    (check_speed, 100),
    (check_with_sanitizer, 90),
]


def library_path(programs: Programs, report: Report) -> str:
    wheels = pytorch.needed_library_folders()
    if wheels:
        report.state(f"NVIDIA's libraries come from the wheels in {wheels[0].parent.parent}.")
    folders = [programs.libraries, os.environ.get("LD_LIBRARY_PATH"), *wheels]
    return ":".join(str(folder) for folder in folders if folder)


def run_doctor(programs: Programs, runner: Runner) -> str:
    """Its output, even if it failed."""
    with runner.check("doctor") as passed:
        finished = runner.run([programs.lockstep, "doctor"])
        finished.require_success()
        warnings = re.findall(r"^  warning +(.*)", finished.output, re.MULTILINE)
        passed.detail = "; ".join(["no check failed", *warnings])
    return runner.last_output


def run_all_steps(programs: Programs, scratch: Path, deadline: float, report: Report) -> None:
    variables = {"LD_LIBRARY_PATH": library_path(programs, report), "NCCL_SOCKET_IFNAME": "lo"}
    start = time.monotonic()
    scale = (deadline - start) / ALL_SECONDS
    runner = Runner(report, variables, start + DOCTOR_SECONDS * scale)

    diagnosis = run_doctor(programs, runner)
    if absence := re.search(r"^No GPU: (.*)\. Training uses", diagnosis, re.MULTILINE):
        raise CannotCheckError(f"there is no GPU to check: {absence[1]}")
    gpus = list(GPU_LINE.finditer(diagnosis))
    if not gpus:
        report.state("The doctor failed before it found a GPU, so no other step ran.")
        return
    is_stand_in = gpus[0][1].startswith("Stand-in")
    if is_stand_in:
        report.state("**This ran on the host stand-in, not a GPU.** It shows nothing of hardware.")
    for gpu in gpus:
        report.state(gpu[0])

    bench = Bench(programs, runner, scratch, len(gpus), int(gpus[0][2]) >= 8, is_stand_in)
    workload = bench.workload
    write_dataset(
        bench.data,
        max(workload.batch * workload.steps, workload.timed_batch * workload.timed_steps),
    )
    for step, seconds in STEPS:
        runner.deadline += seconds * scale
        step(bench)
