"""Runs a page's `sh` blocks, from top to bottom, in one scratch folder."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from .flags import flags_of, script_flags, subcommands_of
from .page import Page, Problem
from .project import APPS, PROGRAMS, ROOT, TRAINERS
from .scratch import Command, Scratch, new_scratch

# What a test cannot run, and why. Our scripts and programs in it must exist, and have its flags.
NOT_RUN = {
    r"^(scripts/|lockstep-check/gpu-check( |$))": "it builds, installs packages or needs a GPU",
    r"^(sudo apt|pip) install ": "it downloads",
    r"^conda ": "scripts/check-platforms builds in that environment",
    r"^(cmake|cpack) |^~/\.local/bin/": "tests/package installs Lockstep, and builds the examples",
    r"\bbuild/wave\b": "tests/package builds the tutorial's program, and runs it in these ways",
    r"\bbuild/char_gpt/": "tests/package builds that example, and runs it",
    r"^(tensorboard|xdg-open) ": "it is a viewer",
    r"build/apps/lessons/": "tests/lessons runs each lesson",
    r"build/exercises/": "it is the learner's own program; .ci/exercises runs the solution's",
    r"lockstep bench( -|$)": "the whole suite takes a minute",
    r" checkpoint\.pth": "only PyTorch writes that file; tests/apps reads made-up ones",
    r"\bruns/study/": "it needs a shell; tests/report trains seeds, and sums them up",
}
# A test machine need not have these launchers, so their program runs as one rank. Nor need it have
# a GPU, so these values are swapped for the CPU's.
OTHER_LAUNCHERS = ("mpirun", "srun", "torchrun")
ON_CPU = {"tf32": "fp32", "bf16": "fp32", "fp16": "fp32", "cuda": "cpu", "nccl": "gloo"}

# Added where a command does not choose for itself, so that it takes a moment. The data is tiny.
SMALL = {
    "train_mnist": {"--max-steps": "2"},
    "train_cifar": {"--max-steps": "2", "--arch -a": "resnet20"},
    "train_imagenet": {"--max-steps": "1", "--image-size": "32"},
    "bench step": {"--seconds": "0"},
    "bench ops": {"--seconds": "0"},
    "bench all-reduce": {"--seconds": "0"},
    "bench loader": {"--seconds": "0"},
}


@dataclass(frozen=True)
class Line:
    number: int
    words: Command

    def is_part_of_job(self) -> bool:
        return "--rank" in self.words or "--node-rank" in self.words


def lines_of(page: Page) -> Iterator[Line]:
    for block in page.blocks():
        if block.language == "sh":
            for found in re.finditer(r"(?:.*\\\n)*.+", block.code):
                number = block.line + 1 + block.code.count("\n", 0, found.start())
                if words := shlex.split(found[0].replace("\\\n", " "), comments=True):
                    yield Line(number, words)


def jobs_of(page: Page) -> list[list[Line]]:
    """A job is one line, or the ranks or machines that follow their number 0."""
    jobs: list[list[Line]] = []
    for line in lines_of(page):
        is_first = re.search(r"-rank 0\b", " ".join(line.words))
        if jobs and jobs[-1][0].is_part_of_job() and line.is_part_of_job() and not is_first:
            jobs[-1].append(line)
        else:
            jobs.append([line])
    return jobs


def check_without_running(words: Command) -> Iterator[str]:
    program: list[str] = []
    flags = None  # Of the script or program that the next words go to, if it is ours.
    for word in words:
        if word.startswith("scripts/"):
            if not (ROOT / word).exists():
                yield f"there is no {word}"
            program, flags = [], script_flags() | {"-L", "--help"}
        elif word.startswith("build/apps/") and not (APPS / word[len("build/apps/") :]).exists():
            yield f"the build makes no {word}"
        elif Path(word).name in PROGRAMS or (program and word in subcommands_of(*program)):
            program = [Path(word).name] if Path(word).name in PROGRAMS else [*program, word]
            flags = flags_of(*program)
        elif word == "--":
            program, flags = [], None
        elif flags and re.fullmatch(r"--\w.*|-[a-z]", word) and word.split("=")[0] not in flags:
            yield f"{' '.join(program) or words[0]} has no flag {word}"


def on_any_machine(words: Command) -> Command:
    if words[0] in OTHER_LAUNCHERS:
        words = list(dropwhile(lambda word: Path(word).name not in TRAINERS, words)) or words
    return [ON_CPU.get(word, word) for word in words]


def small_benchmark(words: Command) -> Command:
    """It makes up its own data, and takes several samples however little time it is given."""
    words = with_value(words, "-b|--batch-size", "2")
    if "imagenet" not in words:
        return ["resnet20" if word == "resnet18" else word for word in words]
    return words if "--image-size" in words else [*words, "--image-size", "32"]


def made_small(words: Command) -> Command:
    names = {Path(word).name for word in words} | {" ".join(words[1:3])}
    if words[1:2] == ["bench"]:
        words = small_benchmark(words)
    for name in names & SMALL.keys():
        for spellings, value in SMALL[name].items():
            if not set(spellings.split()) & set(words):
                words = [*words, spellings.split()[0], value]
    return words


def on_loopback(words: Command, port: int) -> Command:
    words = [re.sub(r"tcp://.*", f"tcp://127.0.0.1:{port}", word) for word in words]
    return with_value(with_value(words, "--master.addr", "127.0.0.1"), "--master.port", str(port))


def with_value(words: Command, flag_pattern: str, value: str) -> Command:
    return shlex.split(
        re.sub(rf"( (?:{flag_pattern})[ =])\S+", rf"\g<1>{value}", shlex.join(words))
    )


def inputs_for(words: Command, scratch: Scratch) -> Iterator[Command]:
    """The commands that make what a reader would have fetched, or made earlier."""
    missing = [word for word in words if not (scratch.folder / word).exists()]
    cache = ".cache/lockstep/models/timm/resnet18.a1_in1k"
    if {"--pretrained", "finetune"} & set(words) and not (scratch.folder / cache).exists():
        yield ["train_imagenet", "DATA", "--max-steps", "0", "--no-validate", "--save-dir", cache]
    if words[1:3] == ["bench", "compare"]:
        for file in (word for word in missing if word.endswith(".json")):
            yield ["lockstep", "bench", "loader", "--seconds", "0", "-o", file]
    if words[1:2] == ["report"]:
        for run in (word for word in missing if re.fullmatch(r"runs/[^.]+", word)):
            yield ["train_mnist", "DATA", "--max-steps", "2", "--save-dir", run]


def is_ours(words: Command) -> bool:
    """Whether it starts our programs and nothing else, with no shell and in the scratch folder."""
    started = [words[0]]
    if words[1:2] == ["launch"] and "--help" not in words:
        started += words[words.index("--") + 1 :][:1] if "--" in words else [""]
    allowed = {*PROGRAMS, *(f"build/apps/{name}" for name in PROGRAMS)}
    escapes = any(re.search(r"[|&;<>$*`]|(^|=|file://)/|\.\./", word) for word in words)
    return set(started) <= allowed and not escapes


def check_job(job: list[Command], scratch: Scratch) -> Iterator[str]:
    if any(re.search(pattern, " ".join(job[0])) for pattern in NOT_RUN):
        for words in job:
            yield from check_without_running(words)
    elif all(map(is_ours, job)):
        commands = [on_loopback(made_small(words), scratch.port) for words in job]
        for step in [*([command] for command in inputs_for(job[0], scratch)), commands]:
            if failure := scratch.run(*step):
                yield failure
    else:
        yield (
            f"the tests cannot run `{shlex.join(job[0])}`. They run lockstep, {', '.join(TRAINERS)}"
            ", with relative paths and no shell syntax. Write it so, or add it with its reason to "
            "NOT_RUN in tests/docs/commands.py. Output belongs in a text block"
        )


def check_commands(page: Page) -> Iterator[Problem]:
    with new_scratch() as scratch:
        for job in jobs_of(page):
            for failure in check_job([on_any_machine(line.words) for line in job], scratch):
                yield Problem(job[0].number, failure)
