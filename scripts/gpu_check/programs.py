"""Finds the programs that the check runs."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import HOME, CannotCheckError


@dataclass(frozen=True)
class Programs:
    lockstep: Path
    train_cifar: Path
    gpu_tests: Path
    libraries: Path | None = None
    """The shared libraries that came with a packed copy."""


def build_checkout() -> Path:
    if subprocess.run([HOME / "build"], check=False).returncode != 0:
        raise CannotCheckError("scripts/build failed")
    return HOME.parent / os.environ.get("LOCKSTEP_BUILD_DIR", "build")


def programs_in(build: Path, stand_in: bool) -> Programs:
    tests = build.resolve() / "tests" / "cuda"
    apps = (tests if stand_in else build.resolve()) / "apps"
    gpu_tests = tests / ("cuda_host_tests" if stand_in else "gpu_tests")
    for path in (apps / "lockstep", apps / "train_cifar", gpu_tests):
        if not path.is_file():
            raise CannotCheckError(
                f"there is no {path}; run scripts/build with the CUDA toolkit, cuDNN and NCCL"
            )
    return Programs(apps / "lockstep", apps / "train_cifar", gpu_tests)
