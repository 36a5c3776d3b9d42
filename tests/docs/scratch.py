"""A folder that has what the pages' commands refer to, and from which they reach no network."""

import os
import random
import shlex
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .project import APPS

Command = list[str]

TIMEOUT_SECONDS = 240
INHERITED = ("LD_LIBRARY_PATH", "TMPDIR", "ASAN_OPTIONS", "UBSAN_OPTIONS")


def reserve_port() -> socket.socket:
    """While it is open, no other test gets the port, but rank 0 can listen there."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return holder


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_data_sets(folder: Path, noise: random.Random) -> None:
    for split, count in (("train", 120), ("t10k", 20)):
        images = struct.pack(">4I", 0x803, count, 28, 28) + noise.randbytes(count * 28 * 28)
        labels = struct.pack(">2I", 0x801, count) + bytes(i % 10 for i in range(count))
        write(folder / f"{split}-images-idx3-ubyte", images)
        write(folder / f"{split}-labels-idx1-ubyte", labels)
    for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"):
        records = (bytes([label]) + noise.randbytes(3 * 32 * 32) for label in range(4))
        write(folder / f"{name}.bin", b"".join(records))


def write_picture(path: Path, noise: random.Random) -> None:
    """A PPM under any name, since the contents pick the decoder."""
    write(path, b"P6 40 30 255\n" + noise.randbytes(40 * 30 * 3))


class Scratch:
    """The working folder, and the home, of one page's commands."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reservation = reserve_port()
        self.port = int(self.reservation.getsockname()[1])

        noise = random.Random(0)
        write_data_sets(folder / "DATA", noise)
        for name in ("train/cat", "train/dog", "val/cat", "val/dog"):
            for number in range(4):
                write_picture(folder / "DATA" / name / f"{number}.jpg", noise)
        write_picture(folder / "new.jpg", noise)
        for name in ("PHOTOS", "photos", "datasets"):
            (folder / name).symlink_to("DATA")
        (folder / "build").mkdir()
        (folder / "build/apps").symlink_to(APPS)

    def environment(self) -> dict[str, str]:
        return {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "PATH": str(APPS),
            "HOME": str(self.folder),
            "MASTER_PORT": str(self.port),
            "CUDA_VISIBLE_DEVICES": "",
            "HF_HUB_OFFLINE": "1",
            "LOCKSTEP_DATA_MIRROR": (self.folder / "no-mirror").as_uri(),
        }

    def run(self, *commands: Command) -> str | None:
        """Runs the commands at the same time. Returns what went wrong, if anything did."""
        with ExitStack() as stack:
            started = [stack.enter_context(self._start(command)) for command in commands]
            for command, (process, errors) in zip(commands, started, strict=True):
                try:
                    status = process.wait(TIMEOUT_SECONDS)
                except subprocess.TimeoutExpired:
                    return f"`{shlex.join(command)}` did not end in {TIMEOUT_SECONDS} s"
                if status != 0:
                    said = errors.read_text(errors="replace").strip()
                    return f"`{shlex.join(command)}` exited with {status}: {said}"
        return None

    @contextmanager
    def _start(self, command: Command) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
        with (
            tempfile.NamedTemporaryFile() as errors,
            subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            ) as process,
        ):
            try:
                yield process, Path(errors.name)
            finally:
                process.kill()


@contextmanager
def new_scratch() -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="lockstep-test-") as folder:
        yield Scratch(Path(folder))
