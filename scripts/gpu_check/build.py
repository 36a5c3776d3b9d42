"""Builds the checkout: as it is configured, or for a pack."""

import os
import re
import subprocess
from pathlib import Path

from . import HOME, CannotCheckError

PACK_TARGETS = "lockstep_cli train_cifar train_imagenet train_mnist gpu_tests"
# With the same tools and flags, a pack's build gets all but the kernels from ccache.
SHARED_SETTING = re.compile(
    r"LOCKSTEP_(WERROR|\w+_(INCLUDE_DIR|LIBRARY|ARCHIVE))|CUDAToolkit_ROOT"
    r"|CMAKE_(PREFIX_PATH|CXX_FLAGS|(CXX|CUDA|CUDA_HOST)_COMPILER)"
)


def build_folder() -> Path:
    return HOME.parent / os.environ.get("LOCKSTEP_BUILD_DIR", "build")


def settings_of(build: Path) -> dict[str, str]:
    """Those in CMake's cache that have a value."""
    cache = build / "CMakeCache.txt"
    text = cache.read_text(errors="replace") if cache.exists() else ""
    entries = re.findall(r"^(\w+):\w+=(.+)", text, re.MULTILINE)
    return {name: value for name, value in entries if not value.endswith("NOTFOUND")}


def architecture_of(build: Path) -> int | None:
    """None unless it was configured for just one."""
    single = re.fullmatch(r"(\d+)(-real)?", settings_of(build).get("CMAKE_CUDA_ARCHITECTURES", ""))
    return int(single[1]) if single else None


def build_checkout() -> Path:
    if subprocess.run([HOME / "build"], check=False).returncode != 0:
        raise CannotCheckError("scripts/build failed")
    return build_folder()


def build_for_pack(architecture: int) -> Path:
    """In a folder beside the usual one, since ccache may compare relative paths."""
    folder = Path(f"{build_folder()}-pack")
    usual = settings_of(build_folder())
    settings = {name: usual[name] for name in usual if SHARED_SETTING.fullmatch(name)}
    settings |= {"LOCKSTEP_CUDA": "ON", "CMAKE_CUDA_ARCHITECTURES": str(architecture)}
    script = f'source "$0"; configure "$@"; compile {PACK_TARGETS}'
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    building = subprocess.run(
        ["bash", "-c", script, HOME / "common.sh", *flags],
        env=os.environ | {"LOCKSTEP_BUILD_DIR": str(folder)},
        check=False,
    )
    if building.returncode != 0:
        raise CannotCheckError(f"the build for sm_{architecture} in {folder} failed")
    return folder
