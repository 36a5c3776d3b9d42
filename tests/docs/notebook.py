"""A Jupyter notebook as Markdown, so that it gets the checks of a page."""

import json
import re


def fenced(source: list[str]) -> list[str]:
    """A cell is all shell commands or all Python. One that mixes them does not parse."""
    if all(line.startswith("!") for line in source):
        return ["```sh", *(line[1:] for line in source), "```"]
    return ["```python", *source, "```"]


def as_markdown(notebook: str) -> str:
    """Each line keeps the number that it has in the file, as Jupyter lays that out."""
    starts = re.finditer(r'(?<!\\)"source":', notebook)
    lines: list[str] = []
    for cell, start in zip(json.loads(notebook)["cells"], starts, strict=True):
        source = "".join(cell["source"]).splitlines()
        lines += [""] * (notebook.count("\n", 0, start.start()) - len(lines))
        lines += fenced(source) if cell["cell_type"] == "code" else ["", *source]
    return "\n".join(lines) + "\n"
