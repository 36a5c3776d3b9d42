"""On the real CIFAR-10, Lockstep must learn about as well as PyTorch does by the same recipe."""

import re

from .bench import Bench
from .report import Verdict
from .rival import NO_GPU, pytorch_command, pytorch_variables
from .runner import CheckFailedError, CheckSkippedError, require

EPOCHS = 5
# The two draw different weights, orders and crops, so this must cover the luck of a seed.
TOLERANCE = 0.03


def recipe_of(bench: Bench) -> list[str]:
    """Without the warm-up, the first steps leave a short run's result to chance."""
    epochs = 1 if bench.is_stand_in else EPOCHS
    flags = [str(bench.cifar10), f"--arch={bench.workload.arch}", "--batch-size=128", "--lr=0.1"]
    flags += [f"--epochs={epochs}", "--warmup-epochs=1"]
    return [*flags, f"--precision={bench.narrow_precision}"]


def top1_of_lockstep(bench: Bench) -> float:
    run = bench.new_run()
    flags = [*recipe_of(bench), "--device=cuda", f"--save-dir={run.folder}"]
    bench.runner.run([bench.programs.train_cifar, *flags]).require_success()
    scores = run.summary()["validation"]
    return float(scores["correct_top1"] / scores["samples"])


def top1_of_pytorch(bench: Bench) -> float:
    command = pytorch_command(bench, "torch_accuracy.py", *recipe_of(bench))
    finished = bench.runner.run(command, pytorch_variables())
    if NO_GPU in finished.output:
        raise CheckSkippedError("this PyTorch sees no GPU")
    finished.require_success()
    if not (found := re.search(r"^top-1: (\S+)$", finished.output, re.MULTILINE)):
        raise CheckFailedError("it printed no accuracy")
    return float(found[1])


def check_accuracy(bench: Bench) -> None:
    title = f"accuracy of {bench.workload.arch} on CIFAR-10 in {bench.narrow_precision}"
    ours = theirs = None
    with bench.runner.check(f"{title}: Lockstep") as passed:
        if bench.cifar10 is None:
            raise CheckSkippedError("name the data set's folder in --cifar10")
        ours = top1_of_lockstep(bench)
        passed.detail = f"{ours:.2%}"
    if ours is None:
        return
    with bench.runner.check(f"{title}: PyTorch", on_failure=Verdict.WARNING) as passed:
        theirs = top1_of_pytorch(bench)
        passed.detail = f"{theirs:.2%}"
    if theirs is None:
        return
    with bench.runner.check(f"{title}: difference") as passed:
        passed.detail = f"{100 * (ours - theirs):+.2f} points"
        require(
            ours >= theirs - TOLERANCE,
            f"Lockstep is {100 * (theirs - ours):.2f} points behind PyTorch",
        )
