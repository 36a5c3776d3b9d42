"""Makes a data set in CIFAR-10's binary format that a network learns within a few steps."""

import random
from pathlib import Path

CLASSES = 10
PIXELS = 32 * 32
DISTINCT_PICTURES = 20 * CLASSES
LEVELS = (32, 128, 224)


def record(label: int, rng: random.Random) -> bytes:
    """Noise around a colour that tells the class."""
    colour = (LEVELS[label % 3], LEVELS[label // 3 % 3], LEVELS[(label + label // 9) % 3])
    shades = (bytes(level - 32 + byte // 4 for byte in range(256)) for level in colour)
    return bytes([label]) + b"".join(rng.randbytes(PIXELS).translate(shade) for shade in shades)


def write_dataset(folder: Path, samples: int) -> None:
    """At least `samples` pictures for training, and a few for validation."""
    rng = random.Random(0)
    records = [record(index % CLASSES, rng) for index in range(DISTINCT_PICTURES)]
    batch = b"".join(records[index % len(records)] for index in range(samples // 5 + 1))
    folder.mkdir()
    for number in range(1, 6):
        (folder / f"data_batch_{number}.bin").write_bytes(batch)
    (folder / "test_batch.bin").write_bytes(b"".join(records[: 2 * CLASSES]))
