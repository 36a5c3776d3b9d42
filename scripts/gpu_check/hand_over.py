"""--run: this process becomes the program, which so gets the signals and gives the status."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from . import CannotCheckError
from .generations import architectures_here, describe_misfit
from .libraries import SEARCH_SECONDS, library_path
from .programs import Programs

REMOVE_AT_END_OF_INPUT = 'exec 3<&0; (cat <&3; rm -rf -- "$0") &'


def folder_for_life() -> Path:
    """A temporary folder that goes when this process and its children have, however they end.

    They hold one end of a pipe. A shell, which is no child of theirs, waits at the other.
    """
    folder = tempfile.mkdtemp(prefix="gpu-check-")
    theirs, ours = os.pipe()
    subprocess.run(
        ["/bin/sh", "-c", REMOVE_AT_END_OF_INPUT, folder],
        stdin=theirs,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        timeout=60,
        check=False,
    )
    os.close(theirs)
    os.set_inheritable(ours, True)
    return Path(folder)


def note(text: str) -> None:
    print(f"gpu-check: {text}", file=sys.stderr, flush=True)


def hand_over(programs: Programs, command: list[str]) -> NoReturn:
    """A program that is not ours, such as a profiler, finds ours in its PATH."""
    folders = dict.fromkeys(map(str, (programs.apps, programs.gpu_tests.parent)))
    path = ":".join([*folders, *os.get_exec_path()])
    program = programs.by_name().get(command[0]) or shutil.which(command[0], path=path)
    if program is None:
        names = ", ".join(programs.by_name())
        raise CannotCheckError(f"{command[0]} is not in PATH, nor one of {names}")
    if programs.architecture is not None:
        for found in sorted(set(architectures_here())):
            if misfit := describe_misfit(programs.architecture, found):
                note(misfit)
    variables = {"PATH": path, "LD_LIBRARY_PATH": library_path(programs, SEARCH_SECONDS, note)}
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(program, command, os.environ | variables)
