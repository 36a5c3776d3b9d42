"""Finds PyTorch, and NVIDIA's libraries in its wheels."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

from . import HOME

LIST_PACKAGES = """
import importlib.util, sys
for name in sys.argv[1:]:
    print(*importlib.util.find_spec(name).submodule_search_locations, sep="\\n")
"""


def python() -> str:
    of_comparisons = HOME.parent / "build" / "torch-venv" / "bin" / "python"
    default = str(of_comparisons) if of_comparisons.exists() else sys.executable
    return os.environ.get("LOCKSTEP_TORCH_PYTHON") or default


def package_folders(*names: str) -> list[Path]:
    """Empty unless that Python has them all. It imports none, which would take seconds."""
    command = [python(), "-c", LIST_PACKAGES, *names]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [Path(line) for line in listing.stdout.splitlines()]


def needed_library_folders() -> list[Path]:
    """Those of the wheels, unless the system has its own cuDNN and NCCL."""
    try:
        for soname in ("libcudnn.so.9", "libnccl.so.2"):
            ctypes.CDLL(soname)
    except OSError:
        return sorted(path for root in package_folders("nvidia") for path in root.glob("*/lib"))
    return []
