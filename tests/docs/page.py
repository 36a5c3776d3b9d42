"""A Markdown page or a notebook, split into its prose and its fenced blocks."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from .notebook import as_markdown

FENCED = re.compile(
    r"^ *(?P<fence>```+|~~~+)(?P<language>.*)\n(?P<code>(?:.*\n)*?) *(?P=fence) *$", re.MULTILINE
)


@dataclass(frozen=True)
class Problem:
    line: int
    message: str


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    line: int  # Of the opening fence.


@dataclass(frozen=True)
class Page:
    path: Path
    text: str

    @staticmethod
    def read(path: Path) -> "Page":
        text = path.read_text(encoding="utf-8-sig")
        return Page(path, as_markdown(text) if path.suffix == ".ipynb" else text)

    def blocks(self) -> list[Block]:
        return [
            Block(found["language"].strip(), textwrap.dedent(found["code"]), line_of(found))
            for found in FENCED.finditer(self.text)
        ]

    def prose(self) -> str:
        """Has empty lines in place of the blocks, so the others keep their numbers."""
        return FENCED.sub(lambda found: "\n" * found[0].count("\n"), self.text)


def line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1
