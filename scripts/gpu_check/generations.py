"""Generations of GPU, numbered as CMake does: 75 is compute capability 7.5."""

import re
import subprocess

H100 = 90
OLDEST = 75


def architectures_here() -> list[int]:
    """Of the GPUs that nvidia-smi lists, if it is there and works."""
    command = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        listing = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return [int(major + minor) for major, minor in re.findall(r"(?m)^(\d+)\.(\d)$", listing)]


def describe_misfit(packed: int, found: int) -> str:
    """Empty if the pack's machine code runs on such a GPU."""
    if packed <= found and packed // 10 == found // 10:
        return ""
    effect = "cannot run its kernels" if found < packed else "must compile its kernels from PTX"
    return (
        f"this pack is built for sm_{packed}, so a GPU of sm_{found} {effect}; "
        f"pack again with --architecture {found}"
    )
