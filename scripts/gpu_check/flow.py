"""The steps in order, each with its share of the time."""

import re
import time
from collections.abc import Callable, Collection
from pathlib import Path

from . import CannotCheckError
from .accuracy import check_accuracy
from .bench import Bench
from .dataset import write_dataset
from .generations import describe_misfit
from .graphs import check_graphs
from .libraries import SEARCH_SECONDS, library_path
from .programs import Programs
from .report import Report, Verdict
from .runner import CheckFailedError, Runner, last_line, require
from .sanitizer import check_with_sanitizer
from .speed import check_speed
from .trainings import check_precisions, check_two_ranks

GPU_LINE = re.compile(r"^GPU \d+: (.*), compute capability (\d+)\.(\d), (\d+) MiB.*", re.MULTILINE)
STATUS_NO_GPU = 77


def check_gpu_tests(bench: Bench) -> None:
    with bench.runner.check("gpu tests") as passed:
        finished = bench.runner.run([bench.programs.gpu_tests, "--gtest_brief=1"])
        require(finished.status != STATUS_NO_GPU, last_line(finished.output))
        if failed := re.findall(r"^\[  FAILED  \] (\w+\S*\.\S+)", finished.output, re.MULTILINE):
            names = list(dict.fromkeys(failed))
            raise CheckFailedError(f"{len(names)} failed, among them {', '.join(names[:5])}")
        finished.require_success()
        count = re.search(r"^\[  PASSED  \] ([1-9]\d* tests?)", finished.output, re.MULTILINE)
        if count is None:
            raise CheckFailedError("no test ran")
        passed.detail = count[1]


# The steps after the doctor, and their shares of the time. What one leaves goes to the next,
# so the last is the one that can use any amount.
LATER_STEPS: dict[str, tuple[Callable[[Bench], None], int]] = {
    "tests": (check_gpu_tests, 110),
    "precisions": (check_precisions, 90),
    "two-ranks": (check_two_ranks, 50),
    "graphs": (check_graphs, 30),
    "sanitizer": (check_with_sanitizer, 90),
    "accuracy": (check_accuracy, 60),
    "speed": (check_speed, 100),
}
CLEANING_SHARE = 10
STEP_NAMES = ("doctor", *LATER_STEPS)
# It gives each of three trials of collectives 60 s, and must live to say which one hung.
DOCTOR_SECONDS = 60 + 3 * 60


def run_doctor(programs: Programs, runner: Runner, only_lists: bool) -> str:
    """Its output, even if it failed."""
    flags = ["--skip-operations", "--skip-collectives"] if only_lists else []
    with runner.check("finding the GPUs" if only_lists else "doctor") as passed:
        finished = runner.run([programs.lockstep, "doctor", *flags])
        finished.require_success()
        warnings = re.findall(r"^  warning +(.*)", finished.output, re.MULTILINE)
        passed.detail = "; ".join(["no check failed", *warnings])
    return runner.last_output


def require_fitting_pack(packed: int, architectures: set[int], report: Report) -> None:
    for found in sorted(architectures):
        if misfit := describe_misfit(packed, found):
            if found < packed:
                raise CannotCheckError(misfit)
            report.add("the pack's generation", Verdict.WARNING, misfit)


def run_later_steps(bench: Bench, names: Collection[str], deadline: float) -> None:
    steps = [step for name, step in LATER_STEPS.items() if name in names]
    if not steps:
        return
    workload = bench.workload
    write_dataset(bench.data, workload.batch * workload.steps)
    bench.runner.deadline = time.monotonic()
    all_shares = sum(share for _, share in steps) + CLEANING_SHARE
    seconds_per_share = (deadline - bench.runner.deadline) / all_shares
    for step, share in steps:
        bench.runner.deadline += share * seconds_per_share
        step(bench)


def run_steps(
    programs: Programs,
    names: Collection[str],
    cifar10: Path | None,
    scratch: Path,
    deadline: float,
    report: Report,
) -> None:
    seconds = max(deadline - time.monotonic(), 0)
    libraries = library_path(programs, min(SEARCH_SECONDS, seconds / 4), report.state)
    runner = Runner(report, {"LD_LIBRARY_PATH": libraries, "NCCL_SOCKET_IFNAME": "lo"})
    runner.deadline = min(time.monotonic() + max(DOCTOR_SECONDS, seconds / 2), deadline)

    diagnosis = run_doctor(programs, runner, only_lists="doctor" not in names)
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
    if left_out := [name for name in STEP_NAMES if name not in names]:
        report.state(f"--only left out: {', '.join(left_out)}.")
    if programs.architecture is not None:
        require_fitting_pack(programs.architecture, {int(gpu[2] + gpu[3]) for gpu in gpus}, report)

    bench = Bench(
        programs,
        runner,
        scratch,
        gpus=len(gpus),
        has_bf16_and_tf32=int(gpus[0][2]) >= 8,
        memory_mib=int(gpus[0][4]),
        is_stand_in=is_stand_in,
        cifar10=cifar10,
    )
    run_later_steps(bench, names, deadline)
