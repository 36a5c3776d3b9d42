"""Checks Lockstep on this machine's GPUs, and writes one report."""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

from . import CannotCheckError
from .build import architecture_of, build_checkout, build_for_pack
from .flow import STEP_NAMES, run_steps
from .generations import H100, OLDEST, architectures_here
from .hand_over import folder_for_life, hand_over
from .pack import ARCHIVE, pack, require_empty, unpack
from .programs import Programs, programs_in
from .report import Report


def new_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--report", type=Path, metavar="FILE", help="by default runs/gpu-check-TIMESTAMP.md")
    add("--minutes", type=float, help="the time for all steps together; by default 8")
    add(
        "--only",
        action="append",
        choices=STEP_NAMES,
        metavar="STEP",
        help=f"run just this step, and others named so: {', '.join(STEP_NAMES)}",
    )
    add("--cifar10", type=Path, metavar="DIR", help="real CIFAR-10, for the step accuracy")
    add("--build", type=Path, metavar="DIR", help="use this build folder, and build nothing")
    add("--stand-in", action="store_true", help="use the tests' stand-in for a GPU")
    add("--pack", type=Path, metavar="DIR", help="only make a folder for an offline machine")
    add(
        "--architecture",
        type=int,
        metavar="N",
        help=f"the GPU generation of a pack: 75 for a T4; by default this machine's, or {H100}",
    )
    add("--run", nargs=argparse.REMAINDER, help="PROGRAM ARG...: run that instead of the check")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = new_parser()
    words = sys.argv[1:]
    end = words.index("--run") + 1 if "--run" in words else len(words)
    args = parser.parse_args(words[:end])
    if args.run is not None:
        args.run += words[end:]  # argparse would stop at a -- among them.
        if not args.run:
            parser.error("--run needs a program")
    shapes_check = args.report or args.minutes is not None or args.only or args.cifar10
    if args.pack and (shapes_check or args.run):
        parser.error("--pack runs nothing: give the check's flags, or --run, to the pack")
    if args.run and shapes_check:
        parser.error("--run runs no check, so it takes no --report, --minutes, --only or --cifar10")
    if ARCHIVE.exists() and (args.pack or args.build or args.stand_in):
        parser.error("--pack, --build and --stand-in need a checkout, and this is a packed copy")
    if args.architecture is not None:
        if not args.pack or args.build or args.stand_in:
            parser.error("--architecture needs --pack, without --build or --stand-in")
        if args.architecture < OLDEST:
            parser.error(f"--architecture must be {OLDEST} or more, but is {args.architecture}")
    if args.minutes is not None and not 0 < args.minutes <= 1440:
        parser.error(f"--minutes must be above 0 and up to 1440, but is {args.minutes}")
    if args.cifar10 and not args.cifar10.is_dir():
        parser.error(f"--cifar10: {args.cifar10} is not a folder")
    if args.only and ("accuracy" in args.only) != bool(args.cifar10):
        parser.error("with --only, the step accuracy and --cifar10 need each other")
    return args


def built_programs(args: argparse.Namespace) -> Programs:
    return programs_in(args.build or build_checkout(), args.stand_in)


def make_pack(args: argparse.Namespace) -> None:
    require_empty(args.pack)
    if args.stand_in:
        programs, architecture = built_programs(args), None
    else:
        build = args.build or build_for_pack(
            args.architecture or min(architectures_here(), default=H100)
        )
        programs, architecture = programs_in(build, stand_in=False), architecture_of(build)
    size = pack(programs, architecture, args.pack)
    target = f" for sm_{architecture}" if architecture else ""
    print(f"Packed {size / 1e6:.1f} MB{target}. Copy {args.pack}, and run gpu-check in it.")


def check(args: argparse.Namespace) -> int:
    built = None if ARCHIVE.exists() else built_programs(args)
    deadline = time.monotonic() + 60 * (args.minutes or 8)
    report = Report(args.report or Path(time.strftime("runs/gpu-check-%Y%m%d-%H%M%S.md")))
    cause = "it was interrupted"
    try:
        with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
            programs = built or unpack(Path(scratch, "programs"))
            names = args.only or STEP_NAMES
            run_steps(programs, names, args.cifar10, Path(scratch), deadline, report)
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
        if args.run:
            programs = unpack(folder_for_life()) if ARCHIVE.exists() else built_programs(args)
            hand_over(programs, args.run)
        if args.pack:
            make_pack(args)
            return 0
        return check(args)
    except (CannotCheckError, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
