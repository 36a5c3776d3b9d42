"""Finds PyTorch, and the packages beside it."""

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


class NoPackagesError(Exception):
    """Says why."""


def python() -> str:
    of_comparisons = HOME.parent / "build" / "torch-venv" / "bin" / "python"
    default = str(of_comparisons) if of_comparisons.exists() else sys.executable
    return os.environ.get("LOCKSTEP_TORCH_PYTHON") or default


def package_folders(*names: str, seconds: float) -> list[Path]:
    """It imports none of them, but on a cold network disk even starting Python is slow."""
    command = [python(), "-c", LIST_PACKAGES, *names]
    try:
        listing = subprocess.check_output(
            command, stderr=subprocess.DEVNULL, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired as error:
        raise NoPackagesError(f"{python()} gave no answer in {seconds:.3g} s") from error
    except OSError as error:
        raise NoPackagesError(f"{python()} cannot start: {error.strerror}") from error
    except subprocess.CalledProcessError as error:
        raise NoPackagesError(f"{python()} lacks {' or '.join(names)}") from error
    return [Path(line) for line in listing.splitlines()]
