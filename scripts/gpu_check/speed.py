"""Images per second on one GPU, in turns with PyTorch, and the ratio to PyTorch's best."""

import time
from contextlib import closing
from dataclasses import replace

from .bench import Bench
from .contenders import Case, Contender, Lockstep, PyTorch
from .report import Verdict

WINDOW_SECONDS = 2
MOST_ROUNDS = 3
# About what a case takes if nothing is compiled. No compilation may take it from another case.
LEAST_SECONDS = 30
# What one round takes of it.
ROUND_SECONDS = 20
# Three processes hold ResNet50's activations at once.
MEMORY_MIB_FOR_LARGE_BATCH = 30_000


def main_cases(bench: Bench) -> list[Case]:
    precision = bench.narrow_precision
    if bench.is_stand_in:
        return [Case(bench.workload.arch, "cifar10", 2, precision)]
    photos = 128 if bench.memory_mib >= MEMORY_MIB_FOR_LARGE_BATCH else 32
    return [
        Case("resnet18", "cifar10", 128, precision),
        Case("resnet18", "cifar10", 512, precision),
        Case("resnet50", "imagenet", photos, precision),
    ]


def report_speed(bench: Bench, contender: Contender) -> None:
    detail = contender.problem
    if contender.verdict is Verdict.PASSED:
        speeds = contender.speeds
        detail = f"{contender.speed:.0f} images/s"
        if len(speeds) > 1:
            detail += f" ({min(speeds):.0f} to {max(speeds):.0f} in {len(speeds)} windows)"
        if bench.is_stand_in:
            detail += " on the host, not on a GPU"
    bench.runner.report.add(contender.title, contender.verdict, detail)


def report_ratio(bench: Bench, ours: Contender, rivals: list[PyTorch]) -> None:
    timed = [rival for rival in rivals if rival.speeds]
    if ours.verdict is not Verdict.PASSED or not timed:
        return
    best = max(timed, key=lambda rival: rival.speed)
    ratio = f"{ours.speed / best.speed:.2f} times"
    verdict, detail = Verdict.PASSED, f"{ratio} PyTorch's best, which is {best.name}"
    if missing := [rival.name for rival in rivals if not rival.speeds]:
        verdict = Verdict.WARNING
        detail = f"{ratio} {best.name}; the best is unknown, as {missing[0]} was not timed"
    bench.runner.report.add(f"{ours.case.title}: ratio", verdict, detail)


def time_case(bench: Bench, case: Case, variants: list[str], share: float, later: int) -> None:
    """Further rounds must fit in `share` of the time left. `later` cases are still to come."""
    start, deadline = time.monotonic(), bench.runner.deadline
    window = 0 if bench.is_stand_in else WINDOW_SECONDS
    ours: Contender = Lockstep(bench, case)
    ours_otherwise = [Lockstep(bench, case, flag) for flag in variants]
    graphed = ("PyTorch compiled with CUDA graphs", "--compile=reduce-overhead")
    with (
        closing(PyTorch(bench, case, "PyTorch eager")) as eager,
        closing(PyTorch(bench, case, *graphed)) as compiled,
    ):
        # One at a time, because each picks its kernels by timing them.
        last_start = deadline - min(ROUND_SECONDS, (deadline - start) / 2)
        eager.warm_up(last_start)
        compiled.warm_up(last_start - later * LEAST_SECONDS)
        round_seconds = 0.0
        for number in range(MOST_ROUNDS):
            began = time.monotonic()
            if number > 0 and began + 1.5 * round_seconds > start + share * (deadline - start):
                break
            for contender in (ours, compiled, eager):
                contender.take_turn(window)
            round_seconds = time.monotonic() - began
            for variant in ours_otherwise if number == 0 else ():
                variant.take_turn(window)
    for contender in (ours, *ours_otherwise, eager, compiled):
        report_speed(bench, contender)
    report_ratio(bench, ours, [eager, compiled])


def check_speed(bench: Bench) -> None:
    cases = main_cases(bench)
    for number, case in enumerate(cases):
        later = len(cases) - number - 1
        variants = ["--no-cuda-graph", "--no-deterministic"] if number == 0 else ["--no-cuda-graph"]
        # ResNet50 takes about as long to compile as the other two together.
        time_case(bench, case, variants, share=1 / (later + 2) if later else 1, later=later)

    if bench.is_stand_in:
        return
    usual = replace(cases[0], precision="tf32" if bench.has_bf16_and_tf32 else "fp32")
    if bench.runner.deadline - time.monotonic() < 2 * LEAST_SECONDS:
        bench.runner.report.add(usual.title, Verdict.SKIPPED, "no time is left; raise --minutes")
    else:
        time_case(bench, usual, ["--no-deterministic"], share=1, later=0)
