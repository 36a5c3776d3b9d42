"""Times ImageNet's training pipeline on JPEG files, in Lockstep and in torchvision, in turns.

Each reads, decodes, crops, scales, flips, normalises and batches. The measure is CPU time, so the
figures are per core. torchvision runs in the calling process, which spares it the cost of workers.
Then the two validation pipelines are compared value by value.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from processes import APPS
from torchvision import datasets, transforms

BENCHMARK = APPS.parent / "tests" / "data" / "loader_benchmark"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TO_FLOAT = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
DISTINCT_PICTURES = 64


def write_pictures(folder: Path, count: int, quality: int, subsampling: str) -> None:
    """Noise at every scale, which compresses about as a photo does."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for number in range(min(count, DISTINCT_PICTURES)):
        width, height = 500, int(random.integers(333, 418))
        if number % 4 == 0:
            width, height = height, width
        levels = np.full((height, width, 3), 128.0)
        for cell in (1, 2, 4, 8, 16, 32, 64):
            shape = (height // cell, width // cell)
            noise = random.normal(128, 16, (*shape, 1)) + random.normal(0, cell**0.6, (*shape, 3))
            layer = Image.fromarray(noise.clip(0, 255).astype(np.uint8)).resize((width, height))
            levels += (np.asarray(layer) - 128.0) * (0.5 if cell == 1 else 1)
        picture = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
        picture.save(folder / f"{number}.jpg", quality=quality, subsampling=subsampling)
    for number in range(DISTINCT_PICTURES, count):
        (folder / f"{number}.jpg").hardlink_to(folder / f"{number % DISTINCT_PICTURES}.jpg")


def torchvision_seconds(folder: Path) -> float:
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *TO_FLOAT]
    pictures = datasets.ImageFolder(folder, transforms.Compose(steps))
    start = time.process_time()
    for _ in torch.utils.data.DataLoader(pictures, batch_size=64, shuffle=True):
        pass
    return time.process_time() - start


def lockstep_seconds(folder: Path) -> float:
    return float(subprocess.check_output([BENCHMARK, folder]))


def compare_validation(folder: Path, scratch: Path) -> None:
    subprocess.run([BENCHMARK, folder, scratch], check=True)
    steps = [transforms.Resize(256), transforms.CenterCrop(224), *TO_FLOAT]
    pictures = datasets.ImageFolder(folder, transforms.Compose(steps))
    ours = np.memmap(scratch, np.float32, "r", shape=(len(pictures), 3, 224, 224))
    errors = [np.abs(ours[i] - pictures[i][0].numpy()).max() for i in range(len(pictures))]
    print(
        f"\nValidation: {errors.count(0)} of {len(errors)} pictures have torchvision's bits; "
        f"the largest difference is {max(errors) * 255 * max(STD):.1f} levels"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="class folders, in place of synthetic pictures")
    parser.add_argument("--pictures", type=int, default=1024, help="how many synthetic ones")
    parser.add_argument("--quality", type=int, default=90, help="their JPEG quality")
    parser.add_argument("--subsampling", choices=["4:2:0", "4:2:2", "4:4:4"], default="4:2:0")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(1)

    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch, "pictures")
        if args.folder is None:
            write_pictures(folder / "noise", args.pictures, args.quality, args.subsampling)
        sizes = [Path(path).stat().st_size for path, _ in datasets.ImageFolder(folder).samples]
        engines = {"Lockstep": lockstep_seconds, "torchvision": torchvision_seconds}
        speeds: dict[str, list[float]] = {name: [] for name in engines}
        for _ in range(args.rounds):
            for name, seconds in engines.items():
                speeds[name].append(len(sizes) / seconds(folder))

        print(
            f"{len(sizes)} files of {statistics.mean(sizes) / 1000:.0f} kB, torchvision "
            f"{version('torchvision')}, Pillow {version('pillow')}, {args.rounds} rounds\n"
        )
        print("| Pipeline | Pictures per CPU second | Range | x torchvision |\n|---|--:|--:|--:|")
        for name, values in speeds.items():
            median = statistics.median(values)
            ratio = median / statistics.median(speeds["torchvision"])
            print(
                f"| {name} | {median:.0f} | {min(values):.0f} to {max(values):.0f} | {ratio:.2f} |"
            )
        compare_validation(folder, Path(scratch, "validation"))


if __name__ == "__main__":
    main()
