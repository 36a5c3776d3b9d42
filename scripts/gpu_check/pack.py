"""Makes and opens the self-contained copy of the check."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

from . import HOME, CannotCheckError
from .programs import Programs

# oneDNN and the Unicode tables behind libarchive take 70 MB until they are compressed.
ARCHIVE = HOME / "programs.zip"
PROGRAM_NAMES = ("lockstep", "train_cifar", "gpu_tests")
# The C library must match the machine's loader, and the driver's library its kernel.
LEFT_TO_THE_MACHINE = re.compile(r"(ld-.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|cuda))\.so")


def shared_libraries(program: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False)
    if listing.returncode != 0 or "not found" in listing.stdout:
        raise CannotCheckError(f"ldd cannot find all the libraries of {program}")
    found = re.findall(r"^\s*(\S+) => (.+) \(0x", listing.stdout, re.MULTILINE)
    return {name: Path(path) for name, path in found if not LEFT_TO_THE_MACHINE.match(name)}


def pack(programs: Programs, folder: Path) -> int:
    """Returns the folder's size in bytes."""
    if folder.exists() and any(folder.iterdir()):
        raise CannotCheckError(f"{folder} is not empty; give --pack a new folder")
    members: dict[str, Path] = {}
    for name in PROGRAM_NAMES:
        members[name] = getattr(programs, name)
        members |= {f"lib/{key}": path for key, path in shared_libraries(members[name]).items()}

    (folder / "compare").mkdir(parents=True)
    for script in ("gpu-check", "compare/torch_train.py", "compare/torch_models.py"):
        shutil.copy(HOME / script, folder / script)
    without_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(HOME / "gpu_check", folder / "gpu_check", ignore=without_caches)
    with zipfile.ZipFile(
        folder / ARCHIVE.name, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name, path in members.items():
            archive.write(path, name)
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def unpack(folder: Path) -> Programs:
    try:
        with zipfile.ZipFile(ARCHIVE) as archive:
            archive.extractall(folder)
    except zipfile.BadZipFile as error:
        raise CannotCheckError(f"{ARCHIVE} is damaged; copy it again ({error})") from error
    lockstep, train_cifar, gpu_tests = (folder / name for name in PROGRAM_NAMES)
    for program in (lockstep, train_cifar, gpu_tests):
        program.chmod(0o755)
    return Programs(lockstep, train_cifar, gpu_tests, folder / "lib")
