"""Relative links lead to a file, and to a heading or a line that it has."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .page import Page, Problem, line_of

LINK = re.compile(r'(?:\]\(|^\[[^]]+\]: +|\b(?:href|src|srcset)=")([^\s)"]+)', re.MULTILINE)


def anchors_of(path: Path) -> set[str]:
    """As GitHub makes them."""
    if path.suffix != ".md":
        return {f"L{n + 1}" for n in range(len(path.read_bytes().splitlines()))}
    headings = re.findall(r"^#+ +(.*?) *$", Page.read(path).prose(), re.MULTILINE)
    names = Counter(re.sub(r"\]\(.*?\)|[^\w -]", "", text.lower()) for text in headings)
    return {
        name.replace(" ", "-") + (f"-{repeat}" if repeat else "")
        for name, count in names.items()
        for repeat in range(count)
    }


def check_links(page: Page) -> Iterator[Problem]:
    for found in LINK.finditer(re.sub(r"`[^`\n]*`", "", page.prose())):
        url = urlsplit(found[1])
        if url.scheme:
            continue
        target = page.path.parent / unquote(url.path) if url.path else page.path
        if not target.exists():
            yield Problem(line_of(found), f"the link {found[1]} leads to no file")
        elif url.fragment and (target.is_dir() or unquote(url.fragment) not in anchors_of(target)):
            yield Problem(line_of(found), f"{target.name} has no #{url.fragment}")
