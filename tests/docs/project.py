"""Where the checkout's files and the built programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("LOCKSTEP_BUILD_DIR", "build")
APPS = BUILD / "apps"

TRAINERS = ("train_mnist", "train_cifar", "train_imagenet")
PROGRAMS = ("lockstep", *TRAINERS)


def project_files(pattern: str) -> list[Path]:
    """Leaves out what else lies in a checkout, such as builds and runs."""
    folders = [ROOT / name for name in ("docs", "examples", "scripts")]
    folders += [file.parent for file in ROOT.glob("*/CMakeLists.txt")]
    below = [file for folder in folders for file in folder.rglob(pattern)]
    return sorted([*ROOT.glob(pattern), *below])
