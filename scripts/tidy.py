"""Runs clang-tidy on the files of a build, several times faster than one by one.

clang-tidy spends most of its time in the standard library's headers, anew for each file. So the
files of a target are joined and checked as one. Joining can cause false alarms, as when two files
have a private function of one name, so a source file is only found guilty when it is checked alone.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

DIAGNOSTIC = re.compile(r"^(?P<file>/.*?):(?P<line>\d+):\d+: (?:error|warning): .*$", re.MULTILINE)


def target_of(entry: dict[str, str]) -> str:
    return entry["command"].rpartition(" -o ")[2].partition(".dir/")[0]


def host_commands(build: Path) -> list[dict[str, str]]:
    """A file's first command for each instruction set.

    It leaves out nvcc's: the kernels are checked as the tests compile them, for the host. And it
    leaves out the files that the build makes or downloads.
    """
    commands: dict[tuple[str, ...], dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        is_source = not Path(entry["file"]).is_relative_to(build.resolve())
        if is_source and " -x cu " not in entry["command"]:
            commands.setdefault((entry["file"], *re.findall(r" -m\w+", entry["command"])), entry)
    return list(commands.values())


def files_to_join(commands: list[dict[str, str]], within: list[Path]) -> list[list[Path]]:
    """By target and macros. A file is listed once: clang-tidy tries each of its commands."""
    kinds = {
        Path(entry["file"]): (target_of(entry), *re.findall(r" -D\S+", entry["command"]))
        for entry in commands
    }
    groups = defaultdict(list)
    for file, kind in kinds.items():
        if any(file.is_relative_to(path.resolve()) for path in within):
            groups[kind].append(file)
    return sorted(groups.values(), key=len, reverse=True)


# The commands were made for GCC. The build itself finds shadowed names, and joining makes up more.
CLANG_FLAGS = ["-Wno-unknown-warning-option", "-Wno-shadow", "-ferror-limit=0"]


@dataclass
class Tidy:
    command: list[str]

    def run_joined(self, files: list[Path]) -> tuple[str, list[Path]]:
        """Returns the complaints, if any, and for each joined line the file that it came from."""
        lines = [(file, line) for file in files for line in file.read_text().splitlines()]
        skipped = "-readability-duplicate-include" if files[1:] else ""
        with tempfile.TemporaryDirectory() as folder:
            joined, overlay = Path(folder, "joined.cpp"), Path(folder, "overlay.json")
            joined.write_text("".join(f"{line}\n" for _, line in lines))
            # It poses as the first file, to get that one's flags and configuration.
            entry = {"type": "file", "name": str(files[0]), "external-contents": str(joined)}
            overlay.write_text(
                json.dumps({"version": 0, "use-external-names": False, "roots": [entry]})
            )
            command = [
                *self.command,
                f"--checks={skipped}",
                f"--vfsoverlay={overlay}",
                str(files[0]),
            ]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
        complaints = result.stdout + result.stderr + f"in {files[0]}\n" if result.returncode else ""
        return complaints, [file for file, _ in lines]

    def check(self, files: list[Path]) -> list[str]:
        """Returns what is wrong with the files, and with the headers that they include."""
        complaints, origins = self.run_joined(files)
        if not complaints:
            return []
        if len(files) == 1:
            return [complaints]

        found = list(DIAGNOSTIC.finditer(complaints))
        suspects = {origins[int(m["line"]) - 1] for m in found if Path(m["file"]) == files[0]}
        in_headers = [m[0] for m in found if Path(m["file"]) != files[0]]
        headers_clash = any("[clang-diagnostic-" in line for line in in_headers)
        if not found or headers_clash or len(suspects) == len(files):
            half = len(files) // 2
            return self.check(files[:half]) + self.check(files[half:])
        return in_headers + (self.check(sorted(suspects)) if suspects else [])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/lint"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("paths", type=Path, nargs="*", default=[Path()], help="files or folders")
    options = parser.parse_args()

    commands = host_commands(options.build)
    targets = files_to_join(commands, options.paths)
    if not targets:
        parser.error(f"{options.build} compiles no file in {', '.join(map(str, options.paths))}")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(commands))
        flags = [f"--extra-arg={flag}" for flag in CLANG_FLAGS]
        tidy = Tidy(["clang-tidy-22", "--quiet", "-p", folder, *flags])
        complaints = {text for texts in pool.map(tidy.check, targets) for text in texts}
    for text in sorted(complaints):
        print(text)
    print(f"clang-tidy checked {sum(map(len, targets))} files")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
