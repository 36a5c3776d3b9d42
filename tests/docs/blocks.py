"""What each language's fenced blocks must be. Those of `sh` are run by commands.py."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from .page import Page, Problem
from .project import BUILD, ROOT, TRAINERS, project_files
from .scratch import new_scratch

LEFT_OUT = re.compile(r"// \.\.\..*|/\* \.\.\. \*/")
LITERAL_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'\\?.')|//.*|/\*[\s\S]*?\*/""")


def squeezed(code: str) -> str:
    return "".join(code.split())


def bare_cpp(code: str) -> str:
    """Without white space, and without comments, which no compiler checks."""
    return squeezed(LITERAL_OR_COMMENT.sub(r"\1", code))


@cache
def compiled_code() -> list[str]:
    commands = json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
    files = {Path(command["file"]) for command in commands}.union(project_files("*.h"))
    for joined in [file for file in files if "unity" in file.parts]:
        files.update(map(Path, re.findall(r'#include "(/.*)"', joined.read_text(encoding="utf-8"))))
    # A build without CUDA must come to the same verdict.
    files.update(ROOT.glob("tensor/src/cuda/**/*.*"), ROOT.glob("dist/src/nccl/*"))
    return [bare_cpp(file.read_text(encoding="utf-8")) for file in files if file.exists()]


def has_in_order(source: str, pieces: Iterable[str]) -> bool:
    for piece in pieces:
        if piece not in source:
            return False
        source = source.partition(piece)[2]
    return True


def check_cpp(code: str) -> str | None:
    pieces = [piece for piece in map(bare_cpp, LEFT_OUT.split(code)) if piece]
    if any(has_in_order(source, pieces) for source in compiled_code()):
        return None
    return (
        "no file that the build compiles has this code. Quote one, with `// ...` for lines that "
        "you leave out, or run the code in a test in tests/docs/snippets_test.cpp"
    )


def check_cmake(code: str) -> str | None:
    files = [*ROOT.glob("examples/*/CMakeLists.txt"), *ROOT.glob("tests/package/*/CMakeLists.txt")]
    if any(squeezed(code) in squeezed(file.read_text(encoding="utf-8")) for file in files):
        return None
    return "no project in examples/ or tests/package/ has these lines. Quote one"


def check_toml(code: str) -> str | None:
    failures = []
    with new_scratch() as scratch:
        (scratch.folder / "page.toml").write_text(code, encoding="utf-8")
        for trainer in TRAINERS:
            failure = scratch.run([trainer, "DATA", "--config", "page.toml", "--max-steps", "1"])
            if failure is None:
                return None
            failures.append(failure)
    return "no trainer takes this file: " + "; ".join(failures)


def check_syntax(parse: Callable[[str], object], code: str) -> str | None:
    try:
        parse(code)
    except (SyntaxError, ValueError) as error:
        return f"this does not parse: {error}"
    return None


CHECKS: dict[str, Callable[[str], str | None]] = {
    "cmake": check_cmake,
    "cpp": check_cpp,
    "json": lambda code: check_syntax(json.loads, code),
    "python": lambda code: check_syntax(ast.parse, code),
    "toml": check_toml,
}


def check_blocks(page: Page) -> Iterator[Problem]:
    for block in page.blocks():
        if block.language in CHECKS:
            if failure := CHECKS[block.language](block.code):
                yield Problem(block.line, failure)
        elif block.language not in ("sh", "text"):
            choices = ", ".join([*CHECKS, "sh"])
            yield Problem(block.line, f"a fence needs a language: {choices}, or text for output")
