"""Images per second on one GPU, beside PyTorch."""

import os
import statistics
import time

from . import HOME, pytorch
from .bench import Bench, Run
from .runner import CheckSkippedError

SAMPLES = 5
WARM_UP_SAMPLES = 2


def timing_flags(bench: Bench, precision: str) -> list[str]:
    return [
        f"--precision={precision}",
        f"--global-batch-size={bench.workload.timed_batch}",
        f"--max-steps={bench.workload.timed_steps}",
        f"--print-freq={bench.workload.timed_steps // SAMPLES}",
    ]


def train_in_pytorch(bench: Bench, precision: str) -> Run:
    try:
        packages = ("torch", "torchvision", "safetensors", "numpy")
        pytorch.package_folders(*packages, seconds=max(bench.runner.deadline - time.monotonic(), 1))
    except pytorch.NoPackagesError as error:
        raise CheckSkippedError(f"{error}; name another Python in LOCKSTEP_TORCH_PYTHON") from error
    if bench.is_stand_in and precision == "tf32":
        raise CheckSkippedError("PyTorch cannot use the stand-in, and the CPU has no tf32")
    run = bench.new_run()
    flags = ["--dataset=cifar10", f"--arch={bench.workload.arch}", "--channels-last"]
    flags += [f"--device={'cpu' if bench.is_stand_in else 'cuda'}", f"--save-dir={run.folder}"]
    flags += timing_flags(bench, precision)
    script = HOME / "compare" / "torch_train.py"
    own_libraries = os.environ.get("LD_LIBRARY_PATH", "")
    finished = bench.runner.run(
        [pytorch.python(), "-B", script, bench.data, *flags],
        {"RANK": "0", "WORLD_SIZE": "1", "LD_LIBRARY_PATH": own_libraries},
    )
    if "PyTorch sees no GPU" in finished.output:
        raise CheckSkippedError("this PyTorch sees no GPU")
    finished.require_success()
    return run


def describe_speed(bench: Bench, run: Run) -> str:
    warm = run.per_step("images_per_second")[WARM_UP_SAMPLES:]
    text = f"{statistics.median(warm):.0f} images/s ({min(warm):.0f} to {max(warm):.0f})"
    return f"{text} on the host, not on a GPU" if bench.is_stand_in else text


def check_speed(bench: Bench) -> None:
    for precision in ("bf16", "tf32") if bench.has_bf16_and_tf32 else ("fp16", "fp32"):
        title = (
            f"speed of {bench.workload.arch} in {precision} at batch {bench.workload.timed_batch}"
        )
        flags = ["--device=cuda", "--no-validate", *timing_flags(bench, precision)]
        with bench.runner.check(f"{title}: Lockstep") as passed:
            passed.detail = describe_speed(bench, bench.train(*flags))
        with bench.runner.check(f"{title}: Lockstep --no-deterministic") as passed:
            passed.detail = describe_speed(bench, bench.train(*flags, "--no-deterministic"))
        with bench.runner.check(f"{title}: PyTorch") as passed:
            passed.detail = describe_speed(bench, train_in_pytorch(bench, precision))
