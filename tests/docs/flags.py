"""The pages name only flags that exist, and all that do."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache

from .page import Page, Problem, line_of
from .project import APPS, PROGRAMS, ROOT, project_files

OTHER_TOOLS = {
    "cmake": {"--build", "--install", "--parallel", "--prefix", "--target"},
    "mpirun": {"--bind-to", "--mca"},
    "slurm": {"--nodes", "--ntasks-per-node", "--open-mode", "--pty", "--requeue", "--signal"},
    "tar": {"--strip-components"},
    "tensorboard": {"--logdir"},
    "torchrun": {
        "--local-addr",
        "--no-python",
        "--rdzv-backend",
        "--rdzv-conf",
        "--rdzv-endpoint",
        "--rdzv-id",
        "--shutdown-timeout",
        "--signals-to-handle",
    },
}

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")


@cache
def help_of(*program: str) -> str:
    command = [str(APPS / program[0]), *program[1:], "--help"]
    return subprocess.check_output(command, text=True, timeout=60)


def subcommands_of(*program: str) -> list[str]:
    return re.findall(r"^  (\S+)", help_of(*program).partition("\nSubcommands:")[2], re.MULTILINE)


def flags_of(*program: str) -> set[str]:
    """Each spelling, short ones too."""
    rows = re.findall(r"^  (-[-\w,]+)", help_of(*program), re.MULTILINE)
    return {flag for row in rows for flag in row.split(",")}


def flags_with_subcommands(*program: str) -> set[str]:
    below = (flags_with_subcommands(*program, name) for name in subcommands_of(*program))
    return flags_of(*program).union(*below)


@cache
def program_flags() -> set[str]:
    return {flag for program in PROGRAMS for flag in flags_with_subcommands(program)}


@cache
def script_flags() -> set[str]:
    """From the sources: some scripts need PyTorch even for --help, and a lesson would just run."""
    scripts = "".join(path.read_text(encoding="utf-8") for path in project_files("*.py"))
    lessons = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("apps/lessons/*.cpp"))
    return {
        *re.findall(r'\badd(?:_argument)?\(\s*"(--[\w-]+)"', scripts),
        *re.findall(r'"(--[\w-]+)"', lessons),
        *re.findall(r"== (--[\w-]+)", (ROOT / "scripts/grade").read_text(encoding="utf-8")),
    }


def flags_in(page: Page) -> Iterator[tuple[str, int]]:
    """Each with its line. The first column of the page that translates PyTorch is PyTorch's."""
    text = page.text
    if page.path.name == "from-pytorch.md":
        text = re.sub(r"^\|[^|]*", "", text, flags=re.MULTILINE)
    return ((found[0].replace("_", "-"), line_of(found)) for found in FLAG.finditer(text))


def check_flags(page: Page) -> Iterator[Problem]:
    known = program_flags().union(script_flags(), *OTHER_TOOLS.values())
    for flag, line in flags_in(page):
        if flag not in known:
            advice = "If it is another tool's, add it to OTHER_TOOLS in tests/docs/flags.py"
            yield Problem(line, f"no program has {flag} in its --help. {advice}")


def undocumented_flags(pages: Iterable[Page]) -> set[str]:
    mentioned = {flag for page in pages for flag, _ in flags_in(page)}
    return {flag for flag in program_flags() if flag.startswith("--")} - mentioned
