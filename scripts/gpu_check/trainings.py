"""Short trainings: in each precision, and on two ranks."""

import statistics

from .bench import Bench, Run
from .report import Verdict
from .runner import CheckSkippedError, Command, require

FIRST_LOSS_TOLERANCE = {"fp32": 1e-4, "tf32": 1e-2, "bf16": 5e-2, "fp16": 1e-2}

# NCCL refuses two ranks on one GPU unless they pose as two hosts.
AS_SEPARATE_HOSTS = (
    "export NCCL_HOSTID=lockstep-$RANK NCCL_NET=Socket NCCL_IB_DISABLE=1 NCCL_P2P_DISABLE=1 "
    'NCCL_SHM_DISABLE=1 NCCL_NVLS_ENABLE=0; exec "$@"'
)


def train(bench: Bench, steps: int, *flags: str, under: Command = ()) -> Run:
    recipe = [f"--global-batch-size={bench.workload.batch}", "--print-freq=1"]
    return bench.train(*recipe, f"--max-steps={steps}", *flags, under=under)


def require_learning(run: Run) -> str:
    losses = run.per_step("loss")
    last = statistics.fmean(losses[-len(losses) // 4 :])
    course = f"the loss went from {losses[0]:.4f} to {last:.4f} in {len(losses)} steps"
    require(last < 0.8 * losses[0], f"it did not learn: {course}")
    return course


def require_same_weights(run: Run, other: Run | None, other_name: str) -> str:
    if other is None:
        raise CheckSkippedError(f"it ran, but {other_name} failed, so nothing can be compared")
    same = run.summary()["weights_sha256"] == other.summary()["weights_sha256"]
    require(same, f"the weights differ from those of {other_name}")
    return f"the weights equal those of {other_name}"


def check_precision(bench: Bench, precision: str, cpu_loss: float | None) -> None:
    flags = ["--device=cuda", f"--precision={precision}"]
    run = None
    with bench.runner.check(f"training in {precision}") as passed:
        if precision in ("tf32", "bf16") and not bench.has_bf16_and_tf32:
            raise CheckSkippedError("it needs compute capability 8.0")
        run = train(bench, bench.workload.steps, *flags)
        first = run.per_step("loss")[0]
        tolerance = FIRST_LOSS_TOLERANCE[precision]
        is_close = cpu_loss is None or abs(first - cpu_loss) <= tolerance * cpu_loss
        require(is_close, f"the first loss is {first}, but {cpu_loss} on the CPU")
        passed.detail = require_learning(run)

    # Each precision has engines of its own.
    if run is not None:
        with bench.runner.check(f"the same bits again in {precision}") as passed:
            again = train(bench, bench.workload.steps, *flags)
            passed.detail = require_same_weights(again, run, "the first run")


def check_precisions(bench: Bench) -> None:
    cpu_loss = None
    with bench.runner.check("training on the CPU, for reference") as passed:
        cpu_loss = train(bench, 1, "--device=cpu").per_step("loss")[0]
        passed.detail = f"{bench.workload.arch}, with a first loss of {cpu_loss:.4f}"

    for precision in FIRST_LOSS_TOLERANCE:
        check_precision(bench, precision, cpu_loss)


def check_two_ranks(bench: Bench) -> None:
    def train_over(backend: str, *wrapper: str) -> Run:
        launch: Command = [bench.programs.lockstep, "launch", "-n", "2", "--", *wrapper]
        flags = ["--device=cuda", f"--dist-backend={backend}", "--sync-bn", "--dist-timeout=30"]
        return train(bench, bench.workload.steps, *flags, under=launch)

    over_gloo = None
    with bench.runner.check("two ranks over Gloo") as passed:
        over_gloo = train_over("gloo")
        passed.detail = require_learning(over_gloo)

    if bench.gpus > 1:
        with bench.runner.check("two ranks over NCCL") as passed:
            passed.detail = require_same_weights(train_over("nccl"), over_gloo, "Gloo")
        return
    name = "two ranks over NCCL on one GPU, which NVIDIA does not support"
    with bench.runner.check(name, on_failure=Verdict.WARNING) as passed:
        over_nccl = train_over("nccl", "sh", "-c", AS_SEPARATE_HOSTS, "sh")
        passed.detail = require_same_weights(over_nccl, over_gloo, "Gloo")
