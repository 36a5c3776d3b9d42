"""Kills and adds machines under the real torchrun, and compares each run with an unbroken one.

Run it with a Python that has PyTorch. A machine is an agent and its two ranks, with a loopback
address and a save folder of its own. Flags after `--` go to the trainer.
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torch.distributed import TCPStore

TRAINER = Path(__file__).resolve().parent.parent / "build/apps/train_mnist"
TORCHRUN = Path(sys.executable).parent / "torchrun"
MOST_MACHINES = 4
RANKS_ON_MACHINE = 2
VIRTUAL_RANKS = MOST_MACHINES * RANKS_ON_MACHINE
STEPS_IN_EPOCH = 20
EPOCHS = 12
STEPS = EPOCHS * STEPS_IN_EPOCH
CHECKPOINT_EVERY = 3
SLOW_MBPS = 5
"""A simulated link until the last event, so that the run idles while new agents import PyTorch."""
PATIENCE_SECONDS = 180
RENDEZVOUS = "is_host=0,last_call_timeout=2,keep_alive_interval=1,keep_alive_max_attempt=3"

Found = TypeVar("Found")


class SoakError(Exception):
    pass


def wait_for(what: str, look: Callable[[], Found | None]) -> Found:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := look()) is None:
        if time.monotonic() > deadline:
            raise SoakError(f"timed out after {PATIENCE_SECONDS} s waiting for {what}")
        time.sleep(0.1)
    return found


def write_data(folder: Path) -> None:
    noise = random.Random(0)
    for split, count in (("train", VIRTUAL_RANKS * STEPS_IN_EPOCH), ("t10k", 20)):
        images = struct.pack(">4I", 0x803, count, 28, 28) + noise.randbytes(count * 28 * 28)
        labels = struct.pack(">2I", 0x801, count) + bytes(i % 10 for i in range(count))
        (folder / f"{split}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)


def outcome_of(folder: Path) -> tuple[str, bytes, list[object]]:
    """The final weights' hash, the best weights, and the log without its timings."""
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return (
        json.loads((folder / "summary.json").read_text())["weights_sha256"],
        (folder / "best.safetensors").read_bytes(),
        [(one["kind"], one["step"], one["loss"], one.get("validation")) for one in records],
    )


def children_of(parent: int) -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                children.append(int(stat.parent.name))
    return children


class Machine:
    """torchrun numbers the machines in the order of their addresses."""

    def __init__(self, run_folder: Path, number: int) -> None:
        self.number = number
        self.address = f"127.0.0.{number}"
        self.folder = run_folder / self.address
        self.log = run_folder / f"{self.address}.log"
        self.seen = 0

    def start(self, torchrun_flags: list[str], trainer: list[str]) -> None:
        command = [str(TORCHRUN), *torchrun_flags, "--local-addr", self.address, *trainer]
        variables = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "LOCKSTEP_SHARED_MEMORY": "0"}
        with self.log.open("ab") as log:
            self.skip_output()
            self.agent = subprocess.Popen(
                [*command, "--save-dir", str(self.folder)],
                env=os.environ | variables | {"TMPDIR": str(self.folder.parent)},
                stdout=log,
                stderr=log,
            )

    def kill(self) -> None:
        if self.agent.poll() is None:
            self.agent.send_signal(signal.SIGSTOP)  # Or it could start new ranks meanwhile.
            for process in (*children_of(self.agent.pid), self.agent.pid):
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
        self.agent.wait()

    def skip_output(self) -> None:
        self.seen = self.log.stat().st_size

    def new_output(self) -> str:
        return self.log.read_bytes()[self.seen :].decode(errors="replace")


@dataclass(frozen=True)
class Attempt:
    """What rank 0 has said since it was last started."""

    resumed_at: int
    source_rank: int
    step: int


class Run:
    def __init__(self, seed: int, data: Path, trainer: list[str]) -> None:
        self.seed = seed
        self.random = random.Random(seed)
        self.folder = data / f"run-{seed}"
        self.folder.mkdir()
        self.pace = self.folder / "pace.toml"
        self.trainer = [*trainer, "--seed", str(seed)]
        self.alive: list[Machine] = []
        self.dead: list[Machine] = []
        self.story: list[str] = []
        self.counts: Counter[str] = Counter()
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.store = TCPStore(
            "127.0.0.1", self.port, is_master=True, master_listen_fd=listener.detach()
        )

    def start(self, machine: Machine) -> None:
        flags = (
            f"--nnodes 1:{MOST_MACHINES} --nproc-per-node {RANKS_ON_MACHINE} --max-restarts 100 "
            f"--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:{self.port} --rdzv-id soak "
            f"--rdzv-conf {RENDEZVOUS} --no-python"
        )
        machine.start(
            flags.split(), [*self.trainer, "--resume", "auto", "--config", str(self.pace)]
        )
        self.alive = sorted([*self.alive, machine], key=lambda one: one.number)

    def new_machine(self, numbers: range) -> Machine:
        taken = {machine.number for machine in self.alive + self.dead}
        return Machine(self.folder, self.random.choice([n for n in numbers if n not in taken]))

    def attempt_on_all(self) -> Attempt | None:
        """Nothing until the machines that are alive, and no others, have begun to train."""
        has_ended = any(machine.agent.poll() is not None for machine in self.alive)
        parts = re.split(r"^rank 0 of (\d+) ", self.alive[0].new_output(), flags=re.MULTILINE)
        steps = re.findall(r" step (\d+)/", parts[-1])
        if len(parts) == 1 or int(parts[-2]) != RANKS_ON_MACHINE * len(self.alive) or not steps:
            if has_ended:
                raise SoakError("an agent ended before all the machines had trained together")
            return None
        resumed = re.search(r"resuming after step (\d+), from \S+(?: on rank (\d+))?", parts[-1])
        start, source = (int(resumed[1]), int(resumed[2] or 0)) if resumed else (0, 0)
        return Attempt(start, source, int(steps[-1]))

    def train_a_while(self) -> int:
        """Past at least one checkpoint, and then to any moment of a step. Returns that step."""
        steps = self.random.randint(CHECKPOINT_EVERY + 1, 2 * CHECKPOINT_EVERY)

        def step_reached() -> int | None:
            attempt = self.attempt_on_all()
            if attempt and attempt.step >= STEPS:
                raise SoakError("the training ended before the last kill or join")
            return attempt.step if attempt and attempt.step >= attempt.resumed_at + steps else None

        step = wait_for("training to go on", step_reached)
        time.sleep(self.random.uniform(0, 0.3))
        return step

    def kill(self, machine: Machine) -> str:
        is_first = machine is self.alive[0]
        machine.kill()
        self.alive.remove(machine)
        self.dead.append(machine)
        self.counts.update({"kills": 1, "kills of rank 0's machine": int(is_first)})
        return f"killed {machine.address}" + " (rank 0's)" * is_first

    def join(self) -> str:
        is_back = bool(self.dead) and self.random.random() < 0.5
        machine = self.random.choice(self.dead) if is_back else self.new_machine(range(2, 200))
        if is_back:
            self.dead.remove(machine)
        self.start(machine)
        self.counts.update({"joins": 1, "joins with a stale folder": int(is_back)})
        return f"{machine.address} " + ("came back" if is_back else "joined")

    def break_and_finish(self) -> None:
        self.pace.write_text(f"simulated-mbps = {SLOW_MBPS}\n")
        first = self.new_machine(range(100, 200))
        self.start(first)
        if self.random.random() < 0.5:
            self.start(self.new_machine(range(200, 250)))
        events_left = self.random.randint(3, 4)
        while events_left > 0:
            events_left -= 1
            step = self.train_a_while()
            if events_left == 0:
                self.pace.write_text("")
            for machine in self.alive:
                machine.skip_output()
            # Every run has a join, and loses the machine on which it began.
            must_lose_first = not self.counts["kills of the first machine"] and events_left < 2
            must_join = len(self.alive) == 1 or (events_left == 0 and not self.counts["joins"])
            may_join = len(self.alive) < MOST_MACHINES and not must_lose_first
            if must_join or (may_join and self.random.random() < 0.5):
                event = self.join()
            else:
                victim = first if must_lose_first else self.random.choice(self.alive)
                self.counts["kills of the first machine"] += victim is first
                event = self.kill(victim)
            self.note_resume(f"at step {step} {event}")
        for machine in self.alive:
            if status := wait_for(f"{machine.address} to finish", machine.agent.poll):
                raise SoakError(f"the agent on {machine.address} exited with {status}")

    def note_resume(self, event: str) -> None:
        attempt = wait_for(f"the restart after: {event}", self.attempt_on_all)
        if not 0 < attempt.resumed_at < STEPS:
            raise SoakError(f"{event}, and the run did not resume in mid-training")
        source = self.alive[attempt.source_rank // RANKS_ON_MACHINE]
        self.counts["resumes from a folder that is not rank 0's"] += source is not self.alive[0]
        self.story.append(
            f"{event}; {RANKS_ON_MACHINE * len(self.alive)} ranks, led by {self.alive[0].address}, "
            f"resumed after step {attempt.resumed_at} from the folder of {source.address}"
        )

    def check(self) -> bool:
        unbroken = self.folder / "unbroken"
        try:
            command = [*self.trainer, "--save-dir", str(unbroken)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)
            self.break_and_finish()
            expected = outcome_of(unbroken)
            for machine in self.alive:
                if outcome_of(machine.folder) != expected:
                    raise SoakError(f"the weights or the logs in {machine.folder} differ")
            verdict, has_passed = f"ok, {expected[0][:16]} in {len(self.alive)} folder(s)", True
        except (SoakError, OSError, subprocess.SubprocessError) as error:
            verdict, has_passed = f"FAILED: {error}", False
        finally:
            for machine in self.alive:
                machine.kill()
        print("\n  ".join([f"seed {self.seed}: {verdict}", *self.story]), flush=True)
        return has_passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=3, help="runs at a time")
    parser.add_argument("--trainer", type=Path, default=TRAINER, help="where train_mnist is")
    parser.add_argument("flags", nargs="*", help="for the trainer")
    options = parser.parse_args()
    for program in (TORCHRUN, options.trainer):
        if not program.exists():
            parser.error(f"there is no {program}")
    if min(options.runs, options.jobs) < 1:
        parser.error("--runs and --jobs must be at least 1")

    data = Path(tempfile.mkdtemp(prefix="lockstep-soak-"))
    write_data(data)
    flags = (
        f"--virtual-ranks {VIRTUAL_RANKS} -b 1 --epochs {EPOCHS} --lr 0.005 -p 1 --device cpu "
        f"--threads 1 --checkpoint-every {CHECKPOINT_EVERY} --dist-timeout 30"
    )
    trainer = [str(options.trainer), str(data), *flags.split(), *options.flags]
    started = time.monotonic()
    runs = [Run(options.first_seed + i, data, trainer) for i in range(options.runs)]
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(Run.check, runs))

    seconds = time.monotonic() - started
    print(f"{passed} of {len(runs)} runs ended on the unbroken run's hash, in {seconds:.0f} s")
    for name, count in sorted(sum((run.counts for run in runs), Counter[str]()).items()):
        print(f"{count:4} {name}")
    if passed < len(runs):
        print(f"the logs are in {data}")
        return 1
    shutil.rmtree(data)
    return 0


if __name__ == "__main__":
    sys.exit(main())
