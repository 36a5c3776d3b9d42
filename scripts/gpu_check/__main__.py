"""Checks Lockstep on this machine's GPUs, and writes one report."""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

from . import CannotCheckError
from .flow import run_all_steps
from .pack import ARCHIVE, pack, unpack
from .programs import Programs, build_checkout, programs_in
from .report import Report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("--report", type=Path, metavar="FILE", help="by default runs/gpu-check-TIMESTAMP.md")
    add("--minutes", type=float, help="the time for all steps together; by default 8")
    add("--build", type=Path, metavar="DIR", help="use this build folder, and build nothing")
    add("--stand-in", action="store_true", help="use the tests' stand-in for a GPU")
    add("--pack", type=Path, metavar="DIR", help="only make a folder for an offline machine")
    args = parser.parse_args()
    if args.pack and (args.report or args.minutes is not None):
        parser.error("--pack runs no check: give --report and --minutes to the packed gpu-check")
    if ARCHIVE.exists() and (args.pack or args.build or args.stand_in):
        parser.error("--pack, --build and --stand-in need a checkout, and this is a packed copy")
    if args.minutes is not None and not 0 < args.minutes <= 1440:
        parser.error(f"--minutes must be above 0 and up to 1440, but is {args.minutes}")
    return args


def built_programs(args: argparse.Namespace) -> Programs:
    return programs_in(args.build or build_checkout(), args.stand_in)


def check(args: argparse.Namespace) -> int:
    built = None if ARCHIVE.exists() else built_programs(args)
    deadline = time.monotonic() + 60 * (args.minutes or 8)
    report = Report(args.report or Path(time.strftime("runs/gpu-check-%Y%m%d-%H%M%S.md")))
    cause = "it was interrupted"
    try:
        with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
            programs = built or unpack(Path(scratch, "programs"))
            run_all_steps(programs, Path(scratch), deadline, report)
        cause = ""
    except Exception as error:
        cause = str(error)
        raise
    finally:
        report.conclude(cause)
    if failures := report.failures():
        print(f"gpu-check: {len(failures)} failed, the first being {failures[0]}", file=sys.stderr)
    return 1 if failures else 0


def stop(number: int, _frame: object) -> None:
    print(f"gpu-check: stopped by {signal.Signals(number).name}", file=sys.stderr)
    sys.exit(128 + number)


def main() -> int:
    args = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, stop)
    try:
        if not args.pack:
            return check(args)
        size = pack(built_programs(args), args.pack)
        print(f"Packed {size / 1e6:.1f} MB. Copy {args.pack} anywhere, and run gpu-check in it.")
        return 0
    except (CannotCheckError, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
