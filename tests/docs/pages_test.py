"""The checks on every page of the project, and on pages that must fail them."""

import json
import re
import unittest
from collections.abc import Callable, Iterable

from .blocks import check_blocks
from .commands import check_commands, lines_of, on_loopback
from .flags import check_flags, undocumented_flags
from .links import check_links
from .notebook import as_markdown
from .page import Page, Problem
from .project import ROOT, project_files

Check = Callable[[Page], Iterable[Problem]]

PAGES = [Page.read(path) for kind in ("*.md", "*.ipynb") for path in project_files(kind)]


class Pages(unittest.TestCase):
    def expect_all_to_pass(self, check: Check) -> None:
        self.assertIn(ROOT / "README.md", [page.path for page in PAGES])
        problems = [
            f"{page.path.relative_to(ROOT)}:{problem.line}: {problem.message}"
            for page in PAGES
            for problem in check(page)
        ]
        if problems:
            self.fail("\n" + "\n".join(problems))

    def test_blocks(self) -> None:
        self.expect_all_to_pass(check_blocks)

    def test_commands(self) -> None:
        self.expect_all_to_pass(check_commands)

    def test_links(self) -> None:
        self.expect_all_to_pass(check_links)

    def test_flags(self) -> None:
        self.expect_all_to_pass(check_flags)
        self.assertFalse(undocumented_flags(PAGES), "no page mentions these flags")

    def test_notebook(self) -> None:
        [page] = [page for page in PAGES if page.path.name == "colab.ipynb"]
        [training] = [line.words for line in lines_of(page) if "--save-dir" in line.words]
        self.assertEqual(training[1:4], ["launch", "-n", "2"])
        python = "".join(block.code for block in page.blocks() if block.language == "python")
        self.assertIn(f'"{training[training.index("--save-dir") + 1]}/report.html"', python)
        files = re.findall(r'"((?:docs|scripts)/[^"]+)"', python)
        self.assertTrue(files)
        self.assertEqual([file for file in files if not (ROOT / file).exists()], [])


class Mistakes(unittest.TestCase):
    def expect(self, check: Check, text: str, message: str) -> None:
        with self.subTest(text):
            problems = list(check(Page(ROOT / "README.md", text)))
            self.assertEqual(len(problems), 1, problems)
            self.assertIn(message, problems[0].message)

    def test_blocks(self) -> None:
        for language, code, message in [
            ("", "x", "needs a language"),
            ("bash", "ls", "needs a language"),
            ("cpp", "sgd.leap();", "no file that the build compiles"),
            ("cpp", "int main() {\n// ...\n#include <bit>", "no file that the build compiles"),
            ("cpp", "loss_of(next_batch_of(shard))", "no file"),  # It is only in a comment.
            ("cmake", "find_package(lockstep 9)", "no project"),
            ("python", "def f(:", "does not parse"),
            ("toml", "speed = 3", 'there is no setting "speed"'),
        ]:
            self.expect(check_blocks, f"```{language}\n{code}\n```", message)

    def test_commands(self) -> None:
        for command, message in [
            ("true", "add it with its reason to NOT_RUN"),
            ("lockstep launch -n 1 -- true", "cannot run"),
            ("lockstep --version | head", "cannot run"),
            ("train_mnist DATA \\\n  --lr fast", "exited with 2"),
            ("lockstep predict runs/none new.jpg", "exited with 2"),
            ("scripts/none", "there is no scripts/none"),
            ("build/apps/lessons/none", "the build makes no"),
            ("srun -n 2 train_mnist DATA --pretrained", "exited with 2"),
            ("lockstep bench --top 3", "lockstep bench has no flag --top"),
        ]:
            self.expect(check_commands, f"```sh\n{command}\n```", message)

    def test_notebooks(self) -> None:
        mistakes: list[tuple[Check, str, str, str]] = [
            (check_commands, "code", "!train_mnist DATA --lr fast", "exited with 2"),
            (check_blocks, "code", "x = 1\n!lockstep doctor", "does not parse"),
            (check_flags, "code", "!scripts/demo --faster", "no program has --faster"),
            (check_links, "markdown", "[a](none.md)", "leads to no file"),
        ]
        for check, kind, source, message in mistakes:
            notebook = {"cells": [{"cell_type": kind, "source": source.splitlines(True)}]}
            self.expect(check, as_markdown(json.dumps(notebook, indent=1)), message)

    def test_a_notebook_keeps_its_line_numbers(self) -> None:
        path = ROOT / "docs/colab.ipynb"
        in_file = path.read_text(encoding="utf-8").splitlines()
        lines = list(lines_of(Page.read(path)))
        self.assertTrue(lines)
        for line in lines:
            self.assertIn("!" + " ".join(line.words), in_file[line.number - 1])

    def test_hosts_become_loopback(self) -> None:
        self.assertEqual(
            on_loopback(["x", "--master-addr", "a", "--master_addr=b", "tcp://c:1"], 7),
            ["x", "--master-addr", "127.0.0.1", "--master_addr=127.0.0.1", "tcp://127.0.0.1:7"],
        )

    def test_links(self) -> None:
        self.expect(check_links, "[a](LICENSE) ![b](none.svg)", "none.svg leads to no file")
        self.expect(check_links, "[a](#train) [b](docs/cpu.md#train)", "cpu.md has no #train")

    def test_flags(self) -> None:
        self.expect(check_flags, "`--batch_size` and `--faster`", "no program has --faster")
        self.assertLessEqual({"--wd", "--threshold"}, undocumented_flags([]))
