"""Makes and opens the self-contained copy of the check."""

import lzma
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from . import HOME, CannotCheckError
from .programs import Programs

ARCHIVE = HOME / "programs.zip"
ARCHITECTURE = HOME / "architecture"
SCRIPTS = (
    "gpu-check",
    "compare/torch_accuracy.py",
    "compare/torch_models.py",
    "compare/torch_step.py",
    "compare/torch_train.py",
)
MOST_BYTES = 40_000_000
# The first makes machine code more regular. The second searches as little as the fast presets, but
# chooses among its matches as the slow ones do.
FILTERS = (
    {"id": lzma.FILTER_X86},
    {"id": lzma.FILTER_LZMA2, "preset": 1, "mode": lzma.MODE_NORMAL, "nice_len": 32},
)
# The C library must match the machine's loader, and the driver's library its kernel.
LEFT_TO_THE_MACHINE = re.compile(r"(ld-.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|cuda))\.so")


def shared_libraries(program: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False)
    if listing.returncode != 0 or "not found" in listing.stdout:
        raise CannotCheckError(f"ldd cannot find all the libraries of {program}")
    found = re.findall(r"^\s*(\S+) => (.+) \(0x", listing.stdout, re.MULTILINE)
    return {name: Path(path) for name, path in found if not LEFT_TO_THE_MACHINE.match(name)}


def without_symbols(program: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, program.name)
        if subprocess.run(["strip", "-o", copy, program], check=False).returncode != 0:
            raise CannotCheckError(f"strip cannot copy {program}")
        return copy.read_bytes()


def require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise CannotCheckError(f"{folder} is not empty; give --pack a new folder")


def pack(programs: Programs, architecture: int | None, folder: Path) -> int:
    """Returns the folder's size in bytes."""
    members: dict[str, Path] = {}
    for name, program in programs.by_name().items():
        members[f"bin/{name}"] = program
        members |= {f"lib/{key}": path for key, path in shared_libraries(program).items()}

    (folder / "compare").mkdir(parents=True)
    for script in SCRIPTS:
        shutil.copy(HOME / script, folder / script)
    without_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(HOME / "gpu_check", folder / "gpu_check", ignore=without_caches)
    if architecture is not None:
        (folder / ARCHITECTURE.name).write_text(f"{architecture}\n")
    with zipfile.ZipFile(folder / ARCHIVE.name, "w") as archive:
        for name, path in members.items():
            # zipfile's own LZMA has only one, slow setting.
            archive.writestr(name, lzma.compress(without_symbols(path), filters=FILTERS))
        largest = max(archive.infolist(), key=lambda member: member.compress_size)

    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    if size >= MOST_BYTES:
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise CannotCheckError(
            f"a pack must stay under {MOST_BYTES / 1e6:.0f} MB, but this one takes "
            f"{size / 1e6:.1f}, and {largest.filename} alone {largest.compress_size / 1e6:.1f}; "
            "pack a Release build for one generation of GPU"
        )
    return size


def unpack(folder: Path) -> Programs:
    try:
        with zipfile.ZipFile(ARCHIVE) as archive:
            archive.extractall(folder)
        for member in folder.glob("*/*"):
            member.write_bytes(lzma.decompress(member.read_bytes()))
        architecture = int(ARCHITECTURE.read_text()) if ARCHITECTURE.exists() else None
    except (zipfile.BadZipFile, lzma.LZMAError, ValueError) as error:
        raise CannotCheckError(f"the pack {HOME} is damaged; copy it again ({error})") from error
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)
    return Programs(folder / "bin", folder / "bin" / "gpu_tests", folder / "lib", architecture)
