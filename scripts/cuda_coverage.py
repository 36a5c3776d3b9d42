"""Runs the cuda-host tests, and says which share of the CUDA backend's lines they execute.

The build must have been made with -DLOCKSTEP_CUDA_COVERAGE=ON.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BACKEND = [
    "tensor/src/cuda",
    "tensor/internal/lockstep/internal/cuda",
    "dist/src/gpu",
    "dist/src/nccl",
]
LEAST_PERCENT = 90

Lines = dict[int, bool]
"""For each line with code, whether it ran."""


def lines_by_file(objects: Path) -> dict[Path, Lines]:
    """A line of a header or a template has run if any copy of it has."""
    files: dict[Path, Lines] = defaultdict(dict)
    for notes in objects.rglob("*.gcno"):
        command = ["gcov", "--json-format", "--stdout", str(notes)]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        for file in report["files"]:
            path = Path(report["current_working_directory"], file["file"]).resolve()
            if not any(path.is_relative_to(ROOT / folder) for folder in BACKEND):
                continue
            lines = files[path.relative_to(ROOT)]
            for line in file["lines"]:
                number = line["line_number"]
                lines[number] = lines.get(number, False) or line["count"] > 0
    return files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    objects = options.build / "tests/cuda/CMakeFiles/cuda_backend_on_host.dir"
    if not any(objects.rglob("*.gcno")):
        parser.error(f"{options.build} was built without CUDA, or without LOCKSTEP_CUDA_COVERAGE")
    for counts in objects.rglob("*.gcda"):
        counts.unlink()
    ctest = ["ctest", "--test-dir", str(options.build), "--parallel", str(options.jobs)]
    ctest += ["-L", "cuda-host", "--output-on-failure", "--no-tests=error"]
    if subprocess.run(ctest, check=False).returncode != 0:
        return 1

    files = lines_by_file(objects)
    for path, lines in sorted(files.items()):
        if missed := [str(number) for number, ran in sorted(lines.items()) if not ran]:
            print(f"not executed: {path}:{','.join(missed)}")
    ran = [has_run for lines in files.values() for has_run in lines.values()]
    percent = 100 * sum(ran) / len(ran)
    print(f"{sum(ran)} of {len(ran)} lines ran: {percent:.1f}%, of at least {LEAST_PERCENT}%")
    return 0 if percent >= LEAST_PERCENT else 1


if __name__ == "__main__":
    sys.exit(main())
