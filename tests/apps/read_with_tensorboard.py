"""Checks that TensorBoard's own reader finds in a run's event files what metrics.jsonl holds."""

import json
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.util.tensor_util import make_ndarray

Scalars = dict[str, list[tuple[int, float]]]


def write_mnist(folder: Path, split: str, count: int) -> None:
    pixels = random.Random(count).randbytes(count * 28 * 28)
    header = struct.pack(">4I", 0x803, count, 28, 28)
    (folder / f"{split}-images-idx3-ubyte").write_bytes(header + pixels)
    labels = bytes(index % 10 for index in range(count))
    (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + labels)


def as_float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def validation_scalars(scores: dict[str, float]) -> dict[str, float]:
    tops = {f"top{k}": 100 * scores[f"correct_top{k}"] / scores["samples"] for k in (1, 5)}
    tops["balanced_top1"] = 100 * scores["balanced_top1"]
    return {
        f"validation/{name}": value for name, value in (tops | {"loss": scores["loss"]}).items()
    }


def logged(run: Path) -> Scalars:
    scalars: Scalars = defaultdict(list)
    for line in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
        group = "train" if line["kind"] == "step" else "epoch"
        values = {f"{group}/{k}": line[k] for k in ("loss", "lr", "images_per_second") if k in line}
        if line.get("validation"):
            values |= validation_scalars(line["validation"])
        for tag, value in values.items():
            scalars[tag].append((line["step"], as_float32(value)))
    return dict(scalars)


def read_as_a_script_would(run: Path) -> Scalars:
    reader = event_accumulator.EventAccumulator(str(run)).Reload()
    tags = reader.Tags()["scalars"]
    return {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in tags}


def read_as_the_server_does(run: Path) -> Scalars:
    reader = plugin_event_accumulator.EventAccumulator(str(run)).Reload()
    return {
        tag: [(e.step, make_ndarray(e.tensor_proto).item()) for e in reader.Tensors(tag)]
        for tag in reader.Tags()["tensors"]
    }


def expect(case: str, run: Path, wanted: Scalars) -> None:
    for read in (read_as_a_script_would, read_as_the_server_does):
        found = read(run)
        if not wanted or found != wanted:
            sys.exit(f"{case}: {read.__name__} gives\n{found}\nbut the run logged\n{wanted}")
    print(f"{case}: TensorBoard reads all {sum(map(len, wanted.values()))} scalars")


def main(apps: Path, scratch: Path) -> None:
    write_mnist(scratch, "train", 400)
    write_mnist(scratch, "t10k", 30)
    run = scratch / "run"

    def train(*flags: str | Path) -> None:
        ranks = [str(apps / "lockstep"), "launch", "-n", "2", "--", str(apps / "train_mnist")]
        usual = ["--tensorboard", "--device", "cpu", "--epochs", "2", "-b", "2", "-p", "25"]
        command = [*ranks, scratch, *usual, "--lr", "0.001", "--save-dir", run, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    train("--max-steps", "100")
    first_epoch = Path(shutil.copy(run / "checkpoint.safetensors", scratch / "first_epoch"))
    train("--overwrite", "--max-steps", "150")
    expect("a new run", run, logged(run))

    shutil.copy(first_epoch, run / "checkpoint.safetensors")
    train("--resume", "auto")
    expect("a run that repeats steps after a resume", run, logged(run))

    train("--overwrite", "--max-steps", "30", "--seed", "1")
    expect("a run that replaces another", run, logged(run))

    run = scratch / "evaluation"
    train("--evaluate", "--resume", first_epoch)
    scores = validation_scalars(json.loads((run / "summary.json").read_text())["validation"])
    expect("an evaluation", run, {tag: [(100, as_float32(v))] for tag, v in scores.items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
