"""Where the programs are to find their libraries."""

import ctypes
import os
import re
from collections.abc import Callable
from pathlib import Path

from . import pytorch
from .programs import Programs

SEARCH_SECONDS = 60


def needed_sonames(program: Path) -> list[str]:
    """Read from the program, because cuBLAS's name depends on the toolkit that built it."""
    names = re.findall(rb"lib(?:cublas|cudnn|nccl)\.so\.\d+", program.read_bytes())
    return sorted({name.decode() for name in names})


def is_installed(soname: str) -> bool:
    """The programs look in an active conda environment by themselves."""
    conda = os.environ.get("CONDA_PREFIX")
    if conda and Path(conda, "lib", soname).exists():
        return True
    try:
        ctypes.CDLL(soname)
    except OSError:
        return False
    return True


def wheel_folders(programs: Programs, seconds: float, say: Callable[[str], None]) -> list[Path]:
    """Those of all NVIDIA's wheels, which belong together, if they have what the system lacks."""
    missing = [name for name in needed_sonames(programs.lockstep) if not is_installed(name)]
    if not missing:
        return []
    lack = f"The system has no {' or '.join(missing)}"
    try:
        roots = pytorch.package_folders("nvidia", seconds=seconds)
    except pytorch.NoPackagesError as error:
        say(f"{lack}, and no wheels were found: {error}.")
        return []
    folders = sorted(folder for root in roots for folder in root.glob("*/lib"))
    if not any((folder / name).exists() for folder in folders for name in missing):
        say(f"{lack}, nor have the wheels of {pytorch.python()}.")
        return []
    say(f"{lack}, so NVIDIA's libraries come from the wheels in {folders[0].parent.parent}.")
    return folders


def library_path(programs: Programs, seconds: float, say: Callable[[str], None]) -> str:
    wheels = wheel_folders(programs, seconds, say)
    folders = [programs.libraries, os.environ.get("LD_LIBRARY_PATH"), *wheels]
    return ":".join(str(folder) for folder in folders if folder)
