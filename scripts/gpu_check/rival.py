"""Runs the scripts in compare/ that do in PyTorch what a step does in Lockstep."""

import os
import time

from . import HOME, pytorch
from .bench import Bench
from .runner import CheckSkippedError, Command

NO_GPU = "PyTorch sees no GPU"


def pytorch_command(bench: Bench, script: str, *flags: str) -> Command:
    """Skips the check if there is no PyTorch. On the stand-in, PyTorch has only the CPU."""
    try:
        packages = ("torch", "torchvision", "safetensors", "numpy")
        pytorch.package_folders(*packages, seconds=max(bench.runner.deadline - time.monotonic(), 1))
    except pytorch.NoPackagesError as error:
        raise CheckSkippedError(f"{error}; name another Python in LOCKSTEP_TORCH_PYTHON") from error
    device = "cpu" if bench.is_stand_in else "cuda"
    return [pytorch.python(), "-B", HOME / "compare" / script, f"--device={device}", *flags]


def pytorch_variables() -> dict[str, str]:
    """PyTorch brings its own libraries, so it does not get the folders that were found for us."""
    return {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
