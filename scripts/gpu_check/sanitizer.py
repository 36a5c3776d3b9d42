"""NVIDIA's compute-sanitizer, on every operation and on a training."""

import os
import re
import shutil

from .bench import Bench
from .runner import CheckSkippedError, Command, require

# cuDNN's and cuBLAS's kernels are too slow under the tools that follow every shared access.
OWN_KERNELS = ["--kernel-name", "kns=lockstep"]
FINDING = re.compile(r"^=* *(.*(?:Invalid|Race reported|Barrier error|Error:).*)", re.MULTILINE)


def find_sanitizer() -> str | None:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("compute-sanitizer") or shutil.which(f"{toolkit}/bin/compute-sanitizer")


def sanitize(bench: Bench, name: str, options: list[str], command: Command) -> None:
    with bench.runner.check(name) as passed:
        sanitizer = find_sanitizer()
        if sanitizer is None:
            raise CheckSkippedError("compute-sanitizer is not in PATH, nor in CUDA_HOME")
        # The libraries probe with calls that fail, and Lockstep checks its own.
        common = ["--error-exitcode=1", "--report-api-errors=no", "--print-limit=10"]
        finished = bench.runner.run(
            [sanitizer, *common, *options, *command], {"LOCKSTEP_CUDA_CACHE": "0"}
        )
        if "Device not supported" in finished.output:
            raise CheckSkippedError("compute-sanitizer does not support this device or sandbox")
        if finding := FINDING.search(finished.output):
            require(finished.status == 0, finding[1])
        finished.require_success()
        passed.detail = "no error"


def check_with_sanitizer(bench: Bench) -> None:
    doctor: Command = [bench.programs.lockstep, "doctor", "--skip-collectives"]
    flags = ["--device=cuda", "--precision=fp16", "--batch-size=4", "--max-steps=5"]
    # Two eager steps show each tensor's bounds. The others are replays, within the graph's pool.
    training = bench.training(bench.new_run(), *flags, "--no-validate")
    sanitize(bench, "memcheck of each operation", ["--tool=memcheck"], doctor)
    sanitize(bench, "racecheck of Lockstep's kernels", ["--tool=racecheck", *OWN_KERNELS], doctor)
    sanitize(bench, "memcheck of a training", ["--tool=memcheck"], training)
