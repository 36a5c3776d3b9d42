"""Finds the programs that the check runs."""

from dataclasses import dataclass
from pathlib import Path

from . import CannotCheckError

APPS = ("lockstep", "train_cifar", "train_imagenet", "train_mnist")


@dataclass(frozen=True)
class Programs:
    apps: Path
    """The folder of those in APPS."""
    gpu_tests: Path
    libraries: Path | None = None
    """The shared libraries that came with a pack."""
    architecture: int | None = None
    """The GPU generation that a pack was built for, such as 90."""

    @property
    def lockstep(self) -> Path:
        return self.apps / "lockstep"

    @property
    def train_cifar(self) -> Path:
        return self.apps / "train_cifar"

    def by_name(self) -> dict[str, Path]:
        """The stand-in's build does not have all of APPS."""
        apps = {name: self.apps / name for name in APPS if (self.apps / name).is_file()}
        return apps | {"gpu_tests": self.gpu_tests}


def programs_in(build: Path, stand_in: bool) -> Programs:
    tests = build.resolve() / "tests" / "cuda"
    if stand_in:
        programs = Programs(tests / "apps", tests / "cuda_host_tests")
    else:
        programs = Programs(build.resolve() / "apps", tests / "gpu_tests")
    for path in (programs.lockstep, programs.train_cifar, programs.gpu_tests):
        if not path.is_file():
            raise CannotCheckError(
                f"there is no {path}; run scripts/build with the CUDA toolkit, cuDNN and NCCL"
            )
    return programs
